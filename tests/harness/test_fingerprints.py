"""A type's fingerprint holds steady from machine to machine, and moves with each of its traits."""

import pytest

from compat_harness.fingerprint import Fingerprint
from tests.support.real_stack import run_inside

pytestmark = pytest.mark.real

# Routers, a state-space layer, convolutions and towers: where rounding is most likely to show.
STEADY = "qwen3_moe deepseek_v3 jamba switch_transformers resnet wav2vec2 clip"
# Results files keep these in each fingerprint's basis, so a shipped recipe must never drift.
CHECKPOINT_HASHES = {"qwen3_moe": "9ec8ef144870", "resnet": "55650d1a9d59", "clip": "9f21a64f9db8"}


def measured(python, monkeypatch, **variables):
    for name, value in {"MODEL_TYPES": STEADY, **variables}.items():
        monkeypatch.setenv(name, value)
    return run_inside(python, "type_fingerprints.py")


def test_threads_and_instruction_sets_change_nothing(real_python, monkeypatch):
    usual = measured(real_python, monkeypatch, OMP_NUM_THREADS="1")
    other = measured(real_python, monkeypatch, OMP_NUM_THREADS="2", ATEN_CPU_CAPABILITY="default")
    for name in STEADY.split():
        first, second = (Fingerprint(**side[name]["fingerprint"]) for side in (usual, other))
        assert first.basis == second.basis, name
        assert first.distance_to(second) < first.tolerance / 5, name
    assert {name: usual[name]["weights"][:12] for name in CHECKPOINT_HASHES} == CHECKPOINT_HASHES


def test_ignoring_any_rope_base_window_or_scale_moves_the_fingerprint(real_python, monkeypatch):
    expected_settings = {"gemma3_text": 4, "granite": 5, "modernbert": 3, "deepseek_v3": 2}
    monkeypatch.setenv("MODEL_TYPES", " ".join(expected_settings))
    for name, shows in run_inside(real_python, "traits.py").items():
        assert len(shows) == expected_settings[name], shows
        assert all(shows.values()), shows
