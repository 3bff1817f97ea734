"""A release of torch that is newer than the table needs no new compat."""

import pytest

from compat.facts.torch_builds import newest_release, official_builds, usual_build
from compat.machine import pasted
from tests.support.asking import ask, codes

DRIVER = ("595.45.04", "13.2")


@pytest.mark.parametrize(
    ("python", "version"), [("3.11", "1.13.1"), ("3.13", "2.5.1"), ("3.15", "2.15.0")]
)
def test_the_table_has_the_pythons_that_have_wheels(python, version):
    assert version in [build.version for build in official_builds(python)]


def test_a_new_release_is_kept_and_what_is_assumed_of_it_is_said():
    diagnosed = ask("a100", "torch==2.99.0", driver=DRIVER)
    assert (diagnosed.install, codes(diagnosed, "error")) == (None, [])
    assert diagnosed.answers[0].recommended
    assert f"has the kernels of {newest_release()}" in " ".join(diagnosed.assumptions)


@pytest.mark.parametrize("python", ["3.12", "3.40"])
@pytest.mark.parametrize("build", ["2.99.0+cpu", "2.99.0+cu140", "2.16.9+cpu"])
def test_the_wrong_build_of_a_new_release_is_mended_without_a_downgrade(build, python):
    diagnosed = ask("a100", f"torch=={build} torchvision==0.40.0", driver=DRIVER, python=python)
    version = build.partition("+")[0]
    assert f'torch=={version}+cu132 "torchvision>=' in diagnosed.install
    assert f"torch {version} is published in the same builds" in " ".join(diagnosed.assumptions)


def test_a_nightly_is_not_taken_to_be_published():
    diagnosed = ask("a100", "torch==2.99.0.dev20300101+cpu", driver=DRIVER)
    assert diagnosed.install == f"pip install torch=={newest_release()}"


def test_an_unlisted_build_has_the_kernels_of_the_last_one_with_its_cuda():
    assert "sm_70" in usual_build("2.99.0+cu126").kernels
    assert "sm_70" not in usual_build("2.99.0").kernels


def test_the_installed_runtime_tells_the_cuda_of_a_new_release():
    snapshot = pasted.parse("torch==2.99.0\nnvidia-cuda-runtime==14.1.2\n", "freeze")
    assert snapshot.torch.cuda == "14.1"


def test_explain_offers_another_build_of_a_new_release(compat):
    log = (
        "torch==2.99.0+cu126\nGPU 0: NVIDIA GeForce RTX 5090\n"
        "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
    )
    shown = " ".join(compat("explain", "-", stdin=log).stdout.split())
    assert "torch==2.99.0+cu132" in shown
    assert "assuming that torch 2.99.0 is published" in shown
