"""Where packages come from: the matrix's settings, else uv's, else pip's variables."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pypi_simple import PYPI_SIMPLE_ENDPOINT
from uv import find_uv_bin

from compat.errors import InputError

_SAME_MEANING = {"PIP_CERT": "SSL_CERT_FILE", "PIP_TRUSTED_HOST": "UV_INSECURE_HOST"}
_TRUE = {"1", "true", "yes", "on"}


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in _TRUE


@dataclass(frozen=True)
class Locations:
    """`indexes` is in uv's order: the default index comes last."""

    indexes: tuple[str, ...]
    find_links: tuple[str, ...]


@dataclass(frozen=True)
class Sources:
    index: str | None = None
    find_links: tuple[str, ...] = ()
    torch_backend: str | None = None

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment for uv. Addresses can hold tokens, so they stay off command lines."""
        given = os.environ
        variables = {**given, "NO_COLOR": "1", "UV_NO_WRAP": "1"}
        configured = _ask_uv(variables)
        uv_has_own_index = configured.indexes[-1:] != (PYPI_SIMPLE_ENDPOINT.rstrip("/"),)
        if index := self.index or (not uv_has_own_index and given.get("PIP_INDEX_URL")):
            variables["UV_DEFAULT_INDEX"] = index
        if extra := given.get("PIP_EXTRA_INDEX_URL", "").split():
            variables["UV_EXTRA_INDEX_URL"] = " ".join(
                [*given.get("UV_EXTRA_INDEX_URL", "").split(), *extra]
            )
            if len(configured.indexes) == 1:
                # pip looks in all its indexes. uv would stop at the first that has the name.
                variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
        links = [*self.find_links, *filter(None, given.get("UV_FIND_LINKS", "").split(","))]
        # pip passes over a folder that is not there; uv would fail.
        links += [
            x for x in given.get("PIP_FIND_LINKS", "").split() if "://" in x or Path(x).exists()
        ]
        if links:
            variables["UV_FIND_LINKS"] = ",".join(dict.fromkeys(links))
        if self.torch_backend:
            variables["UV_TORCH_BACKEND"] = self.torch_backend
        for pips, uvs in _SAME_MEANING.items():
            if pips in given:
                variables.setdefault(uvs, given[pips])
        return variables

    @property
    def options(self) -> list[str]:
        """Settings that uv takes only on its command line."""
        return ["--no-index"] if is_on("PIP_NO_INDEX") else []

    @cached_property
    def locations(self) -> Locations:
        return _ask_uv(self.variables, self.options)


def _ask_uv(variables: Mapping[str, str], options: Sequence[str] = ()) -> Locations:
    """uv merges its variables and config files itself, and prints the result offline."""
    command = ["pip", "compile", "-", "--emit-index-url", "--emit-find-links", "--no-header"]
    answer = subprocess.run(
        [find_uv_bin(), *command, "--python", sys.executable, *options],
        input="",
        env=variables,
        capture_output=True,
        encoding="utf-8",
    )
    if answer.returncode:
        raise InputError(f"uv rejects the install settings: {answer.stderr.strip()}")
    lines = [line.partition(" ") for line in answer.stdout.splitlines()]

    def given(option: str) -> list[str]:
        return [value.rstrip("/") for key, _, value in lines if key == option]

    return Locations(
        (*given("--extra-index-url"), *given("--index-url")), tuple(given("--find-links"))
    )
