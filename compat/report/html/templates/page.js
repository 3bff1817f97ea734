// Ties the page together. The address holds the whole view: the form's fields in its query, and
// the open tile in its fragment. So a link shows the same view, and so does going back.

const form = select("#filters");
let drawnView; // the fields, and the number of pages, that the page last showed
let pages = 1;
let opener; // the link that opened the panel

function fieldsOfForm() {
  const filled = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
  return new URLSearchParams(filled);
}

function fillFormFromAddress() {
  const fields = new URLSearchParams(location.search);
  for (const field of [...form.elements].filter(({ name }) => name)) {
    if (field.type === "checkbox") field.checked = fields.has(field.name);
    else field.value = fields.get(field.name) ?? "";
  }
}

function addressOfModel(family) {
  const fields = fieldsOfForm();
  fields.set("family", family);
  return `?${fields}`;
}

// A name that is no model's, as one that is half typed, stands for those that contain it.
function modelsMatching({ name, models }) {
  return models.length ? models : ledger.models.filter((model) => plainName(model.family).includes(plainName(name)));
}

function showAnswer(question, matching) {
  if (!question.name && !question.releases.length) {
    const headline = "Name a model, a release or both. With two releases, you see what an upgrade does.";
    drawAnswer({ headline, sections: [] });
  } else if (!question.models.length) {
    const names = matching.map((model) => model.family);
    const entries = [{ title: { names, areModels: true }, lines: [] }];
    const headline = `No model named ${question.name} was checked. Give the model_type from its config.json.`;
    drawAnswer({ headline, sections: names.length ? [{ heading: "Models with a similar name", entries }] : [] }, addressOfModel);
  } else {
    drawAnswer(answerTo(question), addressOfModel);
  }
  select("#lookup").classList.toggle("answered", Boolean(question.name || question.releases.length));
}

// Returns the rows that pass the filters, by model, with the models that matter most first.
function rowsInView(matching, fields, positions) {
  const isAtIssue = (fault) => !positions.length || positions.some((one) => fault.releases.includes(one));
  const isWanted = (row) => {
    const checks = checksIn(row, fields.get("check"));
    if (!checks.length || (fields.has("path") && row.path !== fields.get("path"))) return false;
    return !fields.has("faults") || row.faults.some((fault) => isAtIssue(fault) && isAmong(fault, checks));
  };
  const isHistory = select("#grid .scroll").matches(".dense");
  const folded = new Set(data.folded);
  const rankOf = (model) => Number(isHistory ? !model.is_shipped : folded.has(model.family));
  const ranked = matching.toSorted((one, other) => rankOf(one) - rankOf(other));
  return new Map(ranked.map((model) => [model, model.rows.filter(isWanted)]).filter(([, rows]) => rows.length));
}

function showTimeline(wanted, positions, checkFilter) {
  const inView = firstPages(wanted, pages);
  // A link can point at a tile of any model, whatever the filters say.
  const open = tileAt(location.hash);
  if (open && !inView.get(MODEL_OF.get(open.row))?.includes(open.row)) {
    inView.set(MODEL_OF.get(open.row), [...(inView.get(MODEL_OF.get(open.row)) ?? []), open.row]);
  }
  drawTimeline(inView, positions, checkFilter);
  select("#grid output").value = `${inView.size} of ${lookup.words.models.at(-1)}`;
  select("#more").hidden = inView.size >= wanted.size;
  select("#grid .scroll").hidden = !inView.size;
  select("#grid .empty").hidden = inView.size > 0;
  return new Set([...inView.keys()].map((model) => model.family));
}

// Hides the items of a section that are not wanted, and says so if that leaves none.
function filterSection(id, selector, isWanted) {
  const items = selectAll(`${id} ${selector}`);
  for (const item of items) item.hidden = !isWanted(item);
  if (select(id)) select(`${id} .empty`).hidden = items.some((item) => !item.hidden);
}

function filterCards(families, path) {
  filterSection("#answer", "li", (card) => {
    if (!families.has(card.dataset.family)) return false;
    const lanes = selectAll(".path", card);
    for (const lane of lanes) lane.hidden = path !== null && lane.dataset.path !== path;
    const right = lanes.filter((lane) => !lane.hidden).map((lane) => lane.dataset.release);
    card.querySelector(".newest").textContent = ledger.releases.findLast((one) => right.includes(one)) ?? "none";
    return true;
  });
}

function filterDefects(families, fields) {
  const isFiltered = fields.has("family") || fields.has("path");
  const matches = ({ dataset }) => families.has(dataset.family) && (!fields.has("path") || dataset.path === fields.get("path"));
  filterSection("#defects", ".defects > li", (defect) => {
    const reaches = selectAll(".reach", defect);
    for (const reach of reaches) {
      const links = selectAll("a", reach);
      for (const link of links) link.hidden = !matches(link);
      reach.hidden = links.every((link) => link.hidden);
    }
    defect.querySelector(".count").hidden = isFiltered;
    if (fields.has("family") && families.size <= MOST_NAMES) defect.firstElementChild.open = true;
    return reaches.some((reach) => !reach.hidden);
  });
}

function showView() {
  const fields = fieldsOfForm();
  const open = tileAt(location.hash);
  const lacksOpenTile = open && !tileElementAt(location.hash);
  if (drawnView === `${fields} ${pages}` && !lacksOpenTile) return;
  drawnView = `${fields} ${pages}`;

  const name = fields.get("family") ?? "";
  const question = ask(name, [fields.get("release"), fields.get("to")].filter(Boolean));
  const matching = modelsMatching(question);
  const families = new Set(matching.map((model) => model.family));
  showAnswer(question, matching);
  filterDefects(families, fields);
  filterSection("#gpus", "details", (table) => families.has(table.dataset.family));
  if (name) select("#gpus details:not([hidden])")?.setAttribute("open", "");
  const wanted = rowsInView(matching, fields, question.positions);
  const inView = showTimeline(wanted, question.positions, fields.get("check"));
  filterCards(inView, fields.get("path"));
}

const tileElementAt = (address) => select(`.heat a[href="${CSS.escape(address)}"]`);

function showPanel() {
  const open = tileAt(location.hash);
  const panel = select(".cells");
  const wasOpen = !panel.hidden;
  panel.hidden = !open;
  select("#grid").classList.toggle("has-panel", Boolean(open));
  select(".heat [aria-current]")?.removeAttribute("aria-current");
  if (!open) {
    if (wasOpen) (opener?.isConnected ? opener : select('.heat [tabindex="0"]'))?.focus();
    return;
  }
  const tile = tileElementAt(location.hash);
  tile?.setAttribute("aria-current", "true"); // the filter of checks may leave its place empty
  makeTabStop(tile);
  drawPanel(open);
  select("#grid .scroll").scrollIntoView({ block: "start" });
  if (tile) reveal(tile);
  panel.focus({ preventScroll: true });
}

function showAddress() {
  fillFormFromAddress();
  showView();
  showPanel();
}

// Opening a panel is one step in the browser's history, however many tiles follow.
function openPanel(link) {
  opener = link;
  if (tileAt(location.hash)) history.replaceState(history.state, "", link.hash);
  else history.pushState({ opensPanel: true }, "", link.hash);
  showAddress();
}

// Closing takes that step back, and so leaves none of its own.
function closePanel() {
  if (history.state?.opensPanel) {
    history.back();
  } else {
    history.replaceState(null, "", location.pathname + location.search);
    showPanel();
  }
}

function recordFields() {
  if (`${fieldsOfForm()}` === `${new URLSearchParams(location.search)}`) return;
  history.pushState(null, "", `${location.pathname}?${fieldsOfForm()}`.replace(/\?$/, ""));
}

function handleInput() {
  if (tileAt(location.hash)) {
    history.replaceState(null, "", location.pathname + location.search);
    opener = document.activeElement;
    showPanel();
  }
  pages = 1;
  showView();
}

function handleClick(event) {
  const link = event.target.closest("a[href]");
  if (event.target.matches(".close")) closePanel();
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (tileAt(link.hash)) {
    event.preventDefault();
    openPanel(link);
  } else if (link.getAttribute("href").startsWith("?")) {
    event.preventDefault();
    history.pushState(null, "", link.href);
    pages = 1;
    showAddress();
    select(link.hash || "#lookup").scrollIntoView();
    select(link.hash ? '.heat [tabindex="0"]' : "[name=family]")?.focus({ preventScroll: true });
  }
}

function handleKey(event) {
  const isPanelOpen = !select(".cells").hidden;
  if (isPanelOpen && event.key === "Escape") closePanel();
  if (isPanelOpen && event.key === "Tab" && event.target.closest(".cells")) keepFocusInPanel(event);
  const nextTile = event.target.matches(".heat td a") && neighbourOf(event.target, event.key);
  if (nextTile) {
    event.preventDefault();
    makeTabStop(nextTile);
    nextTile.focus({ preventScroll: true });
  }
}

function start() {
  for (const part of selectAll('#lookup, #grid, nav [href="#grid"]')) part.hidden = false;
  const names = distinct(ledger.models.map((model) => model.family.replace(/^type:/, ""))).sort();
  select("#families").append(...names.map((name) => new Option(name)));
  select("#releases").append(...ledger.releases.toReversed().map((release) => new Option(release)));
  const checks = distinct(ROWS.flatMap((row) => Object.keys(row.tracks)).map(bare));
  select("[name=check]").append(...checks.map((check) => new Option(check)));
  const tracks = ROWS.flatMap((row) => Object.values(row.tracks));
  for (const entry of selectAll(".legend [data-mark]")) {
    entry.hidden = !tracks.some((track) => track.includes(entry.dataset.mark));
  }
  showAddress();

  addEventListener("input", handleInput);
  addEventListener("change", recordFields);
  addEventListener("popstate", showAddress);
  addEventListener("click", handleClick);
  addEventListener("keydown", handleKey);
  select(".heat").addEventListener("focusin", (event) => reveal(event.target));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    recordFields();
  });
  select("#more").addEventListener("click", () => {
    pages += 1;
    showView();
    showPanel();
  });
}

for (const command of selectAll(".command")) command.after(copyButtonFor(command));
// Results with no cell have no timeline, and so no form.
if (form) start();
document.body.classList.add("started");
