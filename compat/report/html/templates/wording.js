// Words the answer to a question of lookup.js, just as compat/report/text/defects.py does.
// An answer is a headline and sections. A section has entries, each with a title and lines.
// A line has `text`, and may have `names`, a list that follows it, and a `place` to link to.

const counted = (count, noun) => (count === 1 ? `1 ${noun}` : `${count.toLocaleString("en")} ${noun}s`);
const causesOf = (question, topic) =>
  grouped(question.places.filter((place) => place.topic === topic), (place) => place.cause);
const pathOf = ({ row }) => (row.is_emulated ? `${row.path} (emulated)` : row.path);
const badnessOf = (letter) => data.marks.findIndex((mark) => mark.letter === letter);

function answerTo(question) {
  const [before, after] = [question.releases[0] ?? "", question.releases.at(-1) ?? ""];
  const sections = data.headings.map(([topic, heading]) => ({
    heading: heading.replace("{before}", () => before).replace("{after}", () => after),
    entries: entriesOf(question, topic),
  }));
  const asEntries = (lines) => lines.map((line) => ({ title: line, lines: [] }));
  sections.push({ heading: "The nearest clean release", entries: asEntries(cleanReleases(question)) });
  sections.push({ heading: "Not checked", entries: asEntries(gapsInWords(question)) });
  return { headline: headlineOf(question), sections: sections.filter((section) => section.entries.length) };
}

function headlineOf(question) {
  if (!question.compared.length) return whyNotChecked(question);
  const count = (topic) => causesOf(question, topic).size;
  const subject = question.name || counted(question.compared.length, "model");
  const [before, after] = question.releases;
  if (after) {
    const moves = causesOf(question, "changes").has(OTHER_OUTPUTS);
    return (
      `For ${subject}, moving ${ledger.package} from ${before} to ${after} brings ` +
      `${counted(count("breaks"), "fault")}, fixes ${count("fixes")}, and changes ${moves ? "some" : "no"} ` +
      "outputs that were compared."
    );
  }
  const where = before ? `${ledger.package} ${before}` : `releases of ${ledger.package}`;
  const counts = [];
  if (count("wrong")) counts.push(counted(count("wrong"), "known fault"));
  if (count("untraced")) counts.push(counted(count("untraced"), "untraced failure"));
  const headline = `The checks of ${subject} found ${counts.join(" and ") || "no fault"} in ${where}.`;
  if (!count("shared")) return headline;
  return `${headline} Other models show ${counted(count("shared"), "fault")} that may reach it.`;
}

function whyNotChecked({ name, models, releases, positions }) {
  const absent = releases.find((release) => !ledger.releases.includes(release));
  if (absent !== undefined) {
    const covered = `These results go from ${ledger.releases[0]} to ${ledger.releases.at(-1)}.`;
    return `${ledger.package} ${absent} was not checked. ${covered}`;
  }
  const subject = name || "any model";
  const position = positions.find((one) => !checksWith(RAN, models, one).size);
  if (position === undefined) return `No check of ${subject} ran in ${releases.length ? "both releases" : "any release"}.`;

  const where = `${ledger.package} ${ledger.releases[position]}`;
  let reason = `No check of ${subject} ran in ${where}.`;
  if (models.length && models.every((model) => model.lacking[position] !== ".")) {
    reason = `${where} does not have ${subject}.`;
  } else if (checksWith(CHECKED, models, position).size) {
    reason = `${where} declines every check of ${subject}.`;
  }
  const other = nearest(position, (one) => checksWith(RAN, models, one).size);
  return other ? `${reason} The nearest release in which one ran is ${other}.` : reason;
}

// Returns an entry for each cause, the silent ones first.
function entriesOf(question, topic) {
  const isInFull = question.name && topic !== "shared";
  return [...causesOf(question, topic)]
    .sort(([one], [other]) => badnessOf(one.mark) - badnessOf(other.mark))
    .map(([cause, places]) => {
      const isMarked = cause.is_traced || ["untraced", "changes"].includes(topic);
      const text = `${data.labels[cause.mark]}${isMarked ? "" : ", not traced"}: ${cause.words}`;
      return { title: { text }, mark: cause.mark, places, lines: isInFull ? inFull(places) : byPath(places) };
    });
}

// Returns a line for each family. Its paths share one only if all that it says holds for each.
function inFull(places) {
  const alike = grouped(places, (place) => place.row.family + particularsOf(place));
  return [...alike.values()].map((same) => ({
    text: `${same[0].row.family} on ${same.map(pathOf).join(" and ")}${particularsOf(same[0])}`,
    place: same[0],
  }));
}

function particularsOf({ fault, checks, rightPaths, passesIn }) {
  if (!fault) return ".";
  let words = `, in ${fault.span}`;
  if (fault.unchecked) words += ` (${fault.unchecked} of those not checked)`;
  words += `. Shown by ${checks.join(", ")}.`;
  if (rightPaths.length) words += ` Right instead: ${rightPaths.join(", ")}.`;
  if (passesIn) words += ` It passes in ${passesIn}.`;
  return words;
}

function byPath(places) {
  return [...grouped(places, pathOf)].map(([path, same]) => ({
    text: `On ${path}: `,
    names: distinct(same.map((place) => place.row.family)),
  }));
}

function cleanReleases({ name, models, releases, positions: [position] }) {
  if (!name || releases.length !== 1) return [];
  return models.flatMap((model) => {
    const faulty = model.rows.filter((row) => row.faults.some((fault) => fault.releases.includes(position)));
    return [...grouped(faulty, (row) => nearestClean(row, position))].map(([release, rows]) => {
      const paths = rows.map((row) => row.path).join(" and ");
      return { text: `${model.family} on ${paths}: ${release ?? "none of those that were checked as fully"}` };
    });
  });
}

function gapsInWords({ name, models, releases, positions }) {
  const gaps = gapsOf(models, positions);
  const lines = name ? gaps.map((gap) => ({ text: gapInWords(gap) })) : [];
  for (const release of name ? [] : releases) {
    const own = gaps.filter((gap) => gap.release === release);
    const whole = own.filter((gap) => gap.isWhole).map((gap) => gap.family);
    const partly = own.length - whole.length;
    if (whole.length) lines.push({ text: `In ${release}, ${counted(whole.length, "model")}: `, names: whole });
    if (partly) lines.push({ text: `In ${release}, some checks or paths of ${counted(partly, "model")}.` });
  }
  if (!releases.length) lines.push({ text: "Name a release to see which checks did not run in it." });
  return [...lines, { text: `${ledger.scope} ${data.tiny}` }];
}

function gapInWords({ family, release, isWhole, checks, paths }) {
  if (isWhole) return `${family} in ${release}: everything`;
  const parts = checks.length ? [checks.join(", ")] : [];
  if (paths.length) parts.push(`anything on ${paths.join(", ")}`);
  return `${family} in ${release}: ${parts.join("; ")}`;
}
