"""The `causal` check passes on sound models, and goes red when a token can see a later one."""

import os
import subprocess

import pytest

from tests.support.real_stack import ROOT

pytestmark = pytest.mark.real

# Each query gets a little of the next position's result, on every attention path alike.
LEAK = """
def pytest_compat_wrap_model(model, family):
    block = model.decoder.block[0].layer[0] if family == "t5" else model.model.layers[0].self_attn
    block.register_forward_hook(lambda _, inputs, out: (out[0] + out[0].roll(-1, 1) / 10, *out[1:]))
"""


def causal_statuses(python, folder, conftest):
    (folder / "conftest.py").write_text(conftest)
    families = [f"--compat-family={name}" for name in ("llama", "t5", "bert")]
    options = ["--compat", "--compat-check=causal", "--compat-attention=eager", *families]
    command = [python, "-m", "pytest", "-p", "compat_harness.plugin", "-rA", *options]
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    output = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    lines = [line.split() for line in output.stdout.splitlines()]
    return {words[1]: words[0] for words in lines if words[:1] in (["PASSED"], ["FAILED"])}


@pytest.mark.parametrize(("conftest", "expected"), [("", "PASSED"), (LEAK, "FAILED")])
def test_a_leak_from_the_next_token_is_red(real_python, tmp_path, conftest, expected):
    # bert is an encoder, so it has no such cell.
    assert causal_statuses(real_python, tmp_path, conftest) == {
        "compat::causal[llama-eager-float32]": expected,
        "compat::causal[t5-eager-float32]": expected,
    }
