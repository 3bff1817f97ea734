// Draws the panel of one tile, below the timeline. panels.py makes the data that it shows.


function drawPanel({ row, release }) {
  const panel = PANELS_OF.get(row);
  const [start, pins, device] = valueAt(panel.environment, release);
  const words = [start, panel.selection, valueAt(panel.ending, release)].filter(Boolean);
  const command = element("pre", { class: "command", tabindex: 0 }, words.join(" "));
  const title = `${row.family}, ${row.path}, ${ledger.package} ${ledger.releases[release]}`;
  const [waysOut, gap] = [valueAt(panel.waysOut, release), valueAt(panel.gap, release)];
  const parts = [
    element("button", { type: "button", class: "close" }, "Close"),
    element("h3", { id: "panel-title" }, `${title}: ${describeTile(row, release).meaning}`),
    element("p", { class: "quiet" }, `${pins} · ${panel.evidence} on ${device}`),
    waysOut && element("p", { class: "ways-out" }, waysOut),
    ...outcomesOf(row, release),
    gap && element("p", { class: "quiet" }, gap),
    command,
    copyButtonFor(command),
  ];
  select(".cells").replaceChildren(...parts.filter(Boolean));
}

// Returns a paragraph for each set of checks that ended alike, with the failures first.
function outcomesOf(row, release) {
  const outcomes = Object.keys(row.tracks)
    .filter((check) => row.tracks[check][release] !== ".")
    .map((check) => ({
      check,
      letter: row.tracks[check][release],
      note: valueAt(PANELS_OF.get(row).notes[check], release),
    }))
    .sort((one, other) => badnessOf(one.letter) - badnessOf(other.letter));
  const alike = grouped(outcomes, ({ letter, note }) => JSON.stringify([letter, note]));
  return [...alike.values()].flatMap((same) => {
    const { letter, note } = same[0];
    const { detail, causes = [], diagnosis, traceback } = note;
    const checks = element("b", {}, `${MARKS[letter].sign} ${same.map(({ check }) => check).join(", ")}`);
    const reasons = causes.map((words) => element("span", { class: "reason" }, words));
    return [
      element("p", { class: `is-${MARKS[letter].name}` }, checks, ` ${detail || MARKS[letter].meaning}`, ...reasons),
      diagnosis && diagnosisOf(diagnosis),
      traceback && element("details", {}, element("summary", {}, "Traceback"), element("pre", { tabindex: 0 }, traceback)),
    ];
  });
}

function diagnosisOf({ cause, culprit, confidence, fix }) {
  const remark = element("span", { class: "quiet" }, `Culprit: ${culprit}. Confidence: ${confidence}.`);
  const words = element("p", {}, element("b", {}, "Diagnosis."), ` ${cause} `, remark);
  return element("div", { class: "diagnosis" }, words, element("pre", { class: "wrap" }, fix));
}

// Tab goes round inside an open panel.
function keepFocusInPanel(event) {
  const stops = selectAll("button, summary, [tabindex]", select(".cells")).filter((one) => one.checkVisibility());
  const position = stops.indexOf(document.activeElement);
  const next = event.shiftKey ? Math.max(position, 0) - 1 : (position + 1) % stops.length;
  event.preventDefault();
  stops.at(next).focus();
}
