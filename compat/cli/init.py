"""`compat init`."""

from pathlib import Path


def init() -> None:
    """Write a starter compat.toml in the current folder."""
    from compat.cli.output import answer
    from compat.errors import InputError
    from compat.sweep.matrix import LOCAL_FILE, STARTER

    try:
        with Path(LOCAL_FILE).open("x", encoding="utf-8") as file:
            file.write(STARTER.read_text(encoding="utf-8"))
    except FileExistsError:
        raise InputError(f"{LOCAL_FILE}: already exists, and was left as it is") from None
    answer(f"Wrote {LOCAL_FILE}. `compat plan` shows what it covers; `compat run` runs it.")
