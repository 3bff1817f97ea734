"""Gives a session its environment: the cached one if that is sound, and otherwise a new one.

An environment is *sealed* once it is complete, by a file that lists what it holds. One with no
seal, or one that no longer matches its seal, is built again.
"""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from compat.environments import borrowing, cache
from compat.environments.contents import Contents
from compat.environments.installer import Installer
from compat.environments.recipe import Recipe
from compat.environments.resolving import Lock, resolve
from compat.errors import InputError, UnavailableError
from compat.machine import interpreter
from compat.machine.interpreter import Interpreter


class DamagedBytecodeError(UnavailableError):
    """A cached `.pyc` file cannot be loaded.

    Raise it inside `provide` to discard the environment and all shared bytecode.
    """


@contextmanager
def provide(
    recipe: Recipe,
    log: Callable[[str], None],
    before_build: Callable[[Lock], None] = lambda _: None,
) -> Iterator[Interpreter]:
    """Yield the recipe's environment. Until the block ends, nobody else can use or prune it.

    `before_build` is called only if the environment has to be built, before any download.
    """
    installer = Installer(recipe.sources, log)
    lock = resolve(recipe, installer)
    entry = cache.Entry(lock.key)
    with entry.held():
        if cached := _find_reusable(entry, lock):
            log(f"reusing {entry.folder}")
            environment, contents = cached
        else:
            before_build(lock)
            environment, contents = _build(entry, lock, recipe, installer)

        if lock.direct:
            # The user's project can change while its address, and so the lock, stays the same.
            installer.reinstall(lock.direct, environment.executable)
            environment = interpreter.inspect(environment.executable, isolated=True)
        os.utime(entry.folder)  # `compat cache` shows this time as "last used"

        try:
            yield environment
        except DamagedBytecodeError:
            entry.remove()
            shutil.rmtree(cache.bytecode_store(), ignore_errors=True)
            raise
        contents.share_bytecode()


def _find_reusable(entry: cache.Entry, lock: Lock) -> tuple[Interpreter, Contents] | None:
    """Return the cached environment, if it was finished and has not been changed since."""
    try:
        environment = interpreter.inspect(entry.folder, isolated=True)
    except InputError:  # it was never built, or its Python is gone
        return None
    # Direct packages are installed after sealing, so the seal does not list them.
    installed = {
        name: version for name, version in environment.versions().items() if name not in lock.direct
    }
    if installed != entry.sealed("packages"):
        return None
    contents = Contents(environment, lock.downloads)
    published_flawed = entry.sealed("flawed") or {}
    if any(name not in published_flawed for name in contents.damaged()):
        return None
    return environment, contents


def _build(
    entry: cache.Entry, lock: Lock, recipe: Recipe, installer: Installer
) -> tuple[Interpreter, Contents]:
    """Create the lock's environment from nothing, and seal it."""
    entry.remove()
    python = installer.create(entry.folder, recipe.python or sys.executable)
    installer.install(lock.downloads, python)
    environment = interpreter.inspect(python, isolated=True)
    contents = Contents(environment, lock.downloads)

    flawed: dict[str, str] = {}
    if damaged := contents.damaged():
        # The files are hard links, so the damage is in uv's cache too. Download them again.
        installer.install(lock.downloads, python, afresh=damaged)
        environment = interpreter.inspect(python, isolated=True)
        contents = Contents(environment, lock.downloads)
        # A wheel that still differs from its own list of files was published that way.
        flawed = {name: lock.downloads[name] for name in contents.damaged()}

    contents.borrow_bytecode()
    for distribution in lock.borrowed.values():
        borrowing.link(distribution, Path(environment.site_packages))
    # An Interpreter remembers its packages. A copy reads them again, and sees the borrowed ones.
    environment = replace(environment)
    entry.seal(recipe.pins, environment.versions(), flawed)
    return environment, contents
