"""Keeps the secrets that a project sets for itself out of what pytest prints.

`compat run` filters the logs that it keeps, but knows only the variables that it started with. A
conftest.py that loads a `.env` file adds others, which only this process can see. So `project.py`
puts a `FilteredOutput` in the place of stdout while it runs the project's tests.
"""

from __future__ import annotations

import os
from typing import Any, TextIO

import pytest

from compat_harness.privacy import Filter


class FilteredOutput:
    """A stand-in for stdout, and the pytest plugin that keeps its filter up to date."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        # pytest prints failures at the very end, when a fixture's variables are gone again.
        self._seen_variables = dict(os.environ)
        self._filter = Filter()

    def write(self, text: str) -> int:
        """Write the text without its secrets."""
        self._stream.write(self._filter.without_secrets(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        """Take in the variables that the project set as it was imported."""
        self._read_variables()

    @pytest.hookimpl(tryfirst=True)
    def pytest_exception_interact(self) -> None:
        """Take in the variables that are set at the moment of a failure."""
        self._read_variables()

    def _read_variables(self) -> None:
        self._seen_variables.update(os.environ)
        self._filter = Filter(environment=self._seen_variables)
