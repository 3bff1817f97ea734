"""JUnit XML, with one test case for each cell."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from compat.errors import ExitCode
from compat.gate.compare import Comparison
from compat.report.text import changes
from compat.report.text.wording import printable
from compat.results.model import Cell, Results
from compat_harness.cells import Status
from compat_harness.checks import is_built_in

FILE_NAME = "junit.xml"
_TAGS = {ExitCode.PROBLEM_FOUND: "failure", ExitCode.COULD_NOT_TELL: "error"}


@dataclass(frozen=True)
class _Test:
    group: str
    name: str
    tag: str | None = None
    message: str = ""
    text: str = ""


def of_results(results: Results) -> str:
    tests = [_test(cell, _tag(cell), cell.known or cell.detail) for cell in results.cells]
    tests += _missing(results)
    if results.exit_code and not any(each.tag in _TAGS.values() for each in tests):
        tests.append(_Test("compat", "sweep", "error", "nothing ran"))
    return _document("compat", tests)


def of_gate(comparison: Comparison | None) -> str:
    """Only what fails the gate is a failure: a cell that was red before is skipped."""
    if comparison is None:
        return _document("compat gate", [])
    tests = [_test(cell, _tag(cell), cell.detail) for cell in comparison.unchanged]
    for change in comparison.changes if comparison.paired else ():
        tag = _TAGS.get(change.exit_code) or (_tag(change.cell) and "skipped")
        tests.append(_test(change.cell, tag, f"{changes.HEADINGS[change.kind]}: {change.cause}"))
    tests += _missing(comparison.candidate)
    if comparison.exit_code and not any(each.tag in _TAGS.values() for each in tests):
        tests.append(_Test("compat", "gate", "error", changes.headline(comparison)))
    return _document("compat gate", tests)


def _tag(cell: Cell) -> str | None:
    if cell.status is Status.NOT_RUN:
        return "error"
    return "failure" if cell.is_unexpected else None if cell.status is Status.PASS else "skipped"


def _test(cell: Cell, tag: str | None, message: str) -> _Test:
    group = " ".join([*map("==".join, cell.pins.items()), cell.device])
    name = f"{cell.check}[{cell.family}-{cell.attention}-{cell.dtype}]"
    text = cell.traceback or cell.detail
    return _Test(group, name if is_built_in(cell.check) else cell.check, tag, message, text)


def _missing(results: Results) -> Iterator[_Test]:
    for shard in results.missing_shards:
        yield _Test("compat", f"shard {shard}", "error", "this shard is missing")


def _document(name: str, tests: Iterable[_Test]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    counts: Counter[str | None] = Counter()
    for test in tests:
        counts[test.tag] += 1
        case = ElementTree.SubElement(
            suite, "testcase", classname=_legal(test.group), name=_legal(test.name)
        )
        if test.tag:
            outcome = ElementTree.SubElement(case, test.tag, message=_legal(test.message))
            outcome.text = _legal(test.text)
    suite.set("tests", str(counts.total()))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(counts[tag]))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _legal(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "", printable(text))
