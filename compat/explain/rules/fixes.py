"""Makes the fixes that move one package, and words the runs of releases that they move into."""

from collections.abc import Sequence

from compat.advice.fix import NO_BUILD_ISOLATION, UPGRADE, Fix
from compat.facts import ranges, table
from compat.facts.ranges import Window
from compat_harness.versions import minor


def move_into(distribution: str, specifier: str, words: str = "") -> Fix:
    """Return the fix that installs a distribution within a range, such as "<4.46"."""
    # Its setup.py imports torch, which an isolated build does not have.
    is_built_here = distribution in table("libraries")["built_against_torch"]
    arguments = (NO_BUILD_ISOLATION,) if is_built_here else ()
    return Fix(requirements=(distribution + specifier,), arguments=arguments, words=words)


def upgrade(distribution: str, words: str = "") -> Fix:
    """Return the fix that installs a distribution's newest release."""
    return Fix(requirements=(distribution,), arguments=(UPGRADE,), words=words)


def contradiction(distribution: str, stated: str | None) -> str:
    """Return the sentences for a stated version that cannot have failed in this way."""
    return (
        f"The report states {distribution} {stated}, which contradicts the traceback: that release "
        "does not fail this way. A different install ran, from another environment, or from a "
        "notebook that was not restarted."
    )


def end_of(window: Window) -> str:
    """Return the first release after a window: a minor, or a patch release if it ends in one."""
    after = window.after or ""
    return after if minor(after) == minor(window.last) else minor(after)


def in_words(window: Window) -> str:
    """Describe a window, as in "up to 4.45.2", "from 4.46" or "from 4.46 to 4.52.1"."""
    if window.before is None or window.after is None:
        return window.in_words
    if window.first == window.last:
        return f"in {window.first}"
    return f"from {window.since} to {window.last}"


def specifier_of(chosen: Sequence[str], releases: Sequence[str]) -> str:
    """Return the range of the last run of the chosen releases."""
    window = ranges.windows(set(chosen), releases)[-1]
    return f"=={window.first}" if window.first == window.last else window.specifier
