"""Gives a session its environment: exactly one resolution of its pins, built once."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compat.environments import borrowing, cache
from compat.environments.contents import Contents
from compat.environments.installer import Installer, UnresolvableError
from compat.environments.recipe import FLASH_ATTN, Recipe
from compat.errors import InputError, UnavailableError
from compat.machine import interpreter
from compat.machine.interpreter import Interpreter


class DamagedBytecodeError(UnavailableError):
    """Raised inside `provide`, it discards the environment and all shared bytecode."""


@dataclass(frozen=True)
class Lock:
    python: Interpreter
    packages: dict[str, str]
    borrowed: dict[str, Distribution]
    pins: dict[str, str]

    @property
    def direct(self) -> dict[str, str]:
        """The project under test, and anything else that comes from a path or an address."""
        return {name: where for name, where in self.packages.items() if where.startswith("@")}

    @property
    def downloads(self) -> dict[str, str]:
        others = {*self.borrowed, *self.direct}
        return {name: version for name, version in self.packages.items() if name not in others}

    @property
    def key(self) -> str:
        python = [self.python.version, self.python.platform, self.python.base_prefix]
        origins = {name: str(found.locate_file("")) for name, found in self.borrowed.items()}
        text = json.dumps(
            [python, self.packages, origins, self.pins.get(FLASH_ATTN)], sort_keys=True
        )
        return hashlib.sha256(text.encode()).hexdigest()[: cache.KEY_LENGTH]


@contextmanager
def provide(
    recipe: Recipe,
    log: Callable[[str], None],
    before_build: Callable[[Lock], None] = lambda _: None,
) -> Iterator[Interpreter]:
    """The environment is this caller's alone, and safe from pruning, until the block ends."""
    installer = Installer(recipe.sources, log)
    lock = resolve(recipe, installer)
    entry = cache.Entry(lock.key)
    with entry.held():
        environment = _intact(entry, lock)
        contents = Contents(environment, lock.downloads) if environment else None
        if environment and contents and {*contents.damaged()} <= {*(entry.sealed("flawed") or ())}:
            log(f"reusing {entry.folder}")
        else:
            before_build(lock)
            environment, contents = _build(entry, lock, recipe, installer)
        if lock.direct:
            installer.reinstall(lock.direct, environment.executable)
            environment = interpreter.inspect(environment.executable, isolated=True)
        os.utime(entry.folder)
        try:
            yield environment
        except DamagedBytecodeError:
            entry.remove()
            shutil.rmtree(cache.bytecode_store(), ignore_errors=True)
            raise
        contents.share_bytecode()


def resolve(recipe: Recipe, installer: Installer) -> Lock:
    with tempfile.TemporaryDirectory(prefix="compat-") as name:
        folder = Path(name)
        python = installer.create(folder / "empty", recipe.python or sys.executable)
        requirements = {name: f"{name}=={version}" for name, version in recipe.pins.items()}
        requirements.update({name: f"{name} @ {at}" for name, at in recipe.addresses.items()})
        if recipe.keeps_flash_beside:
            requirements[FLASH_ATTN] = "einops"  # all that it needs, torch aside
        on_offer = {}
        if recipe.borrowed and recipe.python:
            host = interpreter.inspect(recipe.python)
            on_offer = borrowing.with_dependencies(recipe.borrowed, host)
        for name, found in on_offer.items():
            wheel = borrowing.write_stand_in(name, found, folder)
            if name in recipe.borrowed:
                requirements[name] = f"{name} @ {wheel.as_uri()}"
        lock_file = folder / "lock.txt"

        def attempt(extra: Sequence[str] = (), overrides: Sequence[str] = ()) -> dict[str, str]:
            preferred = recipe.preferred | {name: d.version for name, d in on_offer.items()}
            lock_file.write_text("".join(f"{name}=={v}\n" for name, v in preferred.items()))
            wanted = [*requirements.values(), *recipe.unpinned, *extra]
            links = folder if on_offer else None
            return installer.resolve(wanted, python, lock_file, links, overrides)

        packages = attempt()
        if recipe.project:
            # The axes fit each other, as just shown. Now they override the project's own bounds.
            axes = [line for name, line in requirements.items() if line.startswith(name)]
            axes += [f"{FLASH_ATTN}; sys_platform == 'none'"] * recipe.keeps_flash_beside
            try:
                packages = attempt(recipe.project, axes)
            except UnresolvableError:
                packages = attempt(recipe.project, [*axes, *_bounds_named_in(recipe)])
        packages.update({name: recipe.pins[name] for name in recipe.borrowed})
        borrowed = {n: d for n, d in on_offer.items() if packages.get(n) == d.version}
        return Lock(interpreter.inspect(python), packages, borrowed, recipe.pins)


def _bounds_named_in(recipe: Recipe) -> list[str]:
    """Such as `setuptools<70` for an old project, which torch's own bound would rule out."""
    named = (Requirement(line) for line in recipe.project if "://" not in line)
    return [str(r) for r in named if r.specifier and canonicalize_name(r.name) not in recipe.pins]


def _intact(entry: cache.Entry, lock: Lock) -> Interpreter | None:
    """The cached environment, if it was finished and nothing was added or removed since."""
    try:
        environment = interpreter.inspect(entry.folder, isolated=True)
    except InputError:
        return None
    found = {name: v for name, v in environment.versions().items() if name not in lock.direct}
    return environment if entry.sealed("packages") == found else None


def _build(
    entry: cache.Entry, lock: Lock, recipe: Recipe, installer: Installer
) -> tuple[Interpreter, Contents]:
    entry.remove()
    python = installer.create(entry.folder, recipe.python or sys.executable)
    installer.install(lock.downloads, python)
    environment = interpreter.inspect(python, isolated=True)
    contents = Contents(environment, lock.downloads)
    if damaged := contents.damaged():
        # Its files are hard links, so the damage is in the wheel cache too.
        installer.install(lock.downloads, python, afresh=damaged)
        environment = interpreter.inspect(python, isolated=True)
        contents = Contents(environment, lock.downloads)
    contents.borrow_bytecode()
    for distribution in lock.borrowed.values():
        borrowing.link(distribution, Path(environment.site_packages))
    environment = replace(environment)  # which reads its packages again
    # What is still not as its wheel's RECORD says was published that way.
    flawed = {name: lock.downloads[name] for name in contents.damaged()} if damaged else {}
    entry.seal(recipe.pins, environment.versions(), flawed)
    return environment, contents
