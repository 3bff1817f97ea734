"""Renders a sweep's results, or the gate's comparison, as JUnit XML with a test case per cell.

A CI system reads only the XML, so whenever compat's exit code is not 0, the file holds at least one
failure or error.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum
from xml.etree import ElementTree

from compat.errors import ExitCode
from compat.gate.changes import Change, ChangeKind
from compat.gate.compare import Comparison, GateResult
from compat.report.text import changes, outputs
from compat.report.text.wording import printable
from compat.results.model import Cell, Results
from compat_harness.cells import Status
from compat_harness.checks import is_built_in

FILE_NAME = "junit.xml"
_NONCHARACTERS = re.compile("[\ufffe\uffff]")  # XML forbids these, as it does control characters


class _Element(Enum):
    """A test case's outcome. But for a pass, the value is its XML element."""

    PASSED = "passed"
    FAILURE = "failure"  # a problem was found
    ERROR = "error"  # compat could not tell
    SKIPPED = "skipped"


@dataclass(frozen=True)
class _TestCase:
    """The content of one `<testcase>` element."""

    classname: str
    name: str
    outcome: _Element
    message: str
    text: str = ""


def of_results(results: Results) -> str:
    """Return the XML for one sweep. A failure with a known cause is shown as skipped."""
    tests = [
        _test_for(cell, _outcome_of(cell), cell.known or cell.detail) for cell in results.cells
    ]
    tests += _missing_shards(results)
    if results.exit_code is not ExitCode.FINE and not _has_failure_or_error(tests):
        tests.append(_TestCase("compat", "sweep", _Element.ERROR, "nothing ran"))
    return _document("compat", tests)


def of_gate(comparison: Comparison | None) -> str:
    """Return the XML for the gate. `comparison` is None for a bump that had nothing to try."""
    if comparison is None:
        return _document("compat gate", [])
    tests = [_test_for(cell, _outcome_of(cell), cell.detail) for cell in comparison.unchanged]
    # With no pairs, every cell would look new or lost, and none of that would be true.
    if comparison.verdict is not GateResult.NO_PAIRS:
        tests += map(_test_for_change, comparison.changes)
    tests += _missing_shards(comparison.candidate)
    if comparison.exit_code is not ExitCode.FINE and not _has_failure_or_error(tests):
        tests.append(_TestCase("compat", "gate", _Element.ERROR, changes.headline(comparison)))
    return _document("compat gate", tests)


def _test_for_change(change: Change) -> _TestCase:
    message = f"{changes.HEADINGS[change.kind]}: {change.cause}"
    test = _test_for(change.cell, _outcome_of_change(change), message)
    if change.kind is ChangeKind.CHANGED and change.blocks:
        entry = outputs.accepting_entry([change.cell])
        return replace(test, text=f"{outputs.FIX_OR_FAULT} This would accept it:\n{entry}")
    return test


def _outcome_of(cell: Cell) -> _Element:
    """Return JUnit's nearest word for a cell's status."""
    if cell.status is Status.PASS:
        return _Element.PASSED
    if cell.status is Status.NOT_RUN:
        return _Element.ERROR
    return _Element.FAILURE if cell.is_unexpected else _Element.SKIPPED


def _outcome_of_change(change: Change) -> _Element:
    """Return a failure only for what fails the gate. A cell that failed before too is skipped."""
    if change.blocks:
        return _Element.FAILURE
    if change.leaves_doubt:
        return _Element.ERROR
    if change.kind in (ChangeKind.CHANGED, ChangeKind.NOT_COMPARED):
        return _Element.SKIPPED  # a passing test would show no message
    return _Element.PASSED if change.cell.status is Status.PASS else _Element.SKIPPED


def _has_failure_or_error(tests: list[_TestCase]) -> bool:
    return any(test.outcome in (_Element.FAILURE, _Element.ERROR) for test in tests)


def _test_for(cell: Cell, outcome: _Element, message: str) -> _TestCase:
    """Return a cell's test case. CI systems group by class name, so that is the environment."""
    pins = [f"{package}=={version}" for package, version in cell.pins.items()]
    classname = " ".join([*pins, cell.device])
    name = cell.check  # a project's test has its parameters in its node id already
    if is_built_in(cell.check):
        name += f"[{cell.family}-{cell.attention}-{cell.dtype}]"
    return _TestCase(classname, name, outcome, message, cell.traceback or cell.detail)


def _missing_shards(results: Results) -> list[_TestCase]:
    """Return an error for each part of a split sweep whose results never came."""
    return [
        _TestCase("compat", f"shard {shard}", _Element.ERROR, "this shard is missing")
        for shard in results.missing_shards
    ]


def _document(suite_name: str, tests: list[_TestCase]) -> str:
    """Return the XML of one suite that holds these test cases."""
    counts = Counter(test.outcome for test in tests)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=suite_name,
        tests=str(len(tests)),
        failures=str(counts[_Element.FAILURE]),
        errors=str(counts[_Element.ERROR]),
        skipped=str(counts[_Element.SKIPPED]),
    )
    for test in tests:
        element = ElementTree.SubElement(
            suite, "testcase", classname=_legal(test.classname), name=_legal(test.name)
        )
        if test.outcome is not _Element.PASSED:
            child = ElementTree.SubElement(
                element, test.outcome.value, message=_legal(test.message)
            )
            child.text = _legal(test.text)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _legal(text: str) -> str:
    """Return the text without the characters that no XML file may hold."""
    return _NONCHARACTERS.sub("", printable(text))
