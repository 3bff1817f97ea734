"use strict";
const form = document.getElementById("filters");
const all = (selector) => [...document.querySelectorAll(selector)];
const tiles = all(".heat td a");
let current = tiles[0];

// The heat map is one tab stop; the arrow keys move inside it.
function choose(tile) {
  if (!tile) return;
  current.tabIndex = -1;
  current = tile;
  tile.tabIndex = 0;
}

function filter() {
  const wanted = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  for (const element of all("[data-family], [data-path]")) {
    element.hidden = [...wanted].some(
      ([key, value]) => key in element.dataset && !element.dataset[key].split("\n").includes(value),
    );
  }
  for (const body of all(".heat tbody")) body.hidden ||= !body.querySelector("tr:not([hidden])");
  if (wanted.has("family")) for (const table of all("#gpus details")) table.open = !table.hidden;
  const shown = all(".heat tbody:not([hidden]) tr:not([hidden])");
  form.querySelector("output").value = `${shown.length} of ${all(".heat tbody tr").length} rows`;
  choose(shown[0]?.querySelector("a"));
  return wanted;
}

function neighbour(tile, key) {
  const cell = tile.parentElement;
  const rows = all(".heat tbody:not([hidden]) tr:not([hidden])");
  const line = key === "ArrowUp" || key === "ArrowDown"
    ? rows.map((row) => row.cells[cell.cellIndex])
    : [...cell.parentElement.cells];
  const links = line.map((each) => each.querySelector("a")).filter(Boolean);
  const at = links.indexOf(tile);
  const last = links.length - 1;
  const steps = { ArrowUp: at - 1, ArrowLeft: at - 1, ArrowDown: at + 1, ArrowRight: at + 1 };
  return links[{ ...steps, Home: 0, End: last }[key]];
}

function markOpenCell(scroll) {
  for (const tile of all(".heat [aria-current]")) tile.removeAttribute("aria-current");
  const open = tiles.find((tile) => tile.hash === location.hash);
  open?.setAttribute("aria-current", "true");
  choose(open);
  if (scroll) open?.scrollIntoView({ block: "start", inline: "center" });
}

if (form) {
  for (const tile of tiles) tile.tabIndex = -1;
  for (const [key, value] of new URLSearchParams(location.search)) {
    const field = form.elements.namedItem(key);
    if (field?.type === "checkbox") field.checked = true;
    else if (field) field.value = value;
  }
  form.hidden = false;
  filter();
  // Where it does not fit, the newest releases matter most.
  const timeline = document.querySelector("#grid .scroll");
  timeline.scrollLeft = timeline.scrollWidth;
  markOpenCell(true);
  form.addEventListener("change", () => {
    const address = new URL(location);
    address.search = filter();
    history.replaceState(null, "", address);
  });
  let opener;
  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link?.matches(".close")) setTimeout(() => (opener ?? current).focus({ preventScroll: true }));
    else opener = link ?? opener;
  });
  addEventListener("hashchange", () => markOpenCell(false));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") document.querySelector(".cells:target .close")?.click();
    const next = event.target.matches(".heat td a") && neighbour(event.target, event.key);
    if (next) {
      event.preventDefault();
      choose(next);
      next.focus();
    }
  });
}
