"""The build tag of a wheel is read rightly, however its builder spells it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from compat.facts import build_tags
from compat.facts.build_tags import BuildTag
from compat.facts.torch_builds import TorchBuild


@pytest.mark.parametrize(
    ("version", "tag"),
    [
        ("2.8.3", BuildTag()),
        ("2.8.3+g1a2b3c4", BuildTag()),
        ("2.8.3+cu128", BuildTag(12)),
        ("2.5.8+cu122torch2.3cxx11abiFALSE", BuildTag(12, "2.3", cxx11_abi=False)),
        ("2.8.3+cu130torch2.11", BuildTag(13, "2.11")),
        ("2.8.3+cu130torch2.11.0cxx11abiTRUE", BuildTag(13, "2.11", cxx11_abi=True)),
        ("2.8.3+cu13torch2.10.0cx11abiTRUE", BuildTag(13, "2.10", cxx11_abi=True)),
        ("2.8.3.post1+cu.13.0.torch.2.9", BuildTag(13, "2.9")),
        ("2.8.3+torch2.11.0.cu130", BuildTag(13, "2.11")),
        ("2.7.3+cu128.torch27", BuildTag(12, "2.7")),
        ("0.6.18+pt29cu128", BuildTag(12, "2.9")),
        ("2.8.3+cu13torch25.09cxx11abiTRUE", BuildTag(13, cxx11_abi=True, is_for_other_torch=True)),
    ],
)
def test_names_in_public_use(version, tag):
    assert build_tags.read(version) == tag


@st.composite
def spelled_tags(draw):
    """Draw what a wheel was built for, and one way to spell that."""
    cuda, cuda_minor = draw(st.integers(11, 14)), draw(st.integers(0, 9))
    minor, patch = draw(st.integers(2, 19)), draw(st.integers(0, 2))
    abi = draw(st.sampled_from([None, True, False]))
    cuda_spellings = [f"{cuda}", f"{cuda}{cuda_minor}", f"{cuda}.{cuda_minor}"]
    torch_spellings = [f"2.{minor}", f"2.{minor}.{patch}", f"2{minor}", f"2{minor}{patch}"]
    gap = st.sampled_from(["", ".", "_"])
    parts = [
        f"cu{draw(gap)}{draw(st.sampled_from(cuda_spellings))}",
        f"torch{draw(gap)}{draw(st.sampled_from(torch_spellings))}",
        draw(st.sampled_from(["d20260121", "sm120", "blackwell"])),
    ]
    if abi is not None:
        parts.append(f"cxx11abi{str(abi).upper()}")
    spelling = draw(gap).join(draw(st.permutations(parts)))
    return f"2.8.3+{spelling}", BuildTag(cuda, f"2.{minor}", cxx11_abi=abi)


@given(spelled_tags())
def test_any_spelling_and_order_says_the_same(spelled):
    version, tag = spelled
    assert build_tags.read(version) == tag
    assert build_tags.read(str(Version(version))) == tag  # as an installer normalises it


@pytest.mark.parametrize(
    ("torch", "allowed"), [("2.8.0", False), ("2.9.0", True), ("2.11.0", True)]
)
def test_a_wheel_for_a_torch_and_higher_allows_the_later_ones(torch, allowed):
    tag = build_tags.read("2.2.0+cu128torch2.9.0andhigher.post4")
    assert tag.allows(TorchBuild(torch, "cuda", cuda="12.8")) is allowed
