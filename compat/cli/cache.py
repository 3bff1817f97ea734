"""`compat cache`."""

from typing import Annotated

import typer


def cache(
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove release history, and environments not in use.")
    ] = False,
) -> None:
    """Show the disk that cached environments and releases use."""
    from rich.filesize import decimal

    from compat.cli.output import answer
    from compat.environments import cache as store
    from compat.files import cache_root
    from compat.history import library as history

    if prune:
        removed, busy = store.prune()
        history.prune()
        answer(f"Environments removed: {removed}. In use, and so kept: {busy}.")
        answer("Downloaded wheels stay in uv's own cache; `uv cache clean` removes those.")
        return
    entries = store.entries()
    total = store.usage(
        [
            store.wheel_store(),
            store.flash_store(),
            store.bytecode_store(),
            *(entry.folder for entry in entries),
        ]
    )
    releases = store.usage([history.store()]).own
    answer(f"{decimal(total.own + total.shared + releases)} in {cache_root()}", "bold")
    answer(f"Environments: {len(entries)}. Stored once, as hard links: {decimal(total.shared)}.")
    if releases:
        answer(f"Release history, for scan and explain: {decimal(releases)}.")
    if entries:
        answer(f"\n{'own size':>9}  {'last used':<10}  pins")
    for entry in entries:
        pins = entry.sealed("pins")
        label = "unfinished" if pins is None else ", ".join(map(" ".join, pins.items()))
        answer(
            f"{decimal(store.usage([entry.folder]).own):>9}  {entry.last_used:%Y-%m-%d}  {label}"
        )
