"""Bisects a package's releases, with a command of the user's as the test.

Each release gets an environment of its own, which is first on the command's PATH. The exit code
means what it does to `git bisect run`: 0 is good, 125 cannot be tested, and any other is bad.
"""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compat.bisect.bisection import Bisection
from compat.environments import building
from compat.environments.spec import FLASH_ATTN, STACK, Copies, EnvironmentSpec
from compat.errors import InputError
from compat.files import write_whole
from compat.machine.interpreter import Interpreter
from compat.matrix.loading import Matrix
from compat.results.privacy import for_log
from compat.sweep import plan
from compat.trials.search import Boundary, Judge, Step, TrialResult, first_bad, trial

_CANNOT_BE_TESTED = 125
_COMMAND_NOT_FOUND = 127  # what a shell would exit with
_MOST_CHARACTERS_QUOTED = 300


def bisect_command(
    bisection: Bisection, matrix: Matrix, command: Sequence[str], logs: Path
) -> Boundary:
    """Find the first release under which the command fails. Each run's output goes to `logs`."""
    package = bisection.package
    # flash-attn is kept beside an environment, where only compat's own harness looks for it.
    if package == FLASH_ATTN:
        raise InputError(f"{FLASH_ATTN} can be bisected for a cell, but not for a command")
    matrix = bisection.one_environment(_without_needless_axes(matrix, package))

    def judge(version: str) -> Step:
        spec = _spec(matrix.pinned({package: version}), package)
        with building.provide(spec, lambda message: None) as environment:
            finished = _execute(command, environment)
        write_whole(logs / f"{package}-{version}.log", finished.stdout)
        return _step_for(version, finished)

    good_end = _verify_end(bisection, judge, bisection.good, TrialResult.GOOD)
    bad_end = _verify_end(bisection, judge, bisection.bad, TrialResult.BAD)
    return first_bad(package, bisection.versions, judge, bisection.say, [good_end, bad_end])


def _verify_end(bisection: Bisection, judge: Judge, version: str, expected: TrialResult) -> Step:
    """Test one end of the search, and raise unless it is what the user said that it is."""
    step = trial(bisection.package, version, judge, bisection.say)
    if step.mark is TrialResult.SKIPPED:
        raise bisection.untestable(version, step.detail)
    if step.mark is not expected:
        outcome = f"fails there, with {step.detail}" if step.detail else "succeeds there"
        raise InputError(f"--{expected.value} {version}: the command {outcome}")
    return step


def _without_needless_axes(matrix: Matrix, package: str) -> Matrix:
    """Return the matrix with only the packages that the command may need.

    `STACK` is torch, transformers and accelerate. A matrix that ships with compat lends them only
    to a bisection of one of them: a search through some small library should not install torch.
    """
    axes = dict(matrix.settings.packages)
    axes.pop(FLASH_ATTN, None)
    if matrix.is_shipped and package not in STACK:
        # What the user named on the command line still counts.
        axes = {name: entries for name, entries in axes.items() if name in matrix.overridden}
    settings = matrix.settings.model_copy(update={"packages": axes, "attention": ()})
    return replace(matrix, settings=settings)


def _spec(matrix: Matrix, package: str) -> EnvironmentSpec:
    """Return what to install for a matrix that has one environment."""
    spec = plan.spec_for(matrix, plan.combinations_of(matrix)[0], ())
    spec = replace(spec, copies=Copies.SMALL)  # the command may write to a library
    # A spec adds torch and transformers even where no axis names them, for the checks' sake.
    return spec if package in STACK else replace(spec, unpinned=())


def _execute(command: Sequence[str], environment: Interpreter) -> subprocess.CompletedProcess[str]:
    """Run the command as if the environment had been activated."""
    path = os.pathsep.join([str(environment.executable.parent), *os.get_exec_path()])
    # Windows would look the program up on compat's own PATH, and so run the wrong Python.
    program = shutil.which(command[0], path=path) or command[0]
    try:
        process = subprocess.run(
            [program, *command[1:]],
            env={**os.environ, "PATH": path, "VIRTUAL_ENV": environment.prefix},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        return subprocess.CompletedProcess(
            command, _COMMAND_NOT_FOUND, f"{command[0]}: {error.strerror}"
        )
    return subprocess.CompletedProcess(command, process.returncode, for_log(process.stdout))


def _step_for(version: str, finished: subprocess.CompletedProcess[str]) -> Step:
    """Mark a release by the command's exit code. A failure quotes the last line of output."""
    if finished.returncode == 0:
        return Step(version, TrialResult.GOOD)
    detail = f"exit code {finished.returncode}"
    last_line = finished.stdout.strip().rpartition("\n")[2]
    if last_line:
        detail += f": {last_line[:_MOST_CHARACTERS_QUOTED]}"
    mark = TrialResult.SKIPPED if finished.returncode == _CANNOT_BE_TESTED else TrialResult.BAD
    return Step(version, mark, detail)
