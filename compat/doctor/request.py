"""Turns what a user or a library asks for into a workload."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from compat.doctor.model import Recommendation, Workload
from compat.doctor.situation import Situation
from compat.errors import InputError, unknown
from compat.facts import models
from compat.facts.attention import FEATURES, paths
from compat.machine import interpreter, local, model_config, nvml
from compat.machine.snapshot import Driver


def _named(kind: str, value: str, choices: Iterable[str]) -> str:
    name = value.strip().lower().replace("-", "_")
    if name not in choices:
        raise InputError(unknown(kind, value, choices))
    return name


def path_named(value: str) -> str:
    return _named("attention path", value, paths())


def workload(
    model: Any, dtype: object, head_dim: int | None, features: Iterable[str], *, train: bool
) -> Workload:
    """`model` is a name or path, a config as a mapping, or an object with `to_dict`."""
    if dtype is not None and not models.dtype_named(dtype):
        raise InputError(unknown("dtype", str(dtype), dict.fromkeys(models.DTYPES.values())))
    needs = frozenset(_named("feature", f, FEATURES) for each in features for f in each.split(","))
    if isinstance(model, str | os.PathLike):
        model = model_config.load(os.fspath(model))
    elif model is not None:
        config = model if isinstance(model, Mapping) else model.to_dict()
        model = model_config.from_mapping("config", config)
    return Workload(model, models.dtype_named(dtype), head_dim, needs, train)


def recommend(wanted: Workload, device: int | str) -> Recommendation | None:
    driver = Driver() if device == "cpu" else nvml.read()[0]
    if driver.gpus and device not in range(len(driver.gpus)):
        raise InputError(f'device {device!r}: give "cpu", or an index below {len(driver.gpus)}')
    types = wanted.model.model_types if wanted.model else ()
    snapshot = local.read(interpreter.current(), types, driver)
    return Situation(
        snapshot, wanted, driver.gpus[int(device)] if driver.gpus else None
    ).recommend()
