"""What is rebuilt on this machine under the same version is installed anew."""

import io
import os
import tarfile
from pathlib import Path

import pytest

from compat.environments import building, flash
from compat.environments.spec import EnvironmentSpec
from compat.index.sources import Sources
from compat.machine.snapshot import Gpu
from tests.support.local_index import write_wheel

pytestmark = pytest.mark.slow

# A build backend that hands over the wheel that lies beside it.
BACKEND = """
import glob, shutil
def build_wheel(folder, *arguments, **options):
    [wheel] = glob.glob("*.whl")
    shutil.copy(wheel, folder)
    return wheel
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'


def build_wheel(text, name="lib", version="1.0", **options):
    wheel = write_wheel(Path("dist").absolute(), name, version, source=text, **options)
    os.utime(wheel, (1e9, 1e9))  # as a reproducible build does
    return wheel


def write_sdist(stem, files):
    Path("dist").mkdir(exist_ok=True)
    with tarfile.open(f"dist/{stem}.tar.gz", "w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{stem}/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def build_sdist(text):
    wheel = write_wheel(Path("scratch"), "lib", "1.0", source=text)
    files = {"pyproject.toml": PYPROJECT.encode(), "backend.py": BACKEND.encode()}
    write_sdist("lib-1.0", {**files, wheel.name: wheel.read_bytes()})


def installed(spec):
    with building.provide(spec, print) as environment:
        return Path(environment.site_packages, "lib/__init__.py").read_text()


@pytest.mark.parametrize(
    ("build", "way"),
    [(build_wheel, way) for way in ("matrix", "pip", "uv.toml", "address")]
    + [(build_sdist, way) for way in ("matrix", "address")],
)
def test_a_rebuilt_file_is_installed_anew(index, monkeypatch, build, way):
    build("# first")
    [file] = Path("dist").absolute().iterdir()
    if way == "pip":
        monkeypatch.setenv("PIP_FIND_LINKS", "dist")
    if way == "uv.toml":
        Path("uv.toml").write_text('find-links = ["dist"]')
        Path("below").mkdir()
    sources = Sources(find_links=(str(file.parent),) if way == "matrix" else ())
    addresses = {"lib": file.as_uri()} if way == "address" else {}
    spec = EnvironmentSpec({"lib": "1.0"}, sources=sources, addresses=addresses)
    for text in ("# first", "# again"):
        build(text)
        with monkeypatch.context() as patch:
            patch.chdir("below" if way == "uv.toml" else ".")
            assert text in installed(spec)


def test_a_rebuilt_wheels_new_dependency_is_installed(index):
    index.add("other", "1.0")
    spec = EnvironmentSpec({"lib": "1.0"}, sources=Sources(find_links=("dist",)))
    for requires in ([], ["other"]):
        build_wheel("", requires=requires)
        with building.provide(spec, print) as environment:
            assert list(environment.versions()) == ["lib", *requires]


@pytest.mark.parametrize("capability", ["8.0", "7.5"])  # the real build, and the Python half
def test_a_rebuilt_flash_attn_is_installed_anew(index, capability):
    version = "__version__ = '2.8.0+cu128'\ncuda = '12.8'"
    index.add("torch", "2.8.0", files={"torch/__init__.py": "", "torch/version.py": version})
    index.add("einops", "1.0")
    pins = {"torch": "2.8.0", "flash-attn": "2.8.3"}
    spec = EnvironmentSpec(pins, sources=Sources(find_links=("dist",)))
    for text in ("# first", "# again"):
        build_wheel(text, "flash-attn", "2.8.3+cu12torch2.8cxx11abitrue")
        write_sdist("flash_attn-2.8.3", {"flash_attn/__init__.py": text.encode()})
        with building.provide(spec, print) as environment:
            got = flash.provide(spec, environment, [Gpu("GPU", capability)], print)
            assert text in (got.folder / "flash_attn/__init__.py").read_text()


@pytest.mark.real
def test_a_project_is_installed_as_it_is_now():
    Path("mine/lib").mkdir(parents=True)
    Path("mine/pyproject.toml").write_text('[project]\nname = "lib"\nversion = "1.0"')
    Path("mine/lib/__init__.py").write_text("# first")
    Path("mine/lib/deleted.py").touch()
    spec = EnvironmentSpec({}, project=(f"lib @ {Path('mine').absolute().as_uri()}",))
    assert installed(spec) == "# first"
    Path("mine/lib/__init__.py").write_text("# again")
    Path("mine/lib/deleted.py").unlink()
    with building.provide(spec, print) as environment:
        modules = Path(environment.site_packages).glob("lib/*.py")
        assert {file.name: file.read_text() for file in modules} == {"__init__.py": "# again"}
