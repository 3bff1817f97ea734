// Adds filters and keyboard navigation to the page, which can be read without them.
// A tile is one mark of the heat map. It links to a panel that has the details.
"use strict";

const selectAll = (selector) => [...document.querySelectorAll(selector)];
const shownRows = () => selectAll(".heat tbody:not([hidden]) tr:not([hidden])");

const filterForm = document.getElementById("filters");
const tiles = selectAll(".heat td a");
let tabStop = tiles[0];
let lastClickedLink;

// The heat map is one tab stop, and the arrow keys move inside it.
function makeTabStop(tile) {
  if (!tile) return;
  tabStop.tabIndex = -1;
  tabStop = tile;
  tile.tabIndex = 0;
}

// Returns the filters that are set, in the form in which the address holds them.
function chosenFilters() {
  const fields = [...new FormData(filterForm)];
  return new URLSearchParams(fields.filter(([, value]) => value));
}

// An element answers the filter `family` in `data-family`, with one value on each line.
// A filter for which it has no attribute does not apply to it.
function isFilteredOut(element, filters) {
  return [...filters].some(
    ([name, wanted]) => name in element.dataset && !element.dataset[name].split("\n").includes(wanted),
  );
}

function applyFilters() {
  const filters = chosenFilters();
  for (const element of selectAll("[data-family], [data-path]")) {
    element.hidden = isFilteredOut(element, filters);
  }
  for (const familyRows of selectAll(".heat tbody")) {
    familyRows.hidden ||= !familyRows.querySelector("tr:not([hidden])");
  }
  if (filters.has("family")) {
    for (const gpuTable of selectAll("#gpus details")) gpuTable.open = !gpuTable.hidden;
    for (const cards of selectAll(".folded")) cards.open = Boolean(cards.querySelector("li:not([hidden])"));
  }
  const rows = shownRows();
  filterForm.querySelector("output").value = `${rows.length} of ${selectAll(".heat tbody tr").length} rows`;
  makeTabStop(rows[0]?.querySelector("a"));
}

// The filters are kept in the address, so that a link to the page shows the same rows.
function readFiltersFromAddress() {
  for (const [name, value] of new URLSearchParams(location.search)) {
    const field = filterForm.elements.namedItem(name);
    if (field?.type === "checkbox") field.checked = true;
    else if (field) field.value = value;
  }
}

function writeFiltersToAddress() {
  const address = new URL(location);
  address.search = chosenFilters();
  history.replaceState(null, "", address);
}

// Returns the tile that a key moves to. There is none at an edge, or for any other key.
function neighbourOf(tile, key) {
  const tableCell = tile.parentElement;
  const isVertical = key === "ArrowUp" || key === "ArrowDown";
  const cellsInLine = isVertical
    ? shownRows().map((row) => row.cells[tableCell.cellIndex])
    : [...tableCell.parentElement.cells];
  const tilesInLine = cellsInLine.map((cell) => cell.querySelector("a")).filter(Boolean);
  const position = tilesInLine.indexOf(tile);
  const positionAfter = {
    ArrowUp: position - 1,
    ArrowLeft: position - 1,
    ArrowDown: position + 1,
    ArrowRight: position + 1,
    Home: 0,
    End: tilesInLine.length - 1,
  };
  return tilesInLine[positionAfter[key]];
}

// Highlights the tile whose panel is open, and returns it if there is one.
function markOpenTile() {
  for (const tile of selectAll(".heat [aria-current]")) tile.removeAttribute("aria-current");
  const openTile = tiles.find((tile) => tile.hash === location.hash);
  openTile?.setAttribute("aria-current", "true");
  makeTabStop(openTile);
  return openTile;
}

// Closing a panel gives the focus back to the link that opened it.
function handleClick(event) {
  const link = event.target.closest("a");
  if (link?.matches(".close")) {
    // Following the link moves the focus too, so this has to come afterwards.
    setTimeout(() => (lastClickedLink ?? tabStop).focus({ preventScroll: true }));
  } else if (link) {
    lastClickedLink = link;
  }
}

function handleKey(event) {
  if (event.key === "Escape") document.querySelector(".cells:target .close")?.click();
  const nextTile = event.target.matches(".heat td a") && neighbourOf(event.target, event.key);
  if (nextTile) {
    event.preventDefault();
    makeTabStop(nextTile);
    nextTile.focus();
  }
}

function start() {
  for (const tile of tiles) tile.tabIndex = -1;
  readFiltersFromAddress();
  filterForm.hidden = false;
  applyFilters();

  // Where the timeline does not fit, its newest releases matter most.
  const timeline = document.querySelector("#grid .scroll");
  timeline.scrollLeft = timeline.scrollWidth;
  markOpenTile()?.scrollIntoView({ block: "start", inline: "center" });

  filterForm.addEventListener("change", () => {
    applyFilters();
    writeFiltersToAddress();
  });
  addEventListener("click", handleClick);
  addEventListener("hashchange", markOpenTile);
  addEventListener("keydown", handleKey);
}

// Results with no cell have no timeline, and so no form.
if (filterForm) start();
