"""A GPU that cannot be used is named as the cause, and a broken one costs a single cell."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.real_stack import read_results
from tests.support.toy_stack import HOST, MATRIX, publish

A100 = "NVIDIA A100-SXM4-40GB|8|0|40960|-1"
UNUSABLE = "this machine's GPU cannot be used"
TOO_OLD = "The NVIDIA driver on your system is too old (found version 11040)"
# A torch for which CUDA does not start, in the words of c10/cuda/CUDAFunctions.cpp.
TORCH = f"""
from types import SimpleNamespace
from . import version
__version__ = "2.0"
def init(): raise RuntimeError("{TOO_OLD}. Please update your GPU driver")
cuda = SimpleNamespace(is_available=lambda: False, init=init)
def ones(*shape, **options): return SimpleNamespace(item=lambda: 1)
"""


def torch_files(cuda):
    version = f"__version__ = '2.0'\ncuda = {cuda!r}\n"
    return {"torch/__init__.py": TORCH, "torch/version.py": version}


@pytest.fixture
def sweep(compat, index):
    """Sweeps one passing test, and gives the exit code, its cell and the terminal's text."""

    def run(cuda="12.8"):
        index.add("torch", "2.0", files=torch_files(cuda))
        publish(index, "transformers", {"4.0": ""})
        Path("t").mkdir()
        Path("t/test_it.py").write_text("def test_a(): pass")
        Path("compat.toml").write_text(MATRIX.format(packages=""))
        result = compat("run", **HOST)
        [cell] = read_results()["cells"]
        return result.returncode, cell, " ".join((result.stdout + result.stderr).split())

    return run


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"FAULT": "nvmlInit|18|-1"}, "mismatched versions"),
        ({"FAULT": "nvmlInit|-1|-1"}, "did not answer"),
        ({"CUDA_VISIBLE_DEVICES": "3"}, "'3' hides every GPU."),
        ({}, TOO_OLD),
    ],
)
def test_a_gpu_that_cannot_be_used_leaves_cells_not_run(machine, sweep, variables, cause):
    machine(A100, **variables)
    code, cell, terminal = sweep()
    assert (code, cell["status"]) == (3, "not-run")
    for text in (cell["detail"], terminal):
        assert UNUSABLE in text
        assert cause in text


@pytest.mark.parametrize(
    ("variables", "cuda"),
    [({"CUDA_VISIBLE_DEVICES": ""}, "12.8"), ({}, None)],
    ids=["hidden", "cpu build"],
)
def test_a_broken_driver_does_not_matter_to_a_run_on_the_cpu(machine, sweep, variables, cuda):
    machine(A100, FAULT="nvmlInit|18|-1", **variables)
    code, cell, terminal = sweep(cuda)
    assert (code, cell["status"], UNUSABLE in terminal) == (0, "pass", False)


def test_a_cuda_build_runs_on_the_cpu_where_there_is_no_driver(sweep, tmp_path, monkeypatch):
    (tmp_path / "libnvidia-ml.so.1").touch()  # it cannot be loaded, and hides any real one
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    code, cell, _ = sweep()
    assert (code, cell["status"]) == (0, "pass")


def test_pytest_compat_names_a_gpu_that_cannot_be_used(machine):
    machine(A100)
    files = {**torch_files("12.8"), "transformers/__init__.py": "__version__ = '4.0'"}
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    command = [sys.executable, "-m", "pytest", "--compat", "--compat-family=llama"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ)
    assert result.returncode == 3
    assert f"compat: {UNUSABLE}: torch says: {TOO_OLD}" in result.stdout


# Llama's eager attention trips an assert, after which every call fails, as on a GPU.
STICKY_ASSERT = """
import sys
if "compat_harness" in " ".join(sys.orig_argv):
    import torch
    from transformers.models.llama import modeling_llama
    def fail(*arguments, **options): raise RuntimeError("CUDA error: device-side assert triggered")
    def trip(*arguments, **options):
        torch.ones = torch.arange = fail
        fail()
    modeling_llama.eager_attention_forward = trip
"""


@pytest.mark.real
@pytest.mark.parametrize("project", ["", "[project]"], ids=["alone", "with a project"])
def test_an_assert_in_eager_reddens_only_eagers_own_cell(compat, real_python, tmp_path, project):
    Path("sitecustomize.py").write_text(STICKY_ASSERT)
    matrix = "families = ['llama', 'gpt2']\nattention = ['sdpa', 'eager']\nchecks = ['parity']"
    Path("compat.toml").write_text(f"{matrix}\n{project}")
    compat("run", "--python", real_python, PYTHONPATH=tmp_path)
    cells = read_results()["cells"]
    assert {(cell["family"], cell["attention"]): cell["status"] for cell in cells} == {
        ("llama", "sdpa"): "pass",
        ("llama", "eager"): "error",
        ("gpt2", "sdpa"): "pass",
        ("gpt2", "eager"): "pass",
    }
