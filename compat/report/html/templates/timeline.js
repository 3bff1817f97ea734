// Draws the timeline for the models in view, and moves the keyboard's focus through it.
// A tile is the mark of one row in one release. It links to a panel that has the details.

const TILES_AT_ONCE = 2500; // more would make a filter slow to answer
const MODEL_OF = new Map(ledger.models.flatMap((model) => model.rows.map((row) => [row, model])));
const PANELS_OF = new Map(ROWS.map((row, number) => [row, data.panels.rows[number]]));

const addressOfTile = (row, release) => `#${PANELS_OF.get(row).id}-${data.panels.releaseIds[release]}`;

// Returns the row and the release that an address such as "#llama-sdpa-4.57.6" points at, if any.
function tileAt(address) {
  for (const row of ROWS) {
    const start = `#${PANELS_OF.get(row).id}-`;
    const release = address.startsWith(start) ? data.panels.releaseIds.indexOf(address.slice(start.length)) : -1;
    if (release >= 0 && worstMark(row, release)) return { row, release };
  }
  return null;
}

// Wrong numbers outrank a crash, since nobody would notice them.
function worstMark(row, release, checks = Object.keys(row.tracks)) {
  const letters = checks.map((check) => row.tracks[check][release]);
  return data.marks.find((mark) => letters.includes(mark.letter));
}

const bare = (check) => (check.includes("::") ? check : check.split(":")[0]); // without its variant

// Returns those of a row's checks that the filter of that name selects. With no filter, it is all.
const checksIn = (row, filter) => Object.keys(row.tracks).filter((check) => !filter || bare(check) === filter);
const isAmong = (fault, checks) => fault.checks.some((check) => checks.includes(check));

function describeTile(row, release, checks = Object.keys(row.tracks)) {
  const mark = worstMark(row, release, checks);
  const isEmulated = row.is_emulated && mark.ran;
  const isUntraced = row.faults.some(
    (fault) => !ledger.causes[fault.cause].is_traced && fault.releases.includes(release) && isAmong(fault, checks),
  );
  return {
    sign: mark.sign,
    classes: `${mark.name}${isEmulated ? " emulated" : ""}${isUntraced ? " new" : ""}`,
    meaning: `${mark.meaning}${isEmulated ? ", emulated" : ""}${isUntraced ? ", cause unknown" : ""}`,
  };
}

function tableCellOf(row, release, checks) {
  const tableCell = document.createElement("td");
  if (worstMark(row, release, checks)) {
    const { sign, classes, meaning } = describeTile(row, release, checks);
    const label = `${ledger.releases[release]}: ${meaning}`;
    tableCell.append(element("a", { href: addressOfTile(row, release), class: classes, tabindex: -1, "aria-label": label }, sign));
  }
  return tableCell;
}

// Returns the first models whose rows fit into so many pages. `rowsByModel` is a Map.
function firstPages(rowsByModel, pages) {
  let room = pages * TILES_AT_ONCE;
  const fitting = new Map();
  for (const [model, rows] of rowsByModel) {
    if (room <= 0) break;
    fitting.set(model, rows);
    room -= rows.length * ledger.releases.length;
  }
  return fitting;
}

function drawTimeline(rowsByModel, chosenReleases, checkFilter) {
  const positions = [...ledger.releases.keys()];
  const columnHead = (release, position) =>
    element("th", { scope: "col", class: chosenReleases.includes(position) ? "chosen" : "" }, element("span", {}, release));
  const tableRowOf = (row) => {
    const checks = checksIn(row, checkFilter);
    const label = element("th", { scope: "row" }, element("div", {}, element("b", {}, row.family), ` ${row.path}`));
    return element("tr", {}, label, ...positions.map((release) => tableCellOf(row, release, checks)));
  };
  select(".heat").replaceChildren(
    element("thead", {}, element("tr", {}, element("th", { scope: "col" }, ledger.package), ...ledger.releases.map(columnHead))),
    ...[...rowsByModel.values()].map((rows) => element("tbody", {}, ...rows.map(tableRowOf))),
  );
  makeTabStop(select(".heat td a"));
  showColumn(chosenReleases[0] ?? positions.at(-1));
}

function showColumn(release) {
  const [corner, ...heads] = selectAll(".heat thead th");
  const frame = select("#grid .scroll");
  const middleOfTheRest = (frame.clientWidth + corner.offsetWidth) / 2;
  frame.scrollLeft = heads[release].offsetLeft - middleOfTheRest;
}

// Scrolls a tile clear of the labels, which stay in place and so would cover it.
function reveal(tile) {
  const corner = select(".heat thead th");
  const frame = select("#grid .scroll");
  frame.style.scrollPadding = `${corner.offsetHeight + 4}px 4px 4px ${corner.offsetWidth + 4}px`;
  tile.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// The timeline is one tab stop, and the arrow keys move inside it.
function makeTabStop(tile) {
  if (!tile) return;
  for (const earlier of selectAll('.heat [tabindex="0"]')) earlier.tabIndex = -1;
  tile.tabIndex = 0;
}

// Returns the tile that a key moves to. There is none at an edge, or for any other key.
function neighbourOf(tile, key) {
  const tableCell = tile.parentElement;
  const isVertical = key === "ArrowUp" || key === "ArrowDown";
  const cellsInLine = isVertical
    ? selectAll(".heat tbody tr").map((row) => row.cells[tableCell.cellIndex])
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
