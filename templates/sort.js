// Makes the headings of sortable tables into buttons. Without scripts the tables are whole, in their first order.
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function sortBy(heading) {
  const table = heading.closest("table");
  const numeric = heading.classList.contains("num");
  const current = heading.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : numeric;
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const key = cell.dataset.sort ?? cell.textContent.trim();
    return { row, key: numeric ? parseFloat(key.replaceAll(",", "")) : key };
  });
  const compare = numeric ? (a, b) => a - b : byName;
  // Missing values go last in either direction.
  keyed.sort((a, b) => Number.isNaN(a.key) - Number.isNaN(b.key) || (descending ? -1 : 1) * compare(a.key, b.key));
  table.tBodies[0].append(...keyed.map(({ row }) => row));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
}

for (const heading of document.querySelectorAll("table.sortable thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading));
  heading.append(button);
}
