"""Runs each test of this folder on the GPU, if there is one, and on the CPU.

On the CPU a test shows that its own code works. Only on a GPU does it show anything about CUDA.
"""

import importlib.util
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from compat.machine import gpus
from compat.sweep.run import gpu_problems
from compat_harness import stack
from tests.support.real_stack import ROOT


@dataclass(frozen=True)
class Target:
    """An environment, the kind of device that it is to use, and where to keep what is seen."""

    is_gpu: bool
    python: str
    folder: Path

    def keep(self, name, document):
        """Write a document before it is judged, so that a failure leaves its evidence."""
        (self.folder / name).write_text(json.dumps(document, indent=1))


def pytest_collection_modifyitems(config, items):
    on_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if on_gpu and not has_gpu():
        config.hook.pytest_deselected(items=on_gpu)
        items[:] = [item for item in items if item not in on_gpu]


def has_gpu():
    """A GPU whose driver fails counts too, so that the tests fail and do not vanish."""
    driver = gpus.read().driver
    is_there = driver.gpus or gpu_problems.why_no_gpu(driver)
    return bool(is_there) and not stack.are_gpus_hidden_on_purpose()


@pytest.fixture(
    params=[
        pytest.param("gpu", marks=pytest.mark.gpu),
        pytest.param("cpu", marks=pytest.mark.real),
    ],
)
def target(request, tmp_path, monkeypatch):
    if request.param == "gpu":
        return request.getfixturevalue("gpu_target")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Target(False, str(request.getfixturevalue("real_python")), tmp_path)


@pytest.fixture(scope="session")
def gpu_target(request):
    """The environment that is named, else this one if it has torch, else one built from wheels."""
    start = request.config.invocation_params.dir
    folder = start / os.environ.get("COMPAT_GPU_OUT", ROOT / "compat-results/gpu")
    folder.mkdir(parents=True, exist_ok=True)
    if "COMPAT_GPU_PYTHON" in os.environ:
        python = start / os.environ["COMPAT_GPU_PYTHON"]
    elif importlib.util.find_spec("torch") and importlib.util.find_spec("transformers"):
        python = sys.executable
    else:
        python = request.getfixturevalue("real_python")
    return Target(True, str(python), folder)
