"""flash-attn as an axis: emulated from its real sdists, or installed where a GPU can run it."""

import io
import tarfile
from pathlib import Path

import pytest

from compat.environments import building, flash
from compat.environments.recipe import Recipe
from compat.machine.snapshot import Gpu
from compat.releases.index import Index
from compat.releases.sources import Sources
from tests.support.real_stack import PYTHON, read_results, run_inside


@pytest.mark.real
@pytest.mark.parametrize("version", ["2.3.0", "2.6.3", "2.8.3.post2"])
def test_the_emulator_refuses_as_the_real_module_does_and_its_self_test_bites(version):
    recipe = Recipe({"torch": "2.13.0", "flash-attn": version}, ("packaging",), python=PYTHON)
    with building.provide(recipe, print) as environment:
        folder = flash.provide(recipe, environment, (), print).folder
        report = run_inside(environment.executable, "emulator_trials.py", folder)
        assert "flash-attn" not in environment.versions()
    assert report == {
        "float32": "FlashAttention only support fp16 and bf16 data type",
        "head dim": "FlashAttention forward only supports head dimension at most 256",
        "int64 starts": "cu_seqlens must have dtype int32",
        "shape": [6, 2, 12],
        "wide window": "the emulator failed its self-test with []",
        "wrong backward": "the emulator failed its self-test with ['causal', 'softmax_scale']",
        "undeclared": "flash-attn 2.9 cannot be emulated; 2.3.0 to 2.8.3.post2 can",
    }


@pytest.mark.real
def test_a_sweep_finds_the_flash_defects_and_never_calls_them_measured(compat):
    Path("compat.toml").write_text(
        f"""
        families = ["llama", "mistral", "gemma2"]
        attention = ["flash_attention_2", "flash_attention_3"]
        checks = ["golden", "padding", "packing", "backward"]
        gpus = ["T4", "a100"]
        packages = {{ torch = "2.13.0", transformers = ["4.52.4", "4.57.6"], flash-attn = "2.5.8" }}
        install.python = "{PYTHON}"
        """
    )
    result = compat("run", CUDA_VISIBLE_DEVICES="")
    results = read_results()
    cells = [cell for cell in results["cells"] if cell["attention"] == "flash_attention_2"]
    wrong = {(c["pins"]["transformers"], c["family"]) for c in cells if c["status"] != "pass"}
    assert wrong == {("4.52.4", "mistral"), ("4.52.4", "gemma2"), ("4.57.6", "gemma2")}
    assert {(cell["evidence"], cell["device"]) for cell in cells} == {("emulated", "cpu")}
    assert {cell["status"] for cell in results["cells"] if cell not in cells} == {"unsupported"}
    assert (result.returncode, "ok~" in result.stdout, "measured" in result.stdout) == (
        0,
        True,
        False,
    )
    predicted = {
        (p["gpu"], p["family"]): p["status"]
        for p in results["predictions"]
        if (p["pins"]["transformers"], p["attention"]) == ("4.57.6", "flash_attention_2")
    }
    assert predicted["t4", "llama"] == "unsupported"
    assert predicted["a100", "llama"] == "runs"
    assert predicted["a100", "gemma2"] == "wrong-output"


def add_sdist(index, version):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name in ("flash_attn/__init__.py", "flash_attn/../../escaped.py", "setup.py"):
            archive.addfile(tarfile.TarInfo(f"flash_attn-{version}/{name}"))
    name = f"flash_attn-{version}.tar.gz"
    (index.folder / name).write_bytes(data.getvalue())
    entry = {"filename": name, "url": f"/files/{name}", "hashes": {}}
    index.projects.setdefault("flash-attn", []).append(entry)


@pytest.mark.parametrize(
    ("capability", "built_for", "emulated"),
    [("8.0", "cu12torch2.8", False), ("8.0", "cu12torch2.7", True), ("7.5", "cu12torch2.8", True)],
)
def test_the_real_build_is_used_only_where_it_fits(
    index, monkeypatch, capability, built_for, emulated
):
    monkeypatch.setattr(flash, "_RELEASES", index.url)
    version = "__version__ = '2.8.0+cu128'\ncuda = '12.8'"
    index.add("torch", "2.8.0", files={"torch/__init__.py": "", "torch/version.py": version})
    index.add("einops", "1.0")
    index.add("flash-attn", f"2.8.3+{built_for}cxx11abitrue", source="REAL = True")
    add_sdist(index, "2.8.3")
    recipe = Recipe({"torch": "2.8.0", "flash-attn": "2.8.3"})
    with building.provide(recipe, print) as environment:
        got = flash.provide(recipe, environment, [Gpu("GPU", capability)], print)
    assert got.emulated is emulated
    assert ("REAL" in (got.folder / "flash_attn/__init__.py").read_text()) is not emulated
    assert not list(Path().rglob("escaped.py"))


def test_a_damaged_download_is_not_used(index):
    index.add("einops", "1.0")
    add_sdist(index, "2.8.3")
    index.projects["flash-attn"][0]["hashes"] = {"sha256": "0" * 64}
    with pytest.raises(Exception, match="is damaged"):
        Index(Sources()).source_of("flash-attn", "2.8.3")
