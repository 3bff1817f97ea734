import subprocess
import sys
import zipfile

from uv import find_uv_bin

from compat.machine.interpreter import python_in
from tests.support.real_stack import ROOT


def test_the_wheel_has_its_data_and_works_outside_the_checkout(tmp_path):
    subprocess.run([find_uv_bin(), "build", "--out-dir", tmp_path, ROOT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    assert {
        "compat/facts/defects.toml",
        "compat/defects/ledger.json.gz",
        "compat/matrices/default.toml",
        "compat/report/html/templates/style.css",
        "compat_harness/checkpoints/llama/goldens.safetensors",
        "compat_harness/models/recipes/recipes.zip",
    } <= set(zipfile.ZipFile(wheel).namelist())
    subprocess.run([find_uv_bin(), "venv", "--python", sys.executable, "env"], check=True)
    python = python_in(tmp_path / "env")
    subprocess.run([find_uv_bin(), "pip", "install", "--python", python, wheel], check=True)
    exact = ["--with", "transformers==4.57.6", "--with", "accelerate==1.12.0"]
    plan = subprocess.check_output([python, "-m", "compat", "plan", *exact], text=True)
    assert plan.startswith("Environments: 1.")
    lookup = [python, "-m", "compat", "defects", "gemma2", "--release", "4.57.6"]
    assert "softcap" in subprocess.run(lookup, capture_output=True, text=True).stdout
    assert not list((tmp_path / "env").rglob("torch-*.dist-info"))
