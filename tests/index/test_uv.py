"""What real uv prints is read into typed errors and settings."""

import re
import sys

import pytest

from compat.errors import UnavailableError
from compat.index.sources import Sources
from compat.index.uv import CompileRequest
from compat.index.uv.errors import NoSolutionError, NotOnIndexError, UnresolvableError
from compat.index.uv.settings import UvSettings


def failure(*requirements):
    with pytest.raises((NoSolutionError, UnavailableError)) as caught:
        Sources().uv.compile(CompileRequest(requirements))
    return caught.value


def test_a_conflict_names_its_packages(index):
    index.add("app", "1.0", requires=["lib<2"])
    index.add("lib", "1.0")
    index.add("lib", "2.0")
    error = failure("app==1.0", "lib==2.0")
    assert (type(error), error.packages) == (UnresolvableError, {"app", "lib"})


@pytest.mark.parametrize("requirement", ["lib==9", "absent"])
def test_what_the_index_lacks_is_no_conflict(index, requirement):
    index.add("lib", "1.0")
    assert type(failure(requirement)) is NotOnIndexError


@pytest.mark.parametrize("status", [401, 403, 503])
def test_an_index_that_fails_says_nothing_of_its_releases(index, status):
    index.failure = status
    assert type(failure("lib")) is UnavailableError


@pytest.mark.parametrize("is_set", [True, False])
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere they are the default")
def test_the_systems_certificates_are_trusted_when_uv_trusts_them(index, monkeypatch, is_set):
    monkeypatch.setenv("UV_SYSTEM_CERTS", str(is_set).lower())
    assert Sources().settings.uses_system_certificates is is_set


@pytest.mark.parametrize(
    ("key", "ask"),
    [
        ("connectivity", lambda settings: settings.is_offline),
        ("index_strategy", lambda settings: settings.stops_at_first_index),
        ("exclude_newer", lambda settings: settings.cutoff("lib", settings.of_index(""))),
        ("no_binary", lambda settings: settings.forbids("lib", "wheel")),
    ],
)
def test_a_setting_that_uv_renames_is_an_error_and_not_unset(index, key, ask):
    settings = Sources().settings
    ask(settings)
    with pytest.raises(UnavailableError, match=key):
        ask(UvSettings(re.sub(rf"\b{key}:", "renamed:", settings.tree)))
