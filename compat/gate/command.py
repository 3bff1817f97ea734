"""The first bad release of one package, for any command."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compat.environments import building
from compat.environments.recipe import FLASH_ATTN, STACK
from compat.errors import CompatError, InputError
from compat.files import write_whole
from compat.gate.bisect import Bisection
from compat.gate.search import Boundary, Mark, Step
from compat.machine.interpreter import Interpreter
from compat.matrix.loading import Matrix
from compat.results.privacy import without_secrets
from compat.sweep import plan

_CANNOT_BE_TESTED = 125  # as in `git bisect run`


def bisect(bisection: Bisection, command: Sequence[str], logs: Path) -> Boundary:
    package = bisection.package
    if package == FLASH_ATTN:
        raise InputError(f"{FLASH_ATTN} can be bisected for a cell, but not for a command")
    matrix = bisection.one_environment(_needed(bisection.matrix, package))

    def judge(version: str) -> Step:
        pinned = matrix.pinned({package: version})
        try:
            recipe = plan.recipe_for(pinned, plan.combinations_of(pinned)[0], ())
            recipe = recipe if package in STACK else replace(recipe, unpinned=())
            with building.provide(recipe, lambda message: None) as environment:
                code, output = _execute(command, environment)
        except CompatError as error:
            return Step(version, Mark.SKIPPED, str(error))
        write_whole(logs / f"{package}-{version}.log", output)
        if code == 0:
            return Step(version, Mark.GOOD)
        last_line = output.strip().rpartition("\n")[2][:300]
        mark = Mark.SKIPPED if code == _CANNOT_BE_TESTED else Mark.BAD
        return Step(version, mark, f"exit code {code}" + f": {last_line}" * bool(last_line))

    ends = []
    for version, wanted in ((bisection.versions[0], Mark.GOOD), (bisection.versions[-1], Mark.BAD)):
        ends.append(step := judge(version))
        bisection.report(step)
        if step.mark is Mark.SKIPPED:
            raise bisection.untestable(version, step.detail)
        if step.mark is not wanted:
            outcome = f"fails there, with {step.detail}" if step.detail else "succeeds there"
            raise InputError(f"--{wanted.value} {version}: the command {outcome}")
    return bisection.between(ends, judge)


def _needed(matrix: Matrix, package: str) -> Matrix:
    """A shipped matrix lends its torch and transformers only to a bisection of one of them."""
    unrelated = matrix.is_shipped and package not in STACK
    axes = {
        name: entries
        for name, entries in matrix.settings.packages.items()
        if name != FLASH_ATTN and (name in matrix.overridden or not unrelated)
    }
    settings = matrix.settings.model_copy(update={"packages": axes, "attention": ()})
    return replace(matrix, settings=settings)


def _execute(command: Sequence[str], environment: Interpreter) -> tuple[int, str]:
    path = os.pathsep.join([str(environment.executable.parent), *os.get_exec_path()])
    try:
        ended = subprocess.run(
            command,
            env={**os.environ, "PATH": path, "VIRTUAL_ENV": environment.prefix},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        return 127, f"{command[0]}: {error.strerror}"
    return ended.returncode, without_secrets(ended.stdout)
