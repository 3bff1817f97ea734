"""The pytest plugin's entry point.

pytest loads this in every run where compat is installed. So until `--compat` or one of the
fixtures asks for more, it only declares options, a marker and a hook, and imports no torch.
"""

from __future__ import annotations

from typing import Any

import pytest

from compat_harness import checks
from compat_harness.cells import ATTENTION_PATHS, DTYPES, Case
from compat_harness.plugin import hooks

_NARROWING_OPTIONS = ("compat_family", "compat_attention", "compat_dtype", "compat_check")


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    """Declare the hook that a project may implement."""
    pluginmanager.add_hookspecs(hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    """Declare `--compat`, and the options that choose what it runs."""
    group = parser.getgroup("compat", "torch and transformers compatibility checks")
    group.addoption("--compat", action="store_true", help="Add compat's checks to this run.")
    group.addoption(
        "--compat-family",
        action="append",
        metavar="FAMILY",
        help="A shipped family, model type, glob or folder. Repeatable. Default: twelve decoders.",
    )
    for name, choices, default in (
        ("attention", ATTENTION_PATHS, "eager and sdpa"),
        ("dtype", DTYPES, "float32, and float16 for flash paths"),
        ("check", (*checks.check_names(), checks.ALL), "the first nine"),
    ):
        group.addoption(
            f"--compat-{name}",
            action="append",
            type=str.lower,
            choices=choices,
            help=f"Repeatable. Default: {default}.",
        )


def pytest_configure(config: pytest.Config) -> None:
    """Declare the marker and, under `--compat`, add the built-in checks to the run."""
    marker = "compat(family, attention, dtype): narrow compat_model to these names, lists or globs"
    config.addinivalue_line("markers", marker)
    if config.getoption("compat"):
        from compat_harness.plugin import items

        config.pluginmanager.register(items.checks_from_options(config), "compat-checks")


def pytest_collection_finish(session: pytest.Session) -> None:
    """Refuse `--compat-*` options that nothing would use, since the run would look like a pass."""
    config = session.config
    has_options = any(config.getoption(name) for name in _NARROWING_OPTIONS)
    has_fixture = any("compat_case" in getattr(item, "fixturenames", ()) for item in session.items)
    if has_options and not (has_fixture or config.getoption("compat")):
        raise pytest.UsageError("the --compat-* options need --compat, or a compat_model test")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Run a test that takes our fixtures once for each family, attention path and dtype."""
    if "compat_case" in metafunc.fixturenames:
        from compat_harness.plugin import models

        cases = models.models_of(metafunc.config).cases_for(metafunc.definition)
        names = [models.id_of(case) for case in cases]
        metafunc.parametrize("compat_case", cases, ids=names, indirect=True)


@pytest.fixture
def compat_case(request: pytest.FixtureRequest) -> Case:
    """The `family`, `attention` and `dtype` of this test's `compat_model`."""
    case: Case = request.param
    return case


@pytest.fixture
def compat_model(compat_case: Case, pytestconfig: pytest.Config) -> Any:
    """A fresh model, for each family and attention path, through `pytest_compat_wrap_model`."""
    from compat_harness.plugin import models

    return models.models_of(pytestconfig).load(compat_case, models.wrap_of(pytestconfig))
