"""Declares the pytest hook that a project's conftest.py may implement.

Through it, compat's checks and the `compat_model` fixture get each model with the project's own
wrappers or patches applied, and so test those too.
"""

from typing import Any

import pytest


@pytest.hookspec(firstresult=True)
def pytest_compat_wrap_model(model: Any, family: str, attention: str, dtype: str) -> Any:
    """Return the model as the project uses it: wrapped, or patched. None keeps `model` itself."""
