"""A segfault, a hang or a kill costs one cell."""

from pathlib import Path
from textwrap import dedent, indent

import pytest

from tests.support.real_stack import read_results

pytestmark = pytest.mark.real


@pytest.fixture
def run_with(compat, real_python):
    def run(fault, *arguments):
        Path("planted").mkdir()
        Path("planted/sitecustomize.py").write_text(
            "import ctypes, os, signal, sys, time\n"
            "if 'compat_harness' in sys.orig_argv[-1]:\n" + indent(dedent(fault), "    ")
        )
        command = ("run", "--python", real_python, "--family", "llama", *arguments)
        result = compat(*command, PYTHONPATH=Path("planted").absolute(), ACCELERATE_USE_DEEPSPEED=1)
        cells = read_results()["cells"]
        return result, [(cell["status"], cell["detail"]) for cell in cells]

    return run


def test_the_sweep_goes_on_after_each_kind_of_death(run_with):
    result, cells = run_with(
        """
        import torch, transformers
        transformers.LlamaForCausalLM.generate = lambda *a, **k: ctypes.string_at(0)
        torch.Tensor.backward = lambda *a, **k: time.sleep(600)
        transformers.Trainer.train = lambda *a: os.kill(os.getpid(), signal.SIGKILL)
        """,
        *("--attention", "eager", "--timeout", 15),
        *("--check", "forward,generate,backward,trainer,golden"),
    )
    assert result.returncode == 1
    assert [status for status, _ in cells] == ["pass", "error", "error", "error", "pass"]
    assert [detail for _, detail in cells[1:4]] == [
        "crashed with SIGSEGV",
        "hung: no result within the timeout of 15 s",
        "killed by SIGKILL, which usually means out of memory",
    ]
    assert "--timeout 15" in result.stdout
    assert "in measure" in next(Path("compat-results/logs").iterdir()).read_text()


def test_a_crash_in_eager_is_not_blamed_on_the_path_compared_with_it(run_with):
    _, cells = run_with(
        """
        from transformers.models.llama import modeling_llama
        modeling_llama.eager_attention_forward = lambda *a, **k: ctypes.string_at(0)
        """,
        *("--attention", "sdpa", "--check", "parity"),
    )
    [(status, detail)] = cells
    assert status == "pass"
    assert "against the goldens" in detail


@pytest.mark.parametrize(
    ("fault", "status", "detail"),
    [
        ("ctypes.string_at(0)", "error", "crashed with SIGSEGV while importing"),
        ("os._exit(7)", "not-run", "exit code 7 before its first check"),
        ("sys.modules['regex'] = None", "error", "ModuleNotFoundError"),
    ],
)
def test_a_failure_to_start_is_tried_once(run_with, fault, status, detail):
    _, cells = run_with(fault, "--check", "forward", "--attention", "eager,sdpa")
    assert [(found, detail in text) for found, text in cells] == [(status, True)] * 2
