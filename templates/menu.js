// Folds a phone's section menu away once a section is chosen.
for (const menu of document.querySelectorAll("nav details")) {
  menu.lastElementChild.addEventListener("click", () => (menu.open = false));
}
