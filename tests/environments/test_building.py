"""Building and caching environments with real uv, against a local index of small wheels."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from filelock import FileLock

from compat.environments import building, cache
from compat.environments.spec import EnvironmentSpec
from compat.errors import UnavailableError
from compat.files import cache_root
from compat.index.uv.errors import UnresolvableError
from compat.sweep.run import devices
from tests.support.real_stack import read_results

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _releases(index):
    index.add("torch", "2.0", requires=["helper>=1"])
    index.add("helper", "1.0")
    index.add("helper", "2.0")
    index.add("transformers", "4.1", requires=["helper<2"])
    index.add("transformers", "4.2")


def build(**pins):
    with building.provide(EnvironmentSpec(pins), print) as environment:
        return environment


def run(compat, **variables):
    Path("compat.toml").write_text(
        "families = 'llama'\nchecks = 'forward'\n[packages]\ntransformers = '4.2'"
    )
    return compat("run", **variables), read_results()["cells"]


def test_an_environment_holds_one_resolution_and_nothing_else(monkeypatch):
    monkeypatch.setenv("UV_VENV_SEED", "1")
    versions = build(torch="2.0", transformers="4.1").versions()
    assert versions == {"helper": "1.0", "torch": "2.0", "transformers": "4.1"}


def test_torch_is_stored_once_even_if_uv_is_told_to_copy(monkeypatch):
    monkeypatch.setenv("UV_LINK_MODE", "copy")
    first, second = (build(torch="2.0", transformers=release) for release in ("4.1", "4.2"))
    assert first.prefix != second.prefix
    assert Path(first.site_packages, "torch/__init__.py").samefile(
        Path(second.site_packages, "torch/__init__.py")
    )


def test_an_environment_is_reused_until_its_lock_changes(index):
    marker = Path(build(torch="2.0").prefix, "marker")
    marker.touch()
    assert Path(build(torch="2.0").prefix, "marker").exists()
    index.add("helper", "3.0")
    assert build(torch="2.0").versions()["helper"] == "3.0"


@pytest.mark.parametrize("damage", ["unsealed", "package added", "python gone"])
def test_a_damaged_environment_is_rebuilt(damage):
    environment = build(torch="2.0")
    marker = Path(environment.prefix, "marker")
    marker.touch()
    if damage == "package added":
        info = Path(environment.site_packages, "stray-1.dist-info")
        info.mkdir()
        (info / "METADATA").write_text("Name: stray\nVersion: 1\n")
    else:
        seal = Path(environment.prefix, "compat-environment.json")
        (seal if damage == "unsealed" else environment.executable).unlink()
    assert build(torch="2.0").versions() == {"helper": "2.0", "torch": "2.0"}
    assert not marker.exists()


def test_conflicting_pins_are_unresolvable():
    with pytest.raises(UnresolvableError, match="depends on helper<2"):
        build(transformers="4.1", helper="2.0")


@pytest.mark.parametrize("pins", [{"torch": "9.9"}, {"absent": "1"}])
def test_what_the_index_lacks_is_not_a_conflict(pins):
    with pytest.raises(UnavailableError):
        build(**pins)


@pytest.mark.parametrize("failure", [401, 403, 404, 429, 500, "wheel gone"])
def test_a_failed_download_is_not_run(compat, index, failure):
    if failure == "wheel gone":
        next(index.folder.glob("torch-*")).unlink()
    else:
        index.failure = failure
    result, cells = run(compat, PIP_INDEX_URL=index.url.replace("://", "://me:hunter2@"))
    assert result.returncode == 3
    assert {cell["status"] for cell in cells} == {"not-run"}
    for path in Path("compat-results").rglob("*.*"):
        assert "hunter2" not in path.read_text()
        assert "127.0.0.1" not in path.read_text()


def test_the_harness_refuses_a_version_other_than_the_pinned_one(compat, index):
    index.projects["transformers"].clear()
    index.add("transformers", "4.2", source="__version__ = '4.1'", requires=["packaging"])
    folder = Path(pytest.importorskip("packaging").__file__).parent
    sources = {f"packaging/{path.name}": path.read_text() for path in folder.glob("*.py")}
    index.add("packaging", "1", files=sources)
    result, cells = run(compat)
    assert result.returncode == 3
    assert cells[0]["detail"] == "transformers is pinned at 4.2, but 4.1 was imported"


def test_a_user_with_no_gpu_is_told_how_to_avoid_cuda(compat, index):
    assert "UV_TORCH_BACKEND" not in run(compat, CUDA_VISIBLE_DEVICES="")[0].stderr
    index.add("torch", "2.1", requires=["nvidia-cublas"])
    index.add("nvidia-cublas", "13.0")
    assert "UV_TORCH_BACKEND=cpu" in run(compat, CUDA_VISIBLE_DEVICES="")[0].stderr


def test_a_borrowed_build_needs_no_index_and_gives_way_only_where_pins_conflict(index):
    index.add("torch", "3.0+custom", requires=["helper>=1", "nvidia-cublas==13.0"])
    index.add("nvidia-cublas", "13.0", files={"nvidia/cublas/__init__.py": ""})
    index.add("nvidia-other", "1.0", files={"nvidia/other/__init__.py": ""})
    host = build(torch="3.0+custom", transformers="4.2")
    del index.projects["torch"], index.projects["nvidia-cublas"]
    pins = {"torch": "3.0+custom", "transformers": "4.1", "nvidia-other": "1.0"}
    spec = EnvironmentSpec(pins, borrowed=("torch",), python=str(host.executable))
    before = sorted(Path(host.site_packages).rglob("*"))
    with building.provide(spec, print) as environment:
        assert environment.versions() == {**pins, "helper": "1.0", "nvidia-cublas": "13.0"}
        code = "import torch, nvidia.cublas, nvidia.other"
        subprocess.run([environment.executable, "-B", "-c", code], check=True)
    cache.CachedEnvironment(Path(environment.prefix).name).remove()
    assert sorted(Path(host.site_packages).rglob("*")) == before


def test_cache_shows_environments_and_prunes_only_idle_ones(compat):
    idle = build(torch="2.0", transformers="4.1")
    foreign = cache_root() / "environments/not-ours"
    foreign.mkdir()
    with building.provide(EnvironmentSpec({"torch": "2.0"}), print) as busy:
        assert "torch 2.0, transformers 4.1" in compat("cache").stdout
        assert "removed: 1. In use, and so kept: 1" in compat("cache", "--prune").stdout
    assert not Path(idle.prefix).exists()
    assert busy.executable.exists()
    assert foreign.exists()


def test_each_gpu_serves_one_session_at_a_time():
    got = []

    def third():
        with devices.lease(["0", "1"]) as gpu:
            got.append(gpu)

    waiting = threading.Thread(target=third)
    with devices.lease(["0", "1"]) as first:
        with devices.lease(["0", "1"]) as second:
            waiting.start()
            waiting.join(0.5)
            assert (first, second, got) == ("0", "1", [])
        waiting.join()
    assert got == ["1"]


def test_python_must_name_an_environment_with_the_stack(compat):
    for nowhere in ("nowhere", "", "~nobody-at-all/python"):
        assert "no such Python" in compat("run", "--python", nowhere).stderr
    result = compat("run", "--python", build(torch="2.0").prefix)
    assert (result.returncode, "has no transformers" in result.stderr) == (2, True)


def test_an_existing_environment_plans_with_no_network(compat, index):
    prefix = build(torch="2.0", transformers="4.1").prefix
    index.requests.clear()
    [session] = json.loads(compat("plan", "--json", "--python", prefix).stdout)["environments"]
    assert session["pins"] == {"torch": "2.0", "transformers": "4.1"}
    assert index.requests == []


def test_sigterm_ends_the_children_and_keeps_a_results_file(index, tmp_path):
    held = tmp_path / "held"
    source = f"import fcntl, time\nf = open({str(held)!r}, 'w')\nfcntl.flock(f, fcntl.LOCK_EX)\n"
    index.add("torch", "3.0", source=source + "f.write('x'); f.flush(); time.sleep(600)")
    command = [sys.executable, "-m", "compat", "run", "--family=llama", "--check=forward"]
    Path("compat.toml").write_text("[packages]\ntorch = '3.0'")
    with subprocess.Popen(command) as sweep:
        while sweep.poll() is None and not (held.exists() and held.read_text()):
            time.sleep(0.1)
        sweep.terminate()
    assert sweep.returncode == 3
    assert {cell["detail"] for cell in read_results()["cells"]} == {"the sweep was interrupted"}
    with FileLock(held, timeout=30) as lock:  # free only once the harness is gone
        assert lock.is_locked
