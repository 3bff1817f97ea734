"""Works out the command that runs one environment of a matrix again, on any later day.

An entry such as "latest" may select another release tomorrow, so the command names the version. It
is published with the results, so it holds no secret and no home folder.
"""

from collections.abc import Mapping, Sequence

from compat.files import publishable
from compat.matrix.axes import Combination
from compat.matrix.loading import Matrix
from compat.matrix.values import CONTEMPORARY
from compat.results.privacy import for_log
from compat_harness.versions import is_version


def rerun_arguments(
    matrix: Matrix, axes: Mapping[str, Sequence[str]], combination: Combination, python: str | None
) -> tuple[str, ...]:
    """Return the arguments of `compat run` that select this combination, and no other.

    `python` is the existing environment that `--python` named, if any.
    """
    arguments = [publishable(matrix.name)]
    if "timeout" in matrix.overridden:
        arguments += ["--timeout", f"{matrix.settings.timeout:g}"]
    if python:
        return (*arguments, "--python", publishable(python))

    for name, version in combination.pins.items():
        # A git ref's version has a tag, as in "5.0.0.dev0+g1a2b3c4".
        is_git_ref = name in matrix.addresses and "+" in version
        if is_git_ref:
            arguments += ["--with", f"{name} @ {for_log(matrix.addresses[name])}"]
        elif name in matrix.overridden or not _selects_one_fixed_release(axes[name]):
            entry = "installed" if name in combination.borrowed else version
            arguments += ["--with", f"{name}=={entry}"]
    return tuple(arguments)


def _selects_one_fixed_release(axis: Sequence[str]) -> bool:
    """Say whether the matrix alone will choose the same release tomorrow."""
    # "contemporary" is the newest release on the day that this transformers came out.
    return len(axis) == 1 and (axis[0] == CONTEMPORARY or is_version(axis[0]))
