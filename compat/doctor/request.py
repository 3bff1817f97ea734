"""Checks what a user asks the doctor, and turns it into a workload.

A *workload* is the model, dtype and features to run. The values come from the options of `compat
doctor`, or from the arguments of `compat.recommend`, whose work is also done here. An *attention
path* is one way to compute attention, such as sdpa.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from compat.doctor.model import Recommendation, Workload
from compat.doctor.situation import Situation
from compat.errors import InputError, unknown
from compat.facts import models
from compat.facts.attention import FEATURES, paths
from compat.machine import gpus, interpreter, local, model_config
from compat.machine.snapshot import Driver, Gpu


def path_named(value: str) -> str:
    """Return the name of the attention path that a user's spelling means."""
    return _choice("attention path", value, paths())


def workload(
    model: Any, dtype: object, head_dim: int | None, features: Iterable[str], *, train: bool
) -> Workload:
    """Return the workload that these values describe, or raise `InputError`.

    `model` is a name or a path, a config as a mapping, an object with `to_dict`, or None.
    """
    dtype_name = models.dtype_named(dtype)
    if dtype is not None and dtype_name is None:
        raise InputError(unknown("dtype", str(dtype), dict.fromkeys(models.DTYPES.values())))
    # Checked before the model is loaded, since that may take a download.
    feature_names = _feature_names(features)
    return Workload(_load_model(model), dtype_name, head_dim, feature_names, train)


def recommend(wanted: Workload, device: int | str) -> Recommendation | None:
    """Return the best path for a workload in the running Python, on a GPU's index or on "cpu"."""
    driver = Driver() if device == "cpu" else gpus.read().driver
    gpu = _gpu_at(device, driver)
    # The snapshot holds this machine's GPUs and packages. A `Situation` judges the paths on it.
    snapshot = local.read(interpreter.current(), wanted.model_types, driver)
    return Situation(snapshot, wanted, gpu).recommend()


def _gpu_at(device: int | str, driver: Driver) -> Gpu | None:
    """Return the GPU with this index. On a machine with no GPU, every index means the CPU."""
    if not driver.gpus:
        return None
    if device not in range(len(driver.gpus)):
        raise InputError(f'device {device!r}: give "cpu", or an index below {len(driver.gpus)}')
    return driver.gpus[int(device)]


def _load_model(model: Any) -> models.Model | None:
    if model is None:
        return None
    if isinstance(model, str | os.PathLike):
        return model_config.load(os.fspath(model))
    config = model if isinstance(model, Mapping) else model.to_dict()
    return model_config.from_mapping("config", config)


def _feature_names(values: Iterable[str]) -> frozenset[str]:
    """Return the features that the values name. One value may list several, with commas."""
    names: set[str] = set()
    for value in values:
        names.update(_choice("feature", spelling, FEATURES) for spelling in value.split(","))
    return frozenset(names)


def _choice(kind: str, spelling: str, choices: Collection[str]) -> str:
    """Return the choice that a spelling means, whatever its case and its dashes."""
    name = spelling.strip().lower().replace("-", "_")
    if name not in choices:
        raise InputError(unknown(kind, spelling, choices))
    return name
