// The map that answers questions. Without scripts, still pictures stand in its place.
// `report/maps.py` decides colours and labels. Users' names reach the page only as `textContent`.
for (const figure of document.querySelectorAll(".explorer")) explore(figure);

function explore(figure) {
  const REACH = 14; // how far from the pointer a patch extends, in pixels
  const [canvas, names, tip, key, shown] = ["canvas", ".names", ".tip", ".key", ".shown"].map((part) => figure.querySelector(part));
  const [colouring, subset, unpick] = ["colouring", "subset", "unpick"].map((name) => figure.querySelector(`[name=${name}]`));
  const data = JSON.parse(figure.querySelector("script").textContent);
  const points = [...data.x.keys()];
  let picked = null; // a colouring's name, and one of its values

  const isIn = (name, point) => data.subsets[name]?.[point] === "1";
  const valueOf = (name, point) => data.colourings[name]?.values[data.colourings[name].codes[point]];
  const isPicked = (point) => isIn(subset.value, point) && (!picked || valueOf(picked.name, point) === picked.value);
  const scale = () => canvas.clientWidth / data.size[0];
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

  function draw() {
    const chosen = points.filter(isPicked);
    drawPoints(chosen);
    drawLabels();
    for (const button of key.children) {
      button.ariaPressed = picked?.name === colouring.value && picked.value === button.textContent;
    }
    shown.textContent = `${picked ? `${picked.value}: ` : ""}${counted(chosen.length, `${subset.value} cell`)} drawn.`;
    unpick.hidden = !picked;
    tip.hidden = true;
  }

  function drawPoints(chosen) {
    const zoom = scale() * devicePixelRatio;
    [canvas.width, canvas.height] = data.size.map((length) => Math.round(length * zoom));
    const pen = canvas.getContext("2d");
    const dot = (point, colour, radius) => {
      pen.fillStyle = colour;
      pen.beginPath();
      pen.arc(data.x[point] * zoom, data.y[point] * zoom, radius * zoom, 0, 2 * Math.PI);
      pen.fill();
    };
    for (const point of points) if (picked || !isIn("query", point)) dot(point, data.colours.reference, 3);
    const { colours, codes } = data.colourings[colouring.value];
    const colourOf = (point) => colours[codes[point]] ?? data.colours.unscored;
    const radius = chosen.length > 2000 ? 3 : 5;
    // Grey cells, of which nothing is known, go under the others.
    for (const grey of [true, false]) {
      for (const point of chosen) if ((colourOf(point) === data.colours.unscored) === grey) dot(point, colourOf(point), radius);
    }
  }

  function drawLabels() {
    const layouts = data.labels[subset.value];
    const [, labels] = layouts.findLast(([width]) => width <= canvas.clientWidth) ?? layouts[0];
    names.replaceChildren();
    for (const [name, words, x, y] of labels) {
      if (picked?.name === "cell type" && picked.value !== name) continue;
      const label = names.appendChild(element("span", { className: "name", textContent: words }));
      Object.assign(label.style, { left: `${x * scale()}px`, top: `${y * scale()}px`, fontSize: `${data.font}px` });
      const { values, colours } = data.colourings["cell type"];
      if (colouring.value === "cell type") label.style.borderColor = colours[values.indexOf(name)];
    }
  }

  function drawKey() {
    const { values, colours, codes } = data.colourings[colouring.value];
    const present = [...new Set(codes.filter((code, point) => code >= 0 && isIn(subset.value, point)))];
    const isScale = ["state", "score"].includes(colouring.value);
    present.sort((a, b) => (isScale ? a - b : values[a].localeCompare(values[b], undefined, { numeric: true })));
    key.replaceChildren();
    for (const code of present) {
      const value = values[code];
      const button = key.appendChild(element("button", { type: "button", textContent: value }));
      button.prepend(element("i", { style: `background:${colours[code]}` }));
      button.onclick = () => {
        picked = button.ariaPressed === "true" ? null : { name: colouring.value, value };
        draw();
      };
    }
  }

  // The commonest value among some points, with its share.
  function commonest(name, patch) {
    const counts = new Map();
    for (const value of patch.map((point) => valueOf(name, point))) {
      if (value !== undefined) counts.set(value, (counts.get(value) ?? 0) + 1);
    }
    const [value, count] = [...counts].sort((a, b) => b[1] - a[1])[0] ?? [];
    return count && `${value} (${Math.round((100 * count) / patch.length)}%)`;
  }

  function describe(event) {
    const [x, y] = [event.offsetX, event.offsetY];
    const zoom = scale();
    const near = points.filter((point) => Math.hypot(data.x[point] * zoom - x, data.y[point] * zoom - y) < REACH);
    let [kind, patch] = [subset.value, near.filter(isPicked)];
    if (!patch.length) [kind, patch] = ["reference", near.filter((point) => isIn("reference", point))];
    tip.hidden = !patch.length;
    const lines = [commonest("cell type", patch), `${counted(patch.length, `${kind} cell`)} drawn here`];
    for (const name of ["state", "score", "sample"]) {
      const found = commonest(name, patch);
      if (found) lines.push(`${name}: ${found}`);
    }
    tip.textContent = lines.filter(Boolean).join("\n");
    tip.style.left = `${Math.max(0, Math.min(x + REACH, canvas.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${y > canvas.clientHeight / 2 ? y - tip.offsetHeight - REACH : y + REACH}px`;
  }

  function show(cells, pick) {
    [subset.value, picked] = [cells, pick];
    drawKey();
    draw();
    figure.closest("section").scrollIntoView();
  }

  for (const cell of document.querySelectorAll("th[data-pick]")) {
    const pick = { name: cell.dataset.pick, value: cell.textContent };
    if (!data.colourings[pick.name]?.values.includes(pick.value)) continue;
    const button = element("button", { type: "button", className: "pick", title: "Show on the map" });
    button.append(...cell.childNodes);
    button.onclick = () => show("query", pick);
    cell.append(button);
  }
  for (const link of document.querySelectorAll("a[data-subset]")) {
    if (link.dataset.subset in data.subsets) link.onclick = () => show(link.dataset.subset, null);
  }
  colouring.onchange = subset.onchange = () => {
    drawKey();
    draw();
  };
  unpick.onclick = () => {
    picked = null;
    draw();
  };
  canvas.onpointermove = canvas.onclick = describe;
  canvas.onpointerleave = (event) => (tip.hidden ||= event.pointerType === "mouse");

  figure.hidden = false;
  drawKey();
  draw();
  addEventListener("resize", draw);
}
