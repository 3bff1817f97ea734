"""The `compat defects` command, which looks a model and a release up in the published history."""

from typing import Annotated

import typer

from compat.cli import options
from compat.errors import InputError

_EVERY_RELEASE = "all"


def defects(
    model: Annotated[
        str | None, typer.Argument(help="A model type, a Hub id or a folder. Default: all.")
    ] = None,
    release: Annotated[
        str | None,
        typer.Option(metavar="V", help='Of transformers, or "all". Default: the installed one.'),
    ] = None,
    before: Annotated[
        str | None, typer.Option("--from", metavar="V", help="Default with --to: the installed.")
    ] = None,
    after: Annotated[
        str | None, typer.Option("--to", metavar="V", help="Default with --from: the latest.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Tell what is known to be wrong in a release of transformers, or after an upgrade."""
    from compat.cli.output import answer_json, answer_outline
    from compat.defects import ledger, questions
    from compat.report.formats import defects_json
    from compat.report.text import defects

    releases = _releases_asked(release, before, after, has_model=model is not None)
    question = questions.ask(ledger.published(), model, releases)
    if as_json:
        answer_json(defects_json.of_question(question))
    else:
        answer_outline(defects.of_question(question), whole=True)
    raise typer.Exit(question.verdict.exit_code)


def _releases_asked(
    release: str | None, before: str | None, after: str | None, *, has_model: bool
) -> list[str]:
    """Return the two ends of a move, one release, or none for all of them."""
    from compat.defects.questions import LATEST

    if before is not None or after is not None:
        if release is not None:
            raise InputError("give either --release, or --from and --to")
        start = before if before is not None else _installed_release()
        if start is None:
            raise InputError("transformers is not installed here, so --to needs --from")
        return [start, after if after is not None else LATEST]
    if release is not None:
        return [] if release.strip().lower() == _EVERY_RELEASE else [release]
    if installed := _installed_release():
        return [installed]
    if not has_model:
        raise InputError("transformers is not installed here; name a model, or give --release")
    return []


def _installed_release() -> str | None:
    """Return the transformers of the environment that the doctor would examine."""
    from compat.machine import interpreter

    return interpreter.inspect(interpreter.users_python()).versions().get("transformers")
