"""Each check beyond the default ones is red for its own fault, and spares the others."""

import pytest

from compat.environments import building
from compat.environments.spec import EnvironmentSpec
from compat_harness.checks import expand
from tests.support.real_stack import PINS, PYTHON, run_inside

pytestmark = pytest.mark.real

# Earlier releases have faults of their own in these checks, which would hide the planted ones.
SOUND_PINS = {**PINS, "transformers": "5.27.1", "accelerate": "1.16.0"}


def red(*checks):
    return dict.fromkeys(checks, "mismatch")


EXPECTED = {
    "none": {},
    "none in bfloat16": {"autocast": "unsupported"},
    "none through a wrapper": {},
    "none on real weights": {},
    "labels are shifted twice": red("loss"),
    "a wrapper's loss": red("loss"),
    "the optimizer does nothing": red(*expand(["step"]), "resume", "ddp"),
    "accumulation divides twice": red("step:accumulate"),
    "means are averaged": red("step:uneven"),
    "a short window counts as full": red("step:short_window"),
    "a stream's last window counts as full": red("step:no_length"),
    "Adam's state is not restored": red("resume"),
    "checkpointing loses a gradient": red("checkpointing"),
    "ranks do not synchronise": red("ddp"),
    "beams keep the wrong cache": red("decoding:beams"),
    "beams end with filler": red("decoding:beam_end"),
    "the model's own settings win": red("decoding:greedy"),
    "the static cache is damaged": red("decoding:static"),
    "embeddings are scaled": red("decoding:embeds"),
    "a later turn is damaged": red("decoding:second_turn"),
    "every cached step is damaged": red("generate", "decoding:beams"),
    "a setting is not saved": red("roundtrip"),
    "a tensor is saved under another name": red("roundtrip"),
    "autocast rounds positions": red("autocast"),
    "no fault in a tokenizer": {},
    "a tab is read as a space": red("tokenizer:ids"),
    "decoding tidies spaces": red("tokenizer:decoding"),
    "the padding side is not saved": red("tokenizer:saving"),
    "the stride is ignored": red("tokenizer:overflow"),
    "the mask is shifted": red("tokenizer:assistant_mask"),
    "conversion loses the merges": red("tokenizer:conversion"),
    "no fault in a processor": {},
    "an option sticks": red("processor:state"),
    "the mean is not saved": red("processor:saving"),
}


@pytest.fixture(scope="module")
def report():
    recipe = EnvironmentSpec(
        SOUND_PINS, unpinned=("pillow", "sentencepiece", "protobuf"), python=PYTHON
    )
    with building.provide(recipe, print) as environment:
        of_jobs = run_inside(environment.executable, "job_faults.py")
        return of_jobs | run_inside(environment.executable, "input_faults.py")


@pytest.mark.parametrize("fault", EXPECTED)
def test_exactly_the_right_cells_notice(report, fault):
    assert report[fault] == EXPECTED[fault]
