"""Turns a downloaded wheel or sdist into one form: a zip file that is laid out like a wheel."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator

from compat.errors import UnavailableError

# What reading a truncated or corrupt archive can raise.
DAMAGE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError)
# Folders of an sdist that may look like packages, but are not installed.
_NOT_INSTALLED = {"tests", "test", "examples", "benchmarks", "docs", "scripts", "setup"}
_SDIST_METADATA = "PKG-INFO"
_KEPT_ENDINGS = (".py", ".pyi", f"/{_SDIST_METADATA}")


def as_zip(filename: str, content: bytes, package: str) -> bytes:
    """Return a wheel as it is, or a zip of the Python files that an sdist would install."""
    try:
        if filename.endswith(".whl"):
            zipfile.ZipFile(io.BytesIO(content)).close()  # only to see that it opens
            return content
        files = {_installed_path(path): source for path, source in _python_files(content)}
    except DAMAGE_ERRORS as error:
        raise UnavailableError(f"{filename} is damaged") from error

    installed = _installed_top_level(files, package)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path, source in files.items():
            if path.partition("/")[0] in installed:
                archive.writestr(path, source)
        archive.writestr(f"{package}.dist-info/METADATA", files.get(_SDIST_METADATA, b""))
    return packed.getvalue()


def _python_files(sdist: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of the Python files and the metadata in a zip or tar sdist."""
    if zipfile.is_zipfile(io.BytesIO(sdist)):
        with zipfile.ZipFile(io.BytesIO(sdist)) as zipped:
            for path in zipped.namelist():
                if path.endswith(_KEPT_ENDINGS):
                    yield path, zipped.read(path)
        return
    with tarfile.open(fileobj=io.BytesIO(sdist)) as tarred:
        for member in tarred:
            is_python_file = member.name.endswith(_KEPT_ENDINGS) and member.isfile()
            if is_python_file and (file := tarred.extractfile(member)):
                yield member.name, file.read()


def _installed_path(path_in_sdist: str) -> str:
    """Return `peft/config.py` for `peft-0.10.0/src/peft/config.py`."""
    return path_in_sdist.partition("/")[2].removeprefix("src/")


def _installed_top_level(paths: Collection[str], package: str) -> set[str]:
    """Guess which top-level folders and files would be installed, since setup.py is never run."""
    splits = (path.partition("/") for path in paths)
    import_packages = {folder for folder, _, rest in splits if rest == "__init__.py"}
    import_name = package.replace("-", "_")
    if import_name in import_packages:
        return {import_name}
    return (import_packages - _NOT_INSTALLED) | {f"{import_name}.py"}
