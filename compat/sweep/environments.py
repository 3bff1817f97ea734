"""Gives a session its environment: exactly one resolution of its pins, built once."""

import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from compat.errors import InputError
from compat.machine import interpreter
from compat.machine.interpreter import Interpreter
from compat.sweep import borrowing, cache
from compat.sweep.installer import Installer
from compat.sweep.plan import Recipe


@dataclass(frozen=True)
class Lock:
    python: Interpreter
    packages: dict[str, str]
    borrowed: dict[str, Distribution]

    @property
    def downloads(self) -> dict[str, str]:
        return {name: v for name, v in self.packages.items() if name not in self.borrowed}

    @property
    def key(self) -> str:
        python = [self.python.version, self.python.platform, self.python.base_prefix]
        origins = {name: str(found.locate_file("")) for name, found in self.borrowed.items()}
        text = json.dumps([python, self.packages, origins], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[: cache.KEY_LENGTH]


@contextmanager
def provide(
    recipe: Recipe,
    log: Callable[[str], None],
    before_build: Callable[[Lock], None] = lambda _: None,
) -> Iterator[Interpreter]:
    """The environment is this caller's alone, and safe from pruning, until the block ends."""
    installer = Installer(recipe.sources, log)
    lock = _resolve(recipe, installer)
    entry = cache.Entry(lock.key)
    with entry.held():
        environment = _intact(entry)
        if environment:
            log(f"reusing {entry.folder}")
        else:
            before_build(lock)
            environment = _build(entry, lock, recipe, installer)
        os.utime(entry.folder)
        yield environment


def _resolve(recipe: Recipe, installer: Installer) -> Lock:
    with tempfile.TemporaryDirectory(prefix="compat-") as name:
        folder = Path(name)
        python = installer.create(folder / "empty", recipe.python or sys.executable)
        requirements = {name: f"{name}=={version}" for name, version in recipe.pins.items()}
        on_offer = {}
        if recipe.borrowed and recipe.python:
            host = interpreter.inspect(recipe.python)
            on_offer = borrowing.with_dependencies(recipe.borrowed, host)
        for name, found in on_offer.items():
            wheel = borrowing.write_stand_in(name, found, folder)
            if name in recipe.borrowed:
                requirements[name] = f"{name} @ {wheel.as_uri()}"
        lock_file = folder / "lock.txt"
        lock_file.write_text("".join(f"{n}=={d.version}\n" for n, d in on_offer.items()))
        packages = installer.resolve(
            [*requirements.values(), *recipe.unpinned],
            python,
            lock_file,
            extra_links=folder if on_offer else None,
        )
        packages.update({name: recipe.pins[name] for name in recipe.borrowed})
        borrowed = {n: d for n, d in on_offer.items() if packages.get(n) == d.version}
        return Lock(interpreter.inspect(python), packages, borrowed)


def _intact(entry: cache.Entry) -> Interpreter | None:
    """The cached environment, if it was finished and nothing was added or removed since."""
    try:
        environment = interpreter.inspect(entry.folder, isolated=True)
    except InputError:
        return None
    return environment if entry.sealed("packages") == environment.versions() else None


def _build(entry: cache.Entry, lock: Lock, recipe: Recipe, installer: Installer) -> Interpreter:
    entry.remove()
    python = installer.create(entry.folder, recipe.python or sys.executable)
    installer.install(lock.downloads, python)
    environment = interpreter.inspect(python, isolated=True)
    for distribution in lock.borrowed.values():
        borrowing.link(distribution, Path(environment.site_packages))
    entry.seal(recipe.pins, environment.versions())
    return environment
