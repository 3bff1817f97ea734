"""Words the answer of `compat defects`, for the terminal and for the page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from compat.defects import answers
from compat.defects.answers import Place, Topic
from compat.defects.gaps import Gap, gaps_of
from compat.defects.ledger import CHECKED, RED, Cause, CheckedModel, Ledger, Mark, Row
from compat.defects.questions import Question, Verdict
from compat.report.text.outline import Entry, Outline, Section
from compat.report.text.wording import counted, listed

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
_LABELS = {
    Mark.MISMATCH: "Silently wrong",
    Mark.CHANGED: "Other outputs",
    Mark.ERROR: "Raises",
    Mark.OTHER_PATH: "Another path",
    Mark.UNSUPPORTED: "Declined",
    Mark.PASS: "Offered",
}
_TINY = "Tiny models stand for real ones: a fault of a sliding window shows only past the window."
_MOST_NAMES = 12


# The page fills these in too, since it cannot hold every pair of releases in words.
MOVE = (
    "For {subject}, moving {package} from {before} to {after} brings {breaks}, fixes {fixes}, "
    "and changes {changes} outputs that were compared."
)
HOW_MANY_CHANGE = ("no", "some")
NOT_IN_BOTH = "No check of {subject} ran in both releases."
NOT_IN_RESULTS = "{package} {release} was not checked. These results go from {first} to {last}."
NOT_CHECKED = "Not checked"


@dataclass(frozen=True)
class Line:
    """Some words around a list of names. Lines that differ only in their names are shown as one."""

    head: str
    names: tuple[str, ...] = ()
    tail: str = ""
    names_are_models: bool = False  # and not paths
    place: Place | None = field(default=None, compare=False)  # where to see the details

    def text(self, most_names: int) -> str:
        """Return the line, with a list of models cut short after `most_names`."""
        names = (
            listed(self.names, most_names) if self.names_are_models else " and ".join(self.names)
        )
        return f"{self.head}{names}{self.tail}"


@dataclass(frozen=True)
class Item:
    """One cause with its places, or else one plain line."""

    title: Line
    lines: Sequence[Line] = ()
    mark: Mark | None = None
    is_emulated: bool = False


def of_question(question: Question, most_names: int = _MOST_NAMES) -> Outline:
    """Return the answer for a terminal. A list of models is cut short after `most_names`."""

    def entry_of(item: Item) -> Entry:
        lines = [line.text(most_names) for line in item.lines]
        return Entry(item.title.text(most_names), lines=lines)

    sections = [Section(title, [*map(entry_of, items)]) for title, items in sections_of(question)]
    return Outline(headline_of(question), sections=sections)


def sections_of(question: Question) -> Iterator[tuple[str, list[Item]]]:
    """Yield each heading that has something under it, with its items."""
    releases = question.releases or [""]
    for topic, heading in HEADINGS.items():
        if topic in question.findings:
            yield heading.format(before=releases[0], after=releases[-1]), _items(question, topic)
    if clean := [Item(Line(sentence)) for sentence in _clean_releases(question)]:
        yield "The nearest clean release", clean
    yield NOT_CHECKED, [Item(line) for line in _gaps(question)]


def headline_of(question: Question) -> str:
    """Return the answer in one sentence."""
    if question.verdict is Verdict.NOT_CHECKED:
        return _why_not_checked(question)
    found, package = question.findings, question.ledger.package
    subject = question.name or counted(len(question.compared), "model")
    if len(question.releases) == 2:
        before, after = question.releases
        breaks, fixes = (len(found.get(topic, ())) for topic in (Topic.BREAKS, Topic.FIXES))
        moves = answers.OTHER_OUTPUTS in found.get(Topic.CHANGES, ())
        return MOVE.format(
            subject=subject,
            package=package,
            before=before,
            after=after,
            breaks=counted(breaks, "fault"),
            fixes=fixes,
            changes=HOW_MANY_CHANGE[moves],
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
            first, last = ledger.releases[0], ledger.releases[-1]
            return NOT_IN_RESULTS.format(
                package=ledger.package, release=release, first=first, last=last
            )
    name = question.name or "any model"
    for position in question.positions:
        if any(position in model.ran_in for model in question.models):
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
    if question.releases:
        return NOT_IN_BOTH.format(subject=name)
    return f"No check of {name} ran in any release."


def _items(question: Question, topic: Topic) -> list[Item]:
    """Return an item for each cause, the silent ones first."""
    by_cause = question.findings[topic]
    in_full = bool(question.name) and topic is not Topic.SHARED
    items = []
    for cause in sorted(by_cause, key=lambda cause: list(Mark).index(cause.mark)):
        merged: dict[tuple[str, str], Line] = {}
        for line in (line_of(place, in_full=in_full) for place in by_cause[cause]):
            first = merged.setdefault((line.head, line.tail), line)
            if line.names[0] not in first.names:
                merged[line.head, line.tail] = replace(first, names=first.names + line.names)
        is_emulated = all(place.row.is_emulated for place in by_cause[cause])
        items.append(Item(title_of(cause, topic), [*merged.values()], cause.mark, is_emulated))
    return items


def title_of(cause: Cause, topic: Topic) -> Line:
    """Return a cause in words."""
    is_marked = cause.is_traced or topic in (Topic.UNTRACED, Topic.CHANGES)
    return Line(f"{_LABELS[cause.mark]}{'' if is_marked else ', not traced'}: {cause.words}")


def line_of(place: Place, *, in_full: bool) -> Line:
    """Return where a cause shows: with its range and its ways out, or else only by name."""
    row = place.row
    path = f"{row.path} (emulated)" if row.is_emulated else row.path
    if in_full:
        return Line(f"{row.family} on ", (path,), _particulars(place), place=place)
    return Line(f"On {path}: ", (row.family,), names_are_models=True)


def ways_out(ledger: Ledger, model: CheckedModel, row: Row, release: int) -> str:
    """Return the paths and the release that avoid a row's faults, or "" if it has none."""
    failing = row.checks_with(RED, release)
    if not failing:
        return ""
    # A fault that every path has, as in Trainer, must not hide a path that avoids the others.
    mended = [check for check in failing if answers.right_paths(model, [check], release)]
    words = "No other path that was checked is right here."
    if paths := mended and answers.right_paths(model, mended, release):
        scope = f" for {', '.join(mended)}" if mended != failing else ""
        words = f"Right instead{scope}: {', '.join(paths)}."
    clean = answers.nearest_clean(ledger, row, release)
    return f"{words} The nearest clean release on this path is {clean}." if clean else words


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


def _clean_releases(question: Question) -> Iterator[str]:
    """Yield, for the paths that have a fault in the release, where each has none."""
    paths: dict[tuple[str, str | None], list[str]] = {}
    for row, nearest in question.nearest_clean if question.name else ():
        paths.setdefault((row.family, nearest), []).append(row.path)
    for (family, nearest), its_paths in paths.items():
        none = "none of those that were checked as fully"
        yield f"{family} on {' and '.join(its_paths)}: {nearest or none}"


def _gaps(question: Question) -> Iterator[Line]:
    gaps = list(gaps_of(question))
    if question.name:
        yield from (Line(_gap_in_words(gap)) for gap in gaps)
    for release in () if question.name else question.releases:
        whole = tuple(gap.family for gap in gaps if gap.release == release and gap.is_whole)
        partly = [gap for gap in gaps if gap.release == release and not gap.is_whole]
        if whole:
            yield Line(
                f"In {release}, {counted(len(whole), 'model')}: ", whole, names_are_models=True
            )
        if partly:
            yield Line(f"In {release}, some checks or paths of {counted(len(partly), 'model')}.")
    if not question.releases:
        yield Line("Name a release to see which checks did not run in it.")
    yield Line(f"{question.ledger.scope} {_TINY}")


def _gap_in_words(gap: Gap) -> str:
    if gap.is_whole:
        return f"{gap.family} in {gap.release}: everything"
    parts = [", ".join(gap.checks)] if gap.checks else []
    parts += [f"anything on {', '.join(gap.paths)}"] if gap.paths else []
    return f"{gap.family} in {gap.release}: {'; '.join(parts)}"
