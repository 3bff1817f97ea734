"""Words the answer of `compat defects`. The report's `lookup.js` words its answers alike.

A *cause* is why checks fail, and a *place* is one model and attention path on which they do. A
*gap* is what was not checked of one model.
"""

from collections.abc import Iterator, Sequence

from compat.defects import answers
from compat.defects.answers import Place, Topic
from compat.defects.gaps import Gap, gaps_of
from compat.defects.ledger import CHECKED, RAN, Cause, Mark
from compat.defects.questions import Question, Verdict
from compat.report.text.outline import Entry, Outline, Section
from compat.report.text.wording import counted, distinct, listed

# `{before}` and `{after}` stand for the releases of a move.
HEADINGS = {
    Topic.WRONG: "What is wrong",
    Topic.UNTRACED: "Red, but not traced: the cause may be the check or its tiny model",
    Topic.BREAKS: "What the move breaks",
    Topic.CHANGES: "What it changes",
    Topic.FIXES: "What it fixes",
    Topic.ONLY_AFTER: "Wrong in {after}, and cannot be compared with {before}",
    Topic.ONLY_BEFORE: "Wrong in {before}, and cannot be compared with {after}",
    Topic.REMAINS: "Wrong in both",
    Topic.SHARED: "Seen in other models in {after}, in code that all models share",
}
LABELS = {
    Mark.MISMATCH: "Silently wrong",
    Mark.CHANGED: "Other outputs",
    Mark.ERROR: "Raises",
    Mark.OTHER_PATH: "Another path",
    Mark.UNSUPPORTED: "Declined",
    Mark.PASS: "Offered",
}
TINY = "Tiny models stand for real ones: a fault of a sliding window shows only past the window."
_MOST_NAMES = 12


def of_question(question: Question, most_names: int = _MOST_NAMES) -> Outline:
    """Return the answer. A list of models is cut short after `most_names`."""
    releases = question.releases or [""]
    sections = [
        Section(
            heading.format(before=releases[0], after=releases[-1]),
            list(_entries(question, topic, most_names)),
        )
        for topic, heading in HEADINGS.items()
    ]
    sections.append(Section("The nearest clean release", _as_entries(_clean_releases(question))))
    sections.append(Section("Not checked", _as_entries(_gaps(question, most_names))))
    return Outline(_headline(question), sections=sections)


def _as_entries(sentences: Iterator[str]) -> list[Entry]:
    return [Entry(sentence) for sentence in sentences]


def _headline(question: Question) -> str:
    if question.verdict is Verdict.NOT_CHECKED:
        return _why_not_checked(question)
    found, package = question.findings, question.ledger.package
    subject = question.name or counted(len(question.compared), "model")
    if len(question.releases) == 2:
        before, after = question.releases
        breaks, fixes = (len(found.get(topic, ())) for topic in (Topic.BREAKS, Topic.FIXES))
        moves = answers.OTHER_OUTPUTS in found.get(Topic.CHANGES, ())
        return (
            f"For {subject}, moving {package} from {before} to {after} brings "
            f"{counted(breaks, 'fault')}, fixes {fixes}, and changes {'some' if moves else 'no'} "
            "outputs that were compared."
        )
    where = f"{package} {question.releases[0]}" if question.releases else f"releases of {package}"
    traced, untraced = (len(found.get(topic, ())) for topic in (Topic.WRONG, Topic.UNTRACED))
    counts = [counted(traced, "known fault")] if traced else []
    counts += [counted(untraced, "untraced failure")] if untraced else []
    headline = f"The checks of {subject} found {' and '.join(counts) or 'no fault'} in {where}."
    if shared := len(found.get(Topic.SHARED, ())):
        headline += f" Other models show {counted(shared, 'fault')} that may reach it."
    return headline


def _why_not_checked(question: Question) -> str:
    ledger = question.ledger
    for release in question.releases:
        if release not in ledger.releases:
            covered = f"These results go from {ledger.releases[0]} to {ledger.releases[-1]}."
            return f"{ledger.package} {release} was not checked. {covered}"
    name = question.name or "any model"
    for position in question.positions:
        if answers.checks_with(RAN, question.models, position):
            continue
        where = f"{ledger.package} {ledger.releases[position]}"
        if question.models and all(model.lacking[position] != "." for model in question.models):
            reason = f"{where} does not have {name}."
        elif answers.checks_with(CHECKED, question.models, position):
            reason = f"{where} declines every check of {name}."
        else:
            reason = f"No check of {name} ran in {where}."
        nearest = answers.nearest_checked(ledger, question.models, position)
        return f"{reason} The nearest release in which one ran is {nearest}." if nearest else reason
    return f"No check of {name} ran in {'both releases' if question.releases else 'any release'}."


def _entries(question: Question, topic: Topic, most_names: int) -> Iterator[Entry]:
    """Yield an entry for each cause, the silent ones first."""
    by_cause = question.findings.get(topic, {})
    for cause in sorted(by_cause, key=lambda cause: list(Mark).index(cause.mark)):
        places = by_cause[cause]
        if question.name and topic is not Topic.SHARED:
            lines = list(_in_full(places))
        else:
            lines = list(_by_path(places, most_names))
        yield Entry(_title(cause, topic), lines=lines)


def _title(cause: Cause, topic: Topic) -> str:
    is_marked = cause.is_traced or topic in (Topic.UNTRACED, Topic.CHANGES)
    return f"{LABELS[cause.mark]}{'' if is_marked else ', not traced'}: {cause.words}"


def _in_full(places: Sequence[Place]) -> Iterator[str]:
    """Yield a line for each family. Its paths share one only if all that it says holds for each."""
    paths: dict[tuple[str, str], list[str]] = {}
    for place in places:
        paths.setdefault((place.row.family, _particulars(place)), []).append(_path_of(place))
    for (family, particulars), its_paths in paths.items():
        yield f"{family} on {' and '.join(its_paths)}{particulars}"


def _particulars(place: Place) -> str:
    if place.fault is None:
        return "."
    words = f", in {place.fault.span}"
    if place.fault.unchecked:
        words += f" ({place.fault.unchecked} of those not checked)"
    words += f". Shown by {', '.join(place.checks)}."
    if place.right_paths:
        words += f" Right instead: {', '.join(place.right_paths)}."
    if place.passes_in:
        words += f" It passes in {place.passes_in}."
    return words


def _by_path(places: Sequence[Place], most_names: int) -> Iterator[str]:
    families: dict[str, list[str]] = {}
    for place in places:
        families.setdefault(_path_of(place), []).append(place.row.family)
    for path, names in families.items():
        yield f"On {path}: {listed(distinct(names), most_names)}"


def _path_of(place: Place) -> str:
    return f"{place.row.path} (emulated)" if place.row.is_emulated else place.row.path


def _clean_releases(question: Question) -> Iterator[str]:
    """Yield, for the paths that have a fault in the release, where each has none."""
    if not question.name or len(question.releases) != 1:
        return
    for position in question.positions:
        for model in question.models:
            paths: dict[str | None, list[str]] = {}
            for row in model.rows:
                if any(position in fault.releases for fault in row.faults):
                    nearest = answers.nearest_clean(question.ledger, row, position)
                    paths.setdefault(nearest, []).append(row.path)
            for nearest, its_paths in paths.items():
                none = "none of those that were checked as fully"
                yield f"{model.family} on {' and '.join(its_paths)}: {nearest or none}"


def _gaps(question: Question, most_names: int) -> Iterator[str]:
    gaps = list(gaps_of(question))
    if question.name:
        yield from map(_gap_in_words, gaps)
    for release in () if question.name else question.releases:
        whole = [gap.family for gap in gaps if gap.release == release and gap.is_whole]
        partly = [gap for gap in gaps if gap.release == release and not gap.is_whole]
        if whole:
            yield f"In {release}, {counted(len(whole), 'model')}: {listed(whole, most_names)}"
        if partly:
            yield f"In {release}, some checks or paths of {counted(len(partly), 'model')}."
    if not question.releases:
        yield "Name a release to see which checks did not run in it."
    yield f"{question.ledger.scope} {TINY}"


def _gap_in_words(gap: Gap) -> str:
    if gap.is_whole:
        return f"{gap.family} in {gap.release}: everything"
    parts = [", ".join(gap.checks)] if gap.checks else []
    parts += [f"anything on {', '.join(gap.paths)}"] if gap.paths else []
    return f"{gap.family} in {gap.release}: {'; '.join(parts)}"
