"""Probes, and transformers' source, on a real torch and transformers."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from compat.doctor import probe
from compat.doctor.probe_verdicts import merged
from compat.facts import model_support
from compat.facts.attention import KernelCall
from compat.machine import interpreter
from compat.machine.transformers_source import TransformersSource
from tests.support.asking import ask, by_path
from tests.support.real_stack import run_inside

CALL = KernelCall(None, "float32", 64)


@pytest.mark.real
def test_a_probe_measures_and_shows_the_real_import_error(compat, real_python):
    Path("site/flash_attn-2.8.3.dist-info").mkdir(parents=True)
    Path("site/flash_attn-2.8.3.dist-info/METADATA").write_text("Name: flash-attn\nVersion: 2.8.3")
    Path("site/flash_attn.py").write_text("import flash_attn_2_cuda")
    arguments = ("--probe", "--json", "--python", real_python, "--model", "gemma2", "--train")
    result = compat(
        "doctor", *arguments, PYTHONPATH=Path("site").absolute(), CUDA_VISIBLE_DEVICES=""
    )
    verdicts = by_path(json.loads(result.stdout)["cpu"])
    measured = [verdict for verdict in verdicts.values() if verdict["evidence"] == "measured"]
    assert {verdict["path"]: verdict["status"] for verdict in measured} == {
        "eager": "runs",
        "sdpa": "wrong-output",
        "sdpa_flash": "wrong-output",
        "sdpa_math": "wrong-output",
        "flex_attention": "unsupported",
        "flash_attention_2": "broken",
    }
    assert "No module named 'flash_attn_2_cuda'" in verdicts["flash_attention_2"]["reason"]


@pytest.mark.real
@pytest.mark.parametrize(
    ("body", "timeout", "result"),
    [
        ("real(*a, **k)", 120, "passed"),
        ("real(*a, **k) * 1.1", 120, "wrong"),
        ("real(*a, is_causal=True)", 120, "wrong"),
        ("ctypes.string_at(0)", 120, "crashed"),
        ("time.sleep(600)", 3, "inconclusive"),
    ],
)
def test_a_probe_sees_a_planted_fault(real_python, monkeypatch, tmp_path, body, timeout, result):
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes, time, torch.nn.functional as F\nreal = F.scaled_dot_product_attention\n"
        f"F.scaled_dot_product_attention = lambda *a, **k: {body}"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    call = KernelCall(
        None, "bfloat16", 64, features=frozenset({"alibi", "sliding_window"}), train=True
    )
    assert (
        probe.observe(interpreter.inspect(real_python), None, "sdpa", call, timeout).result
        == result
    )


def test_a_passing_kernel_does_not_clear_what_the_probe_never_tested():
    passed = probe.Observation("passed", "fine")
    eager = ask("a100", "transformers==4.57.6", "falcon-alibi").answers[0].verdict("eager")
    after = merged(eager, passed, CALL)
    assert (after.status, after.evidence) == ("wrong-output", "predicted")
    sdpa = ask("a100", features="sinks").answers[0].verdict("sdpa")
    after = merged(sdpa, passed, replace(CALL, features=frozenset({"sinks"})))
    assert (after.status, after.evidence) == ("unsupported", "predicted")


@pytest.mark.real
def test_the_installed_source_and_the_shipped_table_agree_with_the_real_classes(real_python):
    source = TransformersSource(interpreter.inspect(real_python).package_folder("transformers"))
    real = run_inside(real_python, "model_flags.py")
    assert real["bloom"] != real["llama"]
    for kind, flags in real.items():
        assert source.support(kind) == model_support.Support(True, *flags)
        assert model_support.support(kind, "4.57.6") == source.support(kind)
    assert source.support("baichuan") == model_support.Support(False)
