"""The hook that a project's conftest.py may implement."""

from typing import Any

import pytest


@pytest.hookspec(firstresult=True)
def pytest_compat_wrap_model(model: Any, family: str, attention: str, dtype: str) -> Any:
    """Return the model as the project uses it: wrapped, or patched. None keeps `model` itself."""
