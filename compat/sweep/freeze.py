"""Turns a family's data file into a frozen checkpoint whose goldens several releases agree on."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from compat.environments import building
from compat.environments.recipe import Recipe
from compat.errors import InputError
from compat.files import read_text
from compat.matrix.values import Attention, OneOrMore, is_exact
from compat.sweep.run import supervisor
from compat_harness.families import CONFIG, GOLDENS, RECIPE, WEIGHTS


class FamilyFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    summary: str
    witnesses: dict[str, OneOrMore[Attention]]
    traits: dict[str, dict[str, Any]] = {}
    norm_mean: float = 1.0
    config: dict[str, Any]

    @field_validator("witnesses")
    @classmethod
    def _can_testify(cls, witnesses: dict[str, Any]) -> dict[str, Any]:
        if len(witnesses) < 2 or not all(map(is_exact, witnesses)):
            raise ValueError("name at least two exact transformers releases")
        if not next(iter(witnesses)).startswith("4."):
            raise ValueError("the first must be a 4.x release, since it names the tensors")
        return witnesses


def read(folder: Path) -> FamilyFile:
    path = folder / RECIPE
    try:
        return FamilyFile.model_validate_json(read_text(path, 1))
    except ValidationError as error:
        problems = (f"{path}: {'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError("\n".join(problems)) from error


def freeze(folder: Path, base: Recipe, log: Callable[[str], None]) -> None:
    """`base` gives torch and the Python. Nothing in `folder` changes unless all witnesses agree."""
    family = read(folder)
    with tempfile.TemporaryDirectory(prefix="compat-") as name:
        draft = Path(name)
        (draft / CONFIG).write_text(json.dumps(family.config, indent=2) + "\n", encoding="utf-8")
        shutil.copyfile(folder / RECIPE, draft / RECIPE)
        for release, paths in family.witnesses.items():
            log(f"asking transformers {release} on {' and '.join(paths)}")
            job = {
                "task": "freeze",
                "folder": name,
                "paths": paths,
                "traits": family.traits,
                "norm_mean": family.norm_mean,
                "provenance": json.dumps(family.witnesses),
            }
            recipe = replace(base, pins={**base.pins, "transformers": release})
            with building.provide(recipe, lambda message: None) as environment:
                process = supervisor.start(environment, job, draft, {}, stderr=subprocess.PIPE)
                complaint = process.communicate()[1].decode(errors="replace").strip()
            if process.returncode:
                cause = complaint.rpartition("\n")[2]
                raise InputError(f"{folder / RECIPE}: transformers {release}: {cause}")
        for file in (CONFIG, WEIGHTS, GOLDENS):
            shutil.copyfile(draft / file, folder / file)
