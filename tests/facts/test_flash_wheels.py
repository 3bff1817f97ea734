"""Which releases of flash-attn and xformers can be had for which torch."""

import pytest

from compat.facts import flash_wheels
from compat.facts.torch_builds import usual_build
from tests.support.asking import ask, codes


@pytest.mark.parametrize("flash_attn", ["2.8.3", "2.8.3.post1"])
def test_a_post_release_builds_only_where_its_release_does(flash_attn):
    assert flash_wheels.can_build(flash_attn, "2.13.0")
    assert not flash_wheels.can_build(flash_attn, "2.14.1")


def test_a_post_release_has_the_wheels_of_its_release():
    assert flash_wheels.has_wheel("2.7.4.post1", usual_build("2.6.0"), "linux", "x86_64", "3.12")


def test_a_post_release_of_xformers_is_for_the_torch_of_its_release():
    assert flash_wheels.torch_for_xformers("0.0.32.post2") == ["==2.8.*"]


@pytest.mark.parametrize(("flash_attn", "warns"), [("2.7.4.post1", False), ("2.8.3", True)])
def test_xformers_accepts_the_post_releases_of_its_newest_flash_attn(flash_attn, warns):
    diagnosed = ask("a100", f"torch==2.7.1 xformers==0.0.30 flash-attn=={flash_attn}")
    assert ("xformers-flash-attn" in codes(diagnosed, "warning")) is warns
