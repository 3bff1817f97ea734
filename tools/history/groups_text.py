"""Words the answer of the history's `groups` command."""

import textwrap
from collections.abc import Iterator, Sequence

from compat.facts import ranges
from tools.history.groups import Cluster, Differences, End, Group, Grouping, Kind

UNTRACED = "Untraced: the cause is not known, and may lie in compat's own check or tiny model."
_WIDTH = 100
_MOST_FAMILIES = 40
_MOST_FILES = 8
_MOST_RELEASES = 6


def overview(grouping: Grouping, most: int) -> str:
    """Return the totals, and then the first clusters."""
    clusters = [_cluster(cluster) for cluster in grouping.clusters[:most]]
    if left_out := len(grouping.clusters) - len(clusters):
        clusters.append(f"{left_out} more clusters are not shown. --top shows more.")
    return "\n\n".join([totals(grouping), *clusters])


def totals(grouping: Grouping) -> str:
    """Return how many groups there are of each kind, and how many of them are traced."""
    groups = grouping.groups
    lines = [f"Groups: {len(groups)}. Clusters: {len(grouping.clusters)}."]
    for kind in Kind:
        if of_kind := [group for group in groups if group.kind is kind]:
            traced = sum(group.trace is not None for group in of_kind)
            lines.append(f"  {kind.value}: {traced} traced, {len(of_kind) - traced} untraced")
    return "\n".join(lines)


def in_full(groups: Sequence[Group]) -> str:
    """Return all that is known of each group."""
    return "\n\n".join(
        _entry(f"{number}. {group.family}, {group.check}: {group.kind.value}", _facts(group))
        for number, group in enumerate(groups, start=1)
    )


def _cluster(cluster: Cluster) -> str:
    first = cluster.first
    families = sorted({group.family for group in cluster.groups})
    sizes = f"types: {len(cluster.model_types)}, cells: {cluster.cells}"
    lines = [f"Models: {_some(families, _MOST_FAMILIES)}"] if families[1:] else []
    lines.append(f"As seen in {first.family}:" if lines else f"Model: {first.family}")
    return _entry(f"{first.check}: {first.failure} ({sizes})", [*lines, *_facts(first)])


def _entry(title: str, lines: Sequence[str]) -> str:
    wrapped = (
        textwrap.fill(
            line, _WIDTH, initial_indent="  ", subsequent_indent="      ", break_on_hyphens=False
        )
        for line in lines
    )
    return "\n".join([title, *wrapped])


def _facts(group: Group) -> list[str]:
    detail = group.detail
    if group.kind is Kind.CHANGED and group.size is not None:
        detail += f", off by {group.size * 100:.3g}%"
    run = f"In {ranges.span(group.releases)}, on {', '.join(group.paths)}."
    if group.unchecked:
        run += f" Checked: {len(group.releases)}. Not checked: {_releases(group.unchecked)}."
    lines = [detail, run, *_end("Before", group.start)]
    if not group.is_lasting:  # otherwise its end is the start of another group
        lines += _end("After", group.end)
    return [*lines, _trace(group)]


def _end(side: str, end: End) -> Iterator[str]:
    unchecked = _releases(end.unchecked)
    if end.release is None:
        yield f"{side}: not checked: {unchecked}." if unchecked else f"{side}: no such release."
        return
    between = f" Not checked between: {unchecked}." if unchecked else ""
    yield f"{side}: {end.state} in {end.release}.{between}"
    if end.differences:
        yield from (f"  {line}" for line in _differences(end.differences))


def _differences(differences: Differences) -> Iterator[str]:
    own = _some(differences.own_files, _MOST_FILES) or "none"
    shared = _some(differences.shared_files, _MOST_FILES) or "none of this check's"
    others = differences.other_shared_files
    yield f"Own files that differ: {own}"
    yield f"Shared: {shared}; {others} others" if others else f"Shared: {shared}"
    if differences.packages:
        yield f"Also moved: {', '.join(differences.packages)}"


def _trace(group: Group) -> str:
    if group.trace is None:
        return UNTRACED
    heading = "Traced, and intended" if group.trace.intended else "Traced"
    return f"{heading}: {group.trace.reason} ({group.trace.source})"


def _releases(releases: Sequence[str]) -> str:
    if len(releases) > _MOST_RELEASES:
        return f"{len(releases)} releases from {releases[0]} to {releases[-1]}"
    return ", ".join(releases)


def _some(names: Sequence[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
