// Looks up what is wrong in a release, or what a move between two releases does.
// This follows compat/defects/, where the terms are explained, and a test holds the two together.
// A release is given by its position in the ledger, and a mark is one letter of a track.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const { ledger } = data;

const RED = "wceo";
const RAN = RED + "p";
const CHECKED = RAN + "u";
const ORDINARY_USE = ["forward", "golden", "parity", "generate"];
const OTHER_OUTPUTS = { words: "the same weights and inputs give other outputs", mark: "c" };
const NOW_DECLINED = { words: "this attention path is now declined", mark: "u" };
const NOW_OFFERED = { words: "this attention path is now offered", mark: "p" };

const bare = (check) => (check.includes("::") ? check : check.split(":")[0]); // without its variant
const distinct = (items) => [...new Set(items)];
const marksOf = (row, checks, release) =>
  checks.map((check) => (Object.hasOwn(row.tracks, check) ? row.tracks[check][release] : "."));
const allPass = (row, checks, release) => marksOf(row, checks, release).every((mark) => mark === "p");
const rowChecksWith = (marks, row, release) =>
  Object.keys(row.tracks).filter((check) => marks.includes(row.tracks[check][release]));
const checksWith = (marks, models, release) =>
  new Set(models.flatMap((model) => model.rows.flatMap((row) => rowChecksWith(marks, row, release))));
const faultsOf = (models) =>
  models.flatMap((model) =>
    model.rows.flatMap((row) => row.faults.map((fault) => ({ model, row, fault, cause: ledger.causes[fault.cause] }))),
  );
const ALL_PATHS = distinct(ledger.models.flatMap((model) => model.rows.map((row) => row.path)));

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Returns the nearest release that is wanted. Of two that are as near, it is the newer.
function nearest(release, isWanted) {
  for (let distance = 1; distance < ledger.releases.length; distance++) {
    for (const other of [release + distance, release - distance]) {
      if (other >= 0 && other < ledger.releases.length && isWanted(other)) return ledger.releases[other];
    }
  }
  return null;
}

function nearestClean(row, release) {
  const ran = rowChecksWith(RAN, row, release);
  const failed = rowChecksWith(RED, row, release);
  return nearest(
    release,
    (other) =>
      !rowChecksWith(RED, row, other).length &&
      marksOf(row, ran, other).every((mark) => CHECKED.includes(mark)) &&
      allPass(row, failed, other),
  );
}

function rightPaths(model, failing, release) {
  const isRight = (row) =>
    allPass(row, failing, release) && !marksOf(row, ORDINARY_USE, release).some((mark) => RED.includes(mark));
  return model.rows.filter(isRight).map((row) => row.path);
}

// A place is one model and path that a finding is about, in the release that it links to.
function placeOf({ model, row, fault, cause }, release) {
  const checks = fault.checks.filter((check) => RED.includes(row.tracks[check][release]));
  const passesIn = nearest(release, (other) => allPass(row, checks, other));
  return { cause, row, fault, release, checks, passesIn, rightPaths: rightPaths(model, checks, release) };
}

const topicOf = (cause) => (cause.is_traced ? "wrong" : "untraced");

function throughReleases(models) {
  return faultsOf(models).map(({ row, fault, cause }) => (
    { topic: topicOf(cause), cause, row, fault, release: fault.releases[0], checks: fault.checks, rightPaths: [] }
  ));
}

function inRelease(models, release) {
  const own = faultsOf(models)
    .filter(({ fault }) => fault.releases.includes(release))
    .map((found) => ({ topic: topicOf(found.cause), ...placeOf(found, release) }));
  const isNew = ({ cause }) => !own.some((place) => place.cause === cause);
  return [...own, ...sharedFaults(models, release).filter(isNew)];
}

function between(models, before, after) {
  const places = [];
  for (const found of faultsOf(models)) {
    const release = [after, before].find((one) => found.fault.releases.includes(one));
    if (release === undefined) continue;
    const place = placeOf(found, release);
    places.push({ topic: effectOn(place, before, after), ...place });
  }
  for (const model of models) {
    for (const row of model.rows) {
      const cause = changeIn(model, row, before, after);
      if (cause) places.push({ topic: "changes", cause, row, release: after });
    }
  }
  return [...places, ...sharedFaults(models, after)];
}

// Returns other models' faults of shared code, in checks that did not run for these models.
function sharedFaults(models, release) {
  const present = models.filter((model) => model.lacking[release] === ".");
  const checked = checksWith(CHECKED, present, release);
  const unchecked = new Set(present.flatMap((model) => model.checks).filter((check) => !checked.has(check)));
  const asked = new Set(models);
  return faultsOf(ledger.models.filter((model) => !asked.has(model)))
    .filter(({ row, fault, cause }) => cause.is_shared && !row.is_emulated && fault.releases.includes(release))
    .filter(({ fault }) => fault.checks.every((check) => unchecked.has(check)))
    .map(({ row, fault, cause }) => ({ topic: "shared", cause, row, fault, release }));
}

function effectOn({ row, fault, checks }, before, after) {
  if (fault.releases.includes(before) && fault.releases.includes(after)) return "remains";
  if (fault.releases.includes(after)) return marksOf(row, checks, before).includes("p") ? "breaks" : "only_after";
  return marksOf(row, checks, after).every((mark) => "pu".includes(mark)) ? "fixes" : "only_before";
}

function changeIn(model, row, before, after) {
  const outputs = [row.outputs[before], row.outputs[after]];
  if (outputs[0] !== outputs[1] && !outputs.includes(".")) return OTHER_OUTPUTS;
  const [was, now] = [before, after].map((release) => marksOf(row, ["forward"], release)[0]);
  if (RAN.includes(was) && now === "u") return NOW_DECLINED;
  if (was === "u" && RAN.includes(now) && model.lacking[before] === ".") return NOW_OFFERED;
  return null;
}

// Returns the checks that gave no answer. If no variant of one did, its bare name stands.
function uncheckedOf(model, checked) {
  const answered = new Set([...checked].map(bare));
  const missing = model.checks.filter((check) => !checked.has(check));
  return distinct(missing.map((check) => (answered.has(bare(check)) ? check : bare(check))));
}

function gapsOf(models, positions) {
  const gapOf = (model, release) => {
    const checked = checksWith(CHECKED, [model], release);
    const tried = model.rows.filter((row) => rowChecksWith(CHECKED, row, release).length).map((row) => row.path);
    return {
      family: model.family,
      release: ledger.releases[release],
      isWhole: !checked.size,
      checks: uncheckedOf(model, checked),
      paths: ALL_PATHS.filter((path) => !tried.includes(path)),
    };
  };
  return positions
    .flatMap((release) => models.filter((model) => model.lacking[release] === ".").map((model) => gapOf(model, release)))
    .filter((gap) => gap.checks.length || gap.paths.length);
}

const plainName = (name) => name.toLowerCase().replace(/[-_\s]/g, "");

// Returns the family of this name, and all of this type. With `type:`, it is the type alone.
function modelsNamed(name) {
  const wanted = plainName(name);
  const namesOf = (model) => [model.family, model.model_type, model.is_shipped ? "" : `type:${model.model_type}`];
  return ledger.models.filter((model) => namesOf(model).some((one) => one && plainName(one) === wanted));
}

// Returns a release as the ledger spells it, if it has it: "v4.57" is "4.57.0".
function releaseNamed(text) {
  const bare = text.trim().toLowerCase().replace(/^(transformers)?[ =v]*/, "");
  if (bare === "latest") return ledger.releases.at(-1);
  const withoutZeros = (version) => version.toLowerCase().replace(/(\.0)+$/, "");
  return ledger.releases.find((known) => withoutZeros(known) === withoutZeros(bare)) ?? bare;
}

// Returns a question, with all that the ledger has to say. `texts` name no release, one or two.
function ask(name, texts) {
  const models = name ? modelsNamed(name) : ledger.models;
  const releases = texts.map(releaseNamed);
  const positions = releases.map((release) => ledger.releases.indexOf(release)).filter((position) => position >= 0);
  const question = { name, models, releases, positions, compared: [], places: [] };
  if (positions.length < releases.length) return question;

  const ranIn = (model) => (position) => model.rows.some((row) => rowChecksWith(RAN, row, position).length);
  question.compared = models.filter((model) =>
    positions.length ? positions.every(ranIn(model)) : [...ledger.releases.keys()].some(ranIn(model)),
  );
  question.places = [throughReleases, inRelease, between][releases.length](models, ...positions);
  return question;
}
