"""Holds `compat scan` against real imports: python benchmarks/scan_accuracy.py [RELEASE...]

Each sampled release is installed. There, `scan_oracle.py` tries every finding, and every import of
transformers that the projects make outside a `try` or an `if`, which this file lists on its own.
"""

import ast
import io
import json
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compat.environments import building
from compat.environments.spec import EnvironmentSpec
from compat.index.listing import Index
from compat.index.sources import Sources

PROJECTS = {"colossalai": "0.3.7", "trl": "0.8.6", "peft": "0.10.0"}
RELEASES = ["4.31.0", "4.36.2", "4.44.2", "4.48.3", "4.57.6", "5.0.0", "5.13.1", "5.27.1"]
Row = dict[str, Any]


def plain_imports(node: ast.AST, file: str) -> Iterator[Row]:
    """Yield the imports of transformers that lie outside every `try` and `if`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield from import_rows(child, file)
        elif not isinstance(child, ast.Try | ast.If):
            yield from plain_imports(child, file)


def import_rows(node: ast.Import | ast.ImportFrom, file: str) -> Iterator[Row]:
    """Yield one row for each name that a statement imports from transformers."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            symbol, code = alias.name, f"import {alias.name}"
        elif node.level:  # a relative import
            continue
        else:
            symbol, code = f"{node.module}.{alias.name}", f"from {node.module} import {alias.name}"
        if symbol.split(".")[0] == "transformers":
            yield {"file": file, "line": alias.lineno, "symbol": symbol, "code": code}


def download_projects(folder: Path) -> None:
    """Unpack the source of each project into a folder."""
    index = Index(Sources())
    for name, version in PROJECTS.items():
        with tarfile.open(fileobj=io.BytesIO(index.source_of(name, version))) as archive:
            archive.extractall(folder, filter="data")


def scan_findings(folder: Path) -> list[Row]:
    """Return what `compat scan` reports."""
    command = [sys.executable, "-m", "compat", "scan", str(folder), "--json"]
    return list(json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["findings"])


def all_imports(folder: Path) -> list[Row]:
    """Return the plain imports of every file."""
    return [
        row
        for path in sorted(folder.rglob("*.py"))
        for row in plain_imports(ast.parse(path.read_bytes()), path.relative_to(folder).as_posix())
    ]


def ask_oracle(release: str, rows: list[Row]) -> list[str]:
    """Return for each row "fails", "works", or "untestable" where another package is lacking."""
    spec = EnvironmentSpec({"torch": "2.13.0", "transformers": release}, unpinned=("accelerate",))
    with building.provide(spec, print) as environment:
        command = [str(environment.executable), str(Path(__file__).with_name("scan_oracle.py"))]
        answer = subprocess.run(command, input=json.dumps(rows), capture_output=True, text=True)
    return list(json.loads(answer.stdout.splitlines()[-1]))


def tally_release(release: str, findings: list[Row], imports: list[Row]) -> Counter[str]:
    """Count the true, false and missed findings in one release, and print the last two kinds."""
    claimed = [finding for finding in findings if release in finding["broken_in"]]
    answers = ask_oracle(release, [*claimed, *imports])
    tally: Counter[str] = Counter()
    for row, answer in zip(claimed, answers[: len(claimed)], strict=True):
        tally[f"{row['kind']} finding {answer}"] += 1
        tally[f"finding {answer}"] += 1
        if answer == "works":
            print(f"false finding in {release}: {row['symbol']} {row['file']}:{row['line']}")

    reported = {(finding["file"], finding["line"], finding["symbol"]) for finding in claimed}
    for row, answer in zip(imports, answers[len(claimed) :], strict=True):
        if answer != "fails":
            continue
        if (row["file"], row["line"], row["symbol"].removesuffix(".*")) in reported:
            tally["failure found"] += 1
        else:
            tally["failure missed"] += 1
            print(f"missed in {release}: {row['symbol']} {row['file']}:{row['line']}")
    return tally


def main() -> None:
    """Print every count, and then the precision and the recall."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        download_projects(folder)
        findings, imports = scan_findings(folder), all_imports(folder)
    tally: Counter[str] = Counter({"failure found": 0, "failure missed": 0})
    for release in sys.argv[1:] or RELEASES:
        tally.update(tally_release(release, findings, imports))
    print(json.dumps(dict(sorted(tally.items())), indent=2))
    true, false = tally["finding fails"], tally["finding works"]
    found, missed = tally["failure found"], tally["failure missed"]
    print(f"precision: {true} of {true + false}")
    print(f"recall: {found} of {found + missed}")


if __name__ == "__main__":
    main()
