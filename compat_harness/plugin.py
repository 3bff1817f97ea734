"""The pytest entry point. It adds options, and does nothing more unless `--compat` is given."""

from __future__ import annotations

import pytest

from compat_harness.cells import ATTENTION_PATHS, CHECKS, DTYPES


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("compat", "torch and transformers compatibility checks")
    group.addoption("--compat", action="store_true", help="Add compat's checks to this run.")
    group.addoption(
        "--compat-family",
        action="append",
        metavar="FAMILY",
        help="A shipped family or a model folder. Repeatable. Default: every shipped family.",
    )
    for name, choices, default in (
        ("attention", ATTENTION_PATHS, "all"),
        ("dtype", DTYPES, "float32"),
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
    if config.getoption("compat"):
        from compat_harness.items import BuiltInChecks

        config.pluginmanager.register(BuiltInChecks(config), "compat-checks")
    elif any(
        config.getoption(f"compat_{key}") for key in ("family", "attention", "dtype", "check")
    ):
        raise pytest.UsageError("the --compat-* options do nothing without --compat")
