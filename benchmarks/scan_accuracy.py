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
from compat.environments.recipe import Recipe
from compat.releases.index import Index
from compat.releases.sources import Sources

PROJECTS = {"colossalai": "0.3.7", "trl": "0.8.6", "peft": "0.10.0"}
RELEASES = ["4.31.0", "4.36.2", "4.44.2", "4.48.3", "4.57.6", "5.0.0", "5.13.1", "5.27.1"]
Row = dict[str, Any]


def plain_imports(node: ast.AST, file: str) -> Iterator[Row]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            module = getattr(child, "module", None)
            for alias in child.names:
                symbol = f"{module}.{alias.name}" if module else alias.name
                if symbol.split(".")[0] == "transformers" and not getattr(child, "level", 0):
                    line = f"from {module} import {alias.name}" if module else f"import {symbol}"
                    yield {"file": file, "line": alias.lineno, "symbol": symbol, "code": line}
        elif not isinstance(child, ast.Try | ast.If):
            yield from plain_imports(child, file)


def gather(folder: Path) -> tuple[list[Row], list[Row]]:
    index = Index(Sources())
    for name, version in PROJECTS.items():
        with tarfile.open(fileobj=io.BytesIO(index.source_of(name, version))) as archive:
            archive.extractall(folder, filter="data")
    command = [sys.executable, "-m", "compat", "scan", str(folder), "--json"]
    findings = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["findings"]
    imports = [
        row
        for path in sorted(folder.rglob("*.py"))
        for row in plain_imports(ast.parse(path.read_bytes()), path.relative_to(folder).as_posix())
    ]
    return findings, imports


def tried(release: str, rows: list[Row]) -> list[str]:
    """For each row: `fails`, `works`, or `untestable` where another package is lacking."""
    recipe = Recipe({"torch": "2.13.0", "transformers": release}, unpinned=("accelerate",))
    with building.provide(recipe, print) as environment:
        command = [str(environment.executable), str(Path(__file__).with_name("scan_oracle.py"))]
        answer = subprocess.run(command, input=json.dumps(rows), capture_output=True, text=True)
    return list(json.loads(answer.stdout.splitlines()[-1]))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        findings, imports = gather(Path(folder))
    tally: Counter[str] = Counter()
    for release in sys.argv[1:] or RELEASES:
        claimed = [each for each in findings if release in each["broken_in"]]
        answers = tried(release, [*claimed, *imports])
        for row, answer in zip(claimed, answers, strict=False):
            tally[f"{row['kind']} finding {answer}"] += 1
            tally[f"finding {answer}"] += 1
            if answer == "works":
                print(f"false finding in {release}: {row['symbol']} {row['file']}:{row['line']}")
        places = {(each["file"], each["line"], each["symbol"]) for each in claimed}
        for row, answer in zip(imports, answers[len(claimed) :], strict=True):
            found = (row["file"], row["line"], row["symbol"].removesuffix(".*")) in places
            tally["failure found" if found else "failure missed"] += answer == "fails"
            if answer == "fails" and not found:
                print(f"missed in {release}: {row['symbol']} {row['file']}:{row['line']}")
    print(json.dumps(dict(sorted(tally.items())), indent=2))
    for name, good, bad in (
        ("precision", "finding fails", "finding works"),
        ("recall", "failure found", "failure missed"),
    ):
        print(f"{name}: {tally[good]} of {tally[good] + tally[bad]}")


if __name__ == "__main__":
    main()
