"use strict";
const form = document.getElementById("filters");
const selectAll = (selector) => [...document.querySelectorAll(selector)];
const tiles = selectAll(".heat td a");
let tabStop = tiles[0];

// The heat map is one tab stop; the arrow keys move inside it.
function makeTabStop(tile) {
  if (!tile) return;
  tabStop.tabIndex = -1;
  tabStop = tile;
  tile.tabIndex = 0;
}

function applyFilters() {
  const wanted = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  for (const element of selectAll("[data-family], [data-path]")) {
    element.hidden = [...wanted].some(
      ([key, value]) => key in element.dataset && !element.dataset[key].split("\n").includes(value),
    );
  }
  for (const body of selectAll(".heat tbody")) body.hidden ||= !body.querySelector("tr:not([hidden])");
  if (wanted.has("family")) for (const table of selectAll("#gpus details")) table.open = !table.hidden;
  const shownRows = selectAll(".heat tbody:not([hidden]) tr:not([hidden])");
  form.querySelector("output").value = `${shownRows.length} of ${selectAll(".heat tbody tr").length} rows`;
  makeTabStop(shownRows[0]?.querySelector("a"));
  return wanted;
}

function neighbour(tile, key) {
  const cell = tile.parentElement;
  const rows = selectAll(".heat tbody:not([hidden]) tr:not([hidden])");
  const line = key === "ArrowUp" || key === "ArrowDown"
    ? rows.map((row) => row.cells[cell.cellIndex])
    : [...cell.parentElement.cells];
  const links = line.map((lineCell) => lineCell.querySelector("a")).filter(Boolean);
  const position = links.indexOf(tile);
  const last = links.length - 1;
  const arrowTargets = { ArrowUp: position - 1, ArrowLeft: position - 1, ArrowDown: position + 1, ArrowRight: position + 1 };
  return links[{ ...arrowTargets, Home: 0, End: last }[key]];
}

function markOpenCell(shouldScroll) {
  for (const tile of selectAll(".heat [aria-current]")) tile.removeAttribute("aria-current");
  const openTile = tiles.find((tile) => tile.hash === location.hash);
  openTile?.setAttribute("aria-current", "true");
  makeTabStop(openTile);
  if (shouldScroll) openTile?.scrollIntoView({ block: "start", inline: "center" });
}

if (form) {
  for (const tile of tiles) tile.tabIndex = -1;
  for (const [key, value] of new URLSearchParams(location.search)) {
    const field = form.elements.namedItem(key);
    if (field?.type === "checkbox") field.checked = true;
    else if (field) field.value = value;
  }
  form.hidden = false;
  applyFilters();
  // Where it does not fit, the newest releases matter most.
  const timeline = document.querySelector("#grid .scroll");
  timeline.scrollLeft = timeline.scrollWidth;
  markOpenCell(true);
  form.addEventListener("change", () => {
    const address = new URL(location);
    address.search = applyFilters();
    history.replaceState(null, "", address);
  });
  let lastClickedLink;
  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link?.matches(".close")) setTimeout(() => (lastClickedLink ?? tabStop).focus({ preventScroll: true }));
    else lastClickedLink = link ?? lastClickedLink;
  });
  addEventListener("hashchange", () => markOpenCell(false));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") document.querySelector(".cells:target .close")?.click();
    const nextTile = event.target.matches(".heat td a") && neighbour(event.target, event.key);
    if (nextTile) {
      event.preventDefault();
      makeTabStop(nextTile);
      nextTile.focus();
    }
  });
}
