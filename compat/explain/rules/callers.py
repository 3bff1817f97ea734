"""Finds the releases of a calling package that fit its library, since either of them can move."""

from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from compat.advice.fix import Fix
from compat.errors import UnavailableError
from compat.explain.clues import Clue
from compat.explain.log.frames import Frame
from compat.explain.reliance import Reliance
from compat.explain.rules import fixes
from compat.explain.timeline import Library, ReleaseAnswers, contains
from compat.facts import table
from compat.facts.ranges import Window, written
from compat_harness.versions import admits, within


@dataclass(frozen=True)
class VersionFix:
    """An upgrade or a downgrade of one package, to the releases that fit the other."""

    library: Library
    specifier: str
    is_upgrade: bool

    def fix(self, more_words: str = "") -> Fix:
        """Return the move as a fix that says which way it goes."""
        verb = "upgrades" if self.is_upgrade else "downgrades"
        words = f"That {verb} {self.library.name}. {more_words}".strip()
        if not self.specifier:
            return fixes.upgrade(self.library.name, words)
        return fixes.move_into(self.library.name, self.specifier, words)

    @property
    def days(self) -> int | None:
        """Return how far the nearest fitting release is from the stated one, if that is known."""
        library = self.library
        fitting = [version for version in library.releases if admits(self.specifier, version)]
        if not library.stated or not fitting or not self.specifier:
            return None
        start = library.published(library.stated)
        end = library.published(fitting[0] if self.is_upgrade else fitting[-1])
        return abs((end - start).days) if start and end else None


@dataclass(frozen=True)
class CallerHistory:
    """What the history of the calling package shows."""

    sentences: tuple[str, ...] = ()
    move: VersionFix | None = None  # to releases of the caller that do without it
    declared: SpecifierSet | None = None  # the range of the library that the caller requires
    is_violated: bool = False  # the stated library lies outside that range


def is_library_move_smaller(
    library_move: VersionFix, callers_move: VersionFix, *, is_violated: bool
) -> bool:
    """Say whether to move the library, and not its caller.

    A move that leaves torch alone is smaller than one that does not. Next, a library that is out of
    its caller's declared range should go back into it. Then the nearer release wins.
    """
    # Moving one of these replaces gigabytes, and breaks whatever was compiled for it.
    is_heavy = [
        move.library.name in table("libraries")["tied_to_torch"]
        for move in (library_move, callers_move)
    ]
    if is_heavy[0] != is_heavy[1]:
        return is_heavy[1]
    if is_violated or library_move.days is None or callers_move.days is None:
        return True
    return library_move.days <= callers_move.days


def examine_caller(
    clue: Clue, frame: Frame | None, library: Library, reliance: Reliance | None, *, newer: bool
) -> CallerHistory:
    """Read the caller's history. With `newer`, the library is too new for it, and else too old."""
    caller = clue.library_of(frame)
    if frame is None or caller is None or caller.name == library.name:
        return CallerHistory()
    try:
        relying = caller.timeline(reliance.question(frame.module)) if reliance else None
        window = _window_that_ran(relying) if relying else None
        release = caller.stated or (window.last if window else caller.newest)
        declared = caller.optional_requirements(release).get(library.name) or None
    except UnavailableError as error:
        clue.trail.unavailable(error)
        return CallerHistory()

    sentences = []
    installed = library.stated_text
    is_violated = bool(declared and installed and caller.stated)
    is_violated = is_violated and not admits(declared or "", installed or "")
    if declared and is_violated:
        wanted = f"{library.name}{written(declared)}"
        sentences.append(f"{caller.name} {release} declares that it needs {wanted}.")
    if window is None:
        # Where its source does not show the use, one can only hope that it has caught up.
        may_have_caught_up = newer and caller.stated != caller.newest
        move = VersionFix(caller, "", is_upgrade=True) if may_have_caught_up else None
    else:
        sentences.append(_relies_in_words(caller, window))
        move = _move_out_of(caller, window, newer=newer)
    return CallerHistory(tuple(sentences), move, declared, is_violated)


def _window_that_ran(relying: ReleaseAnswers) -> Window | None:
    """Return the caller's run of releases that the failing code is from."""
    if not relying.windows:
        return None
    if relying.stated is None:
        return relying.windows[-1]
    return None if _is_between_windows(relying) else relying.nearest


def _is_between_windows(relying: ReleaseAnswers) -> bool:
    """Say whether a stated release does not rely on it, unless as a build from before the next."""
    stated = relying.stated or ""
    return "dev" not in stated and not any(
        within(stated, window.specifier) for window in relying.windows
    )


def _relies_in_words(caller: Library, window: Window) -> str:
    if window.before is None and window.after is None:
        return f"Every release of {caller.name} that was read uses it, up to {window.last}."
    still = ", and still does" if window.after is None else ""
    return f"{caller.name} uses it {fixes.in_words(window)}{still}."


def _move_out_of(caller: Library, window: Window, *, newer: bool) -> VersionFix | None:
    """Return the move to the caller's releases just after, or just before, a window."""
    if newer:
        return VersionFix(caller, f">={window.after}", is_upgrade=True) if window.after else None
    return VersionFix(caller, f"<{window.since}", is_upgrade=False) if window.before else None


def fitting_range(library: Library, timeline: ReleaseAnswers, declared: SpecifierSet | None) -> str:
    """Return the range to move a library into: where the code works, and the caller allows."""
    if declared:
        allowed = [version for version in library.releases if admits(declared, version)]
        for window in (timeline.nearest, *timeline.windows):
            fitting = [version for version in allowed if contains(window, version)]
            if fitting:
                # A lower bound alone would change nothing that an installer picks.
                is_narrower = Version(fitting[-1]) < Version(window.last) or len(fitting) == 1
                is_own = is_narrower and len(allowed) < len(library.releases)
                return fixes.specifier_of(fitting, library.releases) if is_own else window.specifier
    return timeline.nearest.specifier


def move_to_accept(caller: Library, package: str, version: str) -> VersionFix | None:
    """Return the move to the caller's releases that declare a range with this version in it."""
    declared = caller.requirement_by_release(package)
    accepting = [
        release for release, wanted in declared.items() if wanted and admits(wanted, version)
    ]
    if not accepting:
        return None
    is_upgrade = not caller.stated or Version(accepting[-1]) > Version(caller.stated)
    return VersionFix(caller, fixes.specifier_of(accepting, caller.releases), is_upgrade)
