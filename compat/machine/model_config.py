"""Finds a model's config: a family, a file, a folder or a Hub id. No weights, and no code."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compat.errors import InputError, UnavailableError, unknown
from compat.facts import models
from compat.facts.models import Model
from compat.files import read_text

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")
_LIMIT_MB = 16


def load(name: str) -> Model:
    path = Path(os.path.expanduser(name))
    if os.access(path / "config.json", os.F_OK):
        return _read(path.resolve().name, path / "config.json")
    by_plain_name = {re.sub("[-_]", "", key): key for key in models.families()}
    if family := by_plain_name.get(re.sub("[-_]", "", name.strip().lower())):
        config = models.families()[family]
        return models.from_config(f"{family} ({config['checkpoint']})", config)
    if os.access(path, os.F_OK):
        if path.is_dir():
            raise InputError(f"--model {name}: this folder has no config.json")
        return _read(path.name, path)
    if HUB_ID.fullmatch(name) and not name.endswith(".json"):
        return _read(name, _download(name))
    if re.search(r"[/\\]|\.json$", name):
        raise InputError(f"--model {name}: no such file or folder")
    raise InputError(f"--model: {unknown('family', name, models.families())}")


def for_family(name: str, config: Any) -> Model:
    """A sweep's family: its usual full-size checkpoint if it has one, else its own config."""
    return from_mapping(name, models.families().get(name, config))


def from_mapping(name: str, config: Any) -> Model:
    if not isinstance(config, Mapping) or not isinstance(config.get("model_type"), str):
        raise InputError(f'{name}: not a model config: it has no "model_type"')
    if not config["model_type"]:
        raise InputError(f'{name}: its "model_type" is empty')
    return models.from_config(name, config)


def _read(name: str, path: Path) -> Model:
    try:
        return from_mapping(name, json.loads(read_text(path, _LIMIT_MB)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def _download(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.partition("@")
    instead = "or give --model the path of its config.json"
    try:
        return Path(hf_hub_download(repository, "config.json", revision=revision or None))
    except Exception as error:  # its HTTP library, and so its errors, change between releases
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        status = next((each.status_code for each in responses if each is not None), None)
        if type(error).__name__ == "GatedRepoError":
            advice = f"is gated; accept its terms on the Hub and set HF_TOKEN, {instead}"
            raise UnavailableError(f"{name}: {advice}") from error
        if status in (401, 403, 404):
            advice = "no such folder here, and the Hub has no config.json for it that you may read"
            raise InputError(
                f"{name}: {advice} (HTTP {status}); set HF_TOKEN, {instead}"
            ) from error
        advice = f"the Hub is offline or out of reach; try again, {instead}"
        raise UnavailableError(f"{name}: {advice}") from error
