"""`index.html`: one file, with no script and nothing to fetch."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from compat.report.digest import EMULATED, LEGEND, Digest, state_of
from compat.report.outline import Outline

FILE_NAME = "index.html"


def render(digest: Digest, changes: Outline | None = None) -> str:
    templates = Environment(
        loader=PackageLoader("compat.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(FILE_NAME).render(
        digest=digest,
        changes=changes,
        grid=digest.grid,
        legend=LEGEND,
        emulated=EMULATED,
        state_of=state_of,
    )
