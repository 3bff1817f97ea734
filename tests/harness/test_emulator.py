"""The emulator gives the right answer only to the calls that a real kernel gets right.

Each expectation is what flash-attention's source says at that release: for the output, then for
the gradients. "72 NaN" counts rows.
"""

import pytest

from compat.environments import building
from compat.environments.spec import EnvironmentSpec
from tests.support.real_stack import PYTHON, run_inside

pytestmark = pytest.mark.real

RIGHT = ["right", "right"]


@pytest.fixture(scope="module")
def outcomes():
    recipe = EnvironmentSpec(
        {"torch": "2.13.0", "flash-attn": "2.6.3"}, ("packaging",), python=PYTHON
    )
    with building.provide(recipe, print) as environment:
        return run_inside(environment.executable, "emulator_strictness.py")


def test_the_newest_release_treats_each_mistake_as_its_kernel_does(outcomes):
    assert outcomes["2.8.3"] == {
        "too large": RIGHT,
        "as tensors": RIGHT,
        "q short, in the block": RIGHT,
        "q short by a block": ["72 NaN", "200 NaN"],
        "k short, in the block": RIGHT,
        "k short by a block": ["right", "200 NaN"],
        "both 1": ["72 NaN", "200 NaN"],
        "q is 1": ["wrong", "9 NaN"],
        "q is 1, not causal": RIGHT,
        "q is 1, grouped heads": "shape '[1, 1, 2, 16]' is invalid for input of size 288",
        "k is the window": ["wrong", "wrong"],
        "k is over the window": RIGHT,
        "q is 0": "CUDA error: invalid configuration argument",
        "q is None": "varlen_fwd(): incompatible function arguments: max_seqlen_q is no int",
        "block by GPU": "max_seqlen is 64 for a sequence of 100; the result depends on the GPU",
        "keys shared out": "max_seqlen is 300 for a sequence of 600; the result depends on the GPU",
        "rows left out": ["10 NaN", "10 NaN"],
        "spaced starts": "cu_seqlens_q must be contiguous",
        "negative start": "cu_seqlens is out of bounds",
        "no sequences": "batch size must be positive",
        "dropout of 1": "Expected p_dropout < 1.f to be true, but got false.",
        "one slope too many": "ALiBi slopes must have shape (num_heads) or (batch_size, num_heads)",
        "softcap": RIGHT,
    }


def test_older_releases_differ_where_their_source_does(outcomes):
    assert outcomes["2.3.4"]["k short, in the block"] == ["wrong", "wrong"]
    assert outcomes["2.4.0"]["k short, in the block"] == RIGHT
    assert outcomes["2.4.0"]["k is the window"] == RIGHT
    assert outcomes["2.4.0"]["q is 1"] == ["right", "9 NaN"]
    assert outcomes["2.5.8"]["q short, in the block"] == ["right", "200 NaN"]
    assert outcomes["2.6.1"]["q short, in the block"] == RIGHT
    assert outcomes["2.6.1"]["softcap"] == ["right", "200 NaN"]
    assert outcomes["2.6.2"]["softcap"] == RIGHT
