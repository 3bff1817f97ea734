// Picks the answer to the form's question from those that lookup.py worked out.
// A release is given by its position in the ledger.

const packed = Uint8Array.from(atob(document.getElementById("data").textContent), (byte) => byte.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const { ledger, lookup, values } = data;
const ROWS = ledger.models.flatMap((model) => model.rows);
const SUBJECTS = new Map(lookup.subjects);

const distinct = (items) => [...new Set(items)];
const badnessOf = (letter) => data.marks.findIndex((mark) => mark.letter === letter);
const plainName = (name) => name.toLowerCase().replace(/[-_\s]/g, "");
const filledIn = (sentence, parts) => sentence.replace(/{(\w+)}/g, (_, name) => parts[name]);

// These two read what packing.py stored.
const holds = (set, release) => (BigInt(values[set]) >> BigInt(release)) % 2n === 1n;
function valueAt(stored, release) {
  const changes = values[stored];
  return values[changes[changes.findLastIndex((from, place) => place % 2 === 0 && from <= release) + 1]];
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Returns a release as the ledger spells it, if it has it: "v4.57" is "4.57.0".
function releaseNamed(text) {
  const bare = text.trim().toLowerCase().replace(/^(transformers)?[ =v]*/, "");
  if (bare === "latest") return ledger.releases.at(-1);
  const withoutZeros = (version) => version.toLowerCase().replace(/(\.0)+$/, "");
  return ledger.releases.find((known) => withoutZeros(known) === withoutZeros(bare)) ?? bare;
}

// `texts` name no release, one or two.
function ask(name, texts) {
  const [numbers, inAll, inEach] = values[SUBJECTS.get(plainName(name))] ?? [[]];
  const releases = texts.map(releaseNamed);
  const positions = releases.map((release) => ledger.releases.indexOf(release)).filter((position) => position >= 0);
  return { name, numbers, models: numbers.map((number) => ledger.models[number]), inAll, inEach, releases, positions };
}

function answerTo(question) {
  const { releases, positions } = question;
  const release = releases.find((asked) => !ledger.releases.includes(asked));
  if (release !== undefined) {
    const [first, last] = [ledger.releases[0], ledger.releases.at(-1)];
    const headline = filledIn(lookup.words.notInResults, { package: ledger.package, release, first, last });
    const { heading, entries } = storedAnswer(question).sections.at(-1);
    const gaps = positions.flatMap((position) => gapsIn(storedAnswer(question, position)));
    return { headline, sections: [{ heading, entries: [...gaps, entries.at(-1)] }] };
  }
  return releases.length === 2 ? answerToMove(question) : storedAnswer(question, positions[0]);
}

// The last section tells what was not checked, and its last entry holds for every release.
const gapsIn = (answer) => answer.sections.at(-1).entries.slice(0, -1);

function lineAt(number, release, spelt = (words) => words) {
  const [head, names, tail, areModels, link] = values[number];
  return { head: spelt(head), names, tail, areModels, place: link && { row: ROWS[link[0]], release: release ?? link[1] } };
}

function storedAnswer({ name, inAll, inEach }, release) {
  const spelt = (words) => words.replace(/[\x01\x02]/g, (sign) => (sign === "\x01" ? name : ledger.releases[release]));
  const entryOf = ([title, lines, mark, isEmulated]) => (
    { title: lineAt(title, release, spelt), lines: lines.map((line) => lineAt(line, release)), mark, isEmulated }
  );
  const [headline, ...sections] = (release === undefined ? inAll : valueAt(inEach, release)).map((part) => values[part]);
  return {
    headline: spelt(headline),
    sections: sections.map(([heading, items]) => ({ heading: spelt(heading), entries: items.map((item) => entryOf(values[item])) })),
  };
}

function answerToMove(question) {
  const { name, numbers, releases, positions: [before, after] } = question;
  const effects = numbers
    .flatMap((number) => lookup.effects[number])
    .filter(([from, to]) => holds(from, before) && holds(to, after))
    .map(([, , shown, brief, full]) => {
      const [topic, cause, title, mark, isEmulated] = values[shown];
      const line = lineAt(name ? full : brief, ["fixes", "only_before"].includes(topic) ? before : after);
      return { topic, cause, title, mark, isEmulated, line };
    });
  const causesOf = (topic) => grouped(effects.filter((effect) => effect.topic === topic), ({ cause }) => cause);
  const ends = [storedAnswer(question, before), storedAnswer(question, after)];
  const parts = { package: ledger.package, before: releases[0], after: releases[1] };

  const sections = lookup.headings.map(([topic, words]) => {
    const heading = filledIn(words, parts);
    const ofRelease = ends[1].sections.find((section) => section.heading === heading);
    return topic === "shared" && ofRelease ? ofRelease : { heading, entries: entriesOf(causesOf(topic)) };
  });
  const notChecked = ends[1].sections.at(-1);
  sections.push({ ...notChecked, entries: [...gapsIn(ends[0]), ...notChecked.entries] });

  const { words } = lookup;
  const ranIn = (release) => numbers.filter((number) => holds(lookup.ranIn[number], release));
  const compared = ranIn(before).filter((number) => holds(lookup.ranIn[number], after)).length;
  const emptyEnd = ends[[before, after].findIndex((release) => !ranIn(release).length)];
  const headline = emptyEnd?.headline ?? filledIn(compared ? words.move : words.notInBoth, {
    ...parts,
    subject: name || (compared ? words.models[compared] : "any model"),
    breaks: words.faults[causesOf("breaks").size],
    fixes: causesOf("fixes").size,
    changes: words.howManyChange[Number(causesOf("changes").has(words.otherOutputs))],
  });
  return { headline, sections: sections.filter(({ entries }) => entries.length) };
}

// Lines that differ only in their names are drawn as one.
function entriesOf(effectsByCause) {
  const merged = (lines) => ({ ...lines[0], names: distinct(lines.flatMap(({ names }) => names)) });
  return [...effectsByCause.values()]
    .map((effects) => ({
      title: lineAt(effects[0].title),
      lines: [...grouped(effects.map(({ line }) => line), ({ head, tail }) => head + tail).values()].map(merged),
      mark: effects[0].mark,
      isEmulated: effects.every(({ isEmulated }) => isEmulated),
    }))
    .sort((one, other) => badnessOf(one.mark) - badnessOf(other.mark));
}
