"""The pytest entry point. Until `--compat` or a fixture asks for more, it only declares names."""

from __future__ import annotations

from typing import Any

import pytest

from compat_harness.cells import ATTENTION_PATHS, CHECKS, DTYPES, Case
from compat_harness.plugin import hooks

_AXES = ("family", "attention", "dtype", "check")


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("compat", "torch and transformers compatibility checks")
    group.addoption("--compat", action="store_true", help="Add compat's checks to this run.")
    group.addoption(
        "--compat-family",
        action="append",
        metavar="FAMILY",
        help="A shipped family or a model folder. Repeatable. Default: twelve decoders.",
    )
    for name, choices, default in (
        ("attention", ATTENTION_PATHS, "eager and sdpa"),
        ("dtype", DTYPES, "float32, and float16 for flash paths"),
        ("check", CHECKS, "all"),
    ):
        group.addoption(
            f"--compat-{name}",
            action="append",
            type=str.lower,
            choices=choices,
            help=f"Repeatable. Default: {default}.",
        )


def pytest_configure(config: pytest.Config) -> None:
    marker = "compat(family, attention, dtype): narrow compat_model to these names, lists or globs"
    config.addinivalue_line("markers", marker)
    if config.getoption("compat"):
        from compat_harness.plugin import items

        config.pluginmanager.register(items.checks_from_options(config), "compat-checks")


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    narrowed = any(config.getoption(f"compat_{key}") for key in _AXES)
    has_fixture = any("compat_case" in getattr(item, "fixturenames", ()) for item in session.items)
    if narrowed and not (has_fixture or config.getoption("compat")):
        raise pytest.UsageError("the --compat-* options need --compat, or a compat_model test")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "compat_case" in metafunc.fixturenames:
        from compat_harness.plugin import items

        cases = items.models_of(metafunc.config).narrowed(metafunc.definition)
        names = [f"{case.family}-{case.attention}-{case.dtype}" for case in cases]
        metafunc.parametrize("compat_case", cases, ids=names, indirect=True)


@pytest.fixture
def compat_case(request: pytest.FixtureRequest) -> Case:
    """The `family`, `attention` and `dtype` of this test's `compat_model`."""
    case: Case = request.param
    return case


@pytest.fixture
def compat_model(compat_case: Case, pytestconfig: pytest.Config) -> Any:
    """A fresh model, for each family and attention path, through `pytest_compat_wrap_model`."""
    from compat_harness.plugin import items

    return items.models_of(pytestconfig).load(compat_case, items.wrap_of(pytestconfig))
