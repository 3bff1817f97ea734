"""Gathers the failures of different models that look like one cause.

Two models seldom fail in the very same releases, even for one cause: one was not checked in some
patches, or came later. So each end of a failure is taken as the span of releases in which it may
really lie. A group joins a cluster if both its spans overlap the cluster's, and the two were seen
to share an end.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from compat_harness.cells import USUAL_PATHS
from tools.history.groups import Cluster, Group


class _Span(NamedTuple):
    """The positions, among all releases, at which an end of a run may lie."""

    low: float
    high: float

    @property
    def is_closed(self) -> bool:
        return math.isfinite(self.high - self.low)

    def shared_with(self, other: "_Span") -> "_Span":
        return _Span(max(self.low, other.low), min(self.high, other.high))


_ANYWHERE = _Span(-math.inf, math.inf)


@dataclass
class _Growing:
    """A cluster so far, with the spans that fit all of its groups."""

    spans: list[_Span]  # of the start, and of the end
    groups: list[Group]

    def take(self, group: Group, spans: Sequence[_Span]) -> bool:
        """Add a group if it fits, and say whether it did."""
        pairs = list(zip(self.spans, spans, strict=True))
        shared = [ours.shared_with(theirs) for ours, theirs in pairs]
        share_an_end = any(ours.is_closed and theirs.is_closed for ours, theirs in pairs)
        # What fails wherever it was checked is more likely to be like others that always fail.
        have_no_ends = not any(span.is_closed for span in (*self.spans, *spans))
        if not have_no_ends:
            if not share_an_end or any(span.low > span.high for span in shared):
                return False
            self.spans = shared
        self.groups.append(group)
        return True


def clusters_of(groups: Iterable[Group], releases: Sequence[str]) -> list[Cluster]:
    """Return the clusters: the silent ones first, and of those the ones with the most types."""
    positions = {release: position for position, release in enumerate(releases)}
    by_likeness: dict[Hashable, list[_Growing]] = {}
    for group in sorted(groups, key=_best_known_first):
        spans = _spans_of(group, positions)
        candidates = by_likeness.setdefault(_likeness(group), [])
        if not any(candidate.take(group, spans) for candidate in candidates):
            candidates.append(_Growing(spans, [group]))
    clusters = [
        Cluster(tuple(growing.groups)) for alike in by_likeness.values() for growing in alike
    ]
    return sorted(clusters, key=_most_worth_tracing_first)


def _likeness(group: Group) -> Hashable:
    is_flash_alone = set(group.paths).isdisjoint(USUAL_PATHS)
    return group.check, group.kind, group.failure, group.is_lasting, group.trace, is_flash_alone


def _spans_of(group: Group, positions: Mapping[str, int]) -> list[_Span]:
    before, after = (
        end.release if end.bounds_the_cause else None for end in (group.start, group.end)
    )
    first, last = positions[group.releases[0]], positions[group.releases[-1]]
    start = _Span(positions[before] + 1 if before else -math.inf, first)
    end = _Span(last, positions[after] - 1 if after else math.inf)
    # The next change of a model's outputs says nothing of the cause of this one.
    return [start, _ANYWHERE if group.is_lasting else end]


def _best_known_first(group: Group) -> tuple[object, ...]:
    ends = [group.start] if group.is_lasting else [group.start, group.end]
    open_ends = sum(not end.bounds_the_cause for end in ends)
    unchecked = sum(len(end.unchecked) for end in ends)
    return open_ends, unchecked, -group.cells, group.family, group.check, group.releases


def _most_worth_tracing_first(cluster: Cluster) -> tuple[bool, int, int]:
    return not cluster.first.kind.is_silent, -len(cluster.model_types), -cluster.cells
