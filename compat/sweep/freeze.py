"""Carries out `compat freeze`: makes a tiny checkpoint and its goldens from `family.json`.

Later releases are held to the goldens, so one release's word is not enough. The first of the file's
`witnesses` writes them, through `compat_harness/freeze.py`, and every other must reproduce them.
"""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from compat.environments import building
from compat.environments.jobs import run_job
from compat.environments.spec import EnvironmentSpec
from compat.errors import InputError, UnavailableError, invalid
from compat.files import read_text
from compat.matrix.values import Attention, OneOrMore
from compat_harness.models.families import CONFIG, GOLDENS, RECIPE, WEIGHTS
from compat_harness.versions import is_version

_TIMEOUT_S = 600


class FamilyFile(BaseModel):
    """The content of `family.json`."""

    model_config = ConfigDict(extra="forbid")

    summary: str
    witnesses: dict[str, OneOrMore[Attention]]  # each release, and its attention paths
    # A trait is a feature such as a sliding window. Each has a change to the config that removes
    # it. That must change the outputs, or the goldens would not test the feature.
    traits: dict[str, dict[str, Any]] = {}
    norm_mean: float = 1.0  # around which the weights of normalisation layers are drawn
    config: dict[str, Any]

    @field_validator("witnesses")
    @classmethod
    def _require_usable_witnesses(cls, witnesses: dict[str, Any]) -> dict[str, Any]:
        if len(witnesses) < 2 or not all(map(is_version, witnesses)):
            raise ValueError("name at least two exact transformers releases")
        if not next(iter(witnesses)).startswith("4."):
            raise ValueError("the first must be a 4.x release, since it names the tensors")
        return witnesses


def read(folder: Path) -> FamilyFile:
    """Read a folder's `family.json`, and report every problem in it at once."""
    path = folder / RECIPE
    try:
        return FamilyFile.model_validate_json(read_text(path, 1))
    except ValidationError as error:
        raise invalid(path, error.errors()) from error


def freeze(folder: Path, base: EnvironmentSpec, log: Callable[[str], None]) -> None:
    """Write the checkpoint into `folder`, but only if all witnesses agree.

    `base` says which torch and which Python to ask them with.
    """
    family = read(folder)
    with tempfile.TemporaryDirectory(prefix="compat-") as name:
        draft = Path(name)
        (draft / CONFIG).write_text(json.dumps(family.config, indent=2) + "\n", encoding="utf-8")
        shutil.copyfile(folder / RECIPE, draft / RECIPE)
        for release, paths in family.witnesses.items():
            log(f"asking transformers {release} on {' and '.join(paths)}")
            problem = _ask_witness(release, family, draft, base)
            if problem is not None:
                raise InputError(f"{folder / RECIPE}: transformers {release}: {problem}")
        for file in (CONFIG, WEIGHTS, GOLDENS):
            shutil.copyfile(draft / file, folder / file)


def _ask_witness(
    release: str, family: FamilyFile, draft: Path, base: EnvironmentSpec
) -> str | None:
    """Have one release write or confirm the draft. Return its problem, if it has one."""
    job = {
        "task": "freeze",
        "folder": str(draft),
        "paths": family.witnesses[release],
        "traits": family.traits,
        "norm_mean": family.norm_mean,
        "provenance": json.dumps(family.witnesses),
    }
    spec = replace(base, pins={**base.pins, "transformers": release})
    with (
        building.provide(spec, lambda message: None) as environment,
        run_job(environment, job, _TIMEOUT_S, {}) as run,
    ):
        for answer in run.events():
            problem: str | None = answer["problem"]
            return problem
        raise UnavailableError(f"transformers {release}: {run.early_end().detail}")
