"""Reads what a Linux shared library needs and exports, without loading it.

Every function raises `UnreadableError` for a damaged file.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat.machine.nvidia import fatbin

_SYMBOL = struct.Struct("<IBxH16x")  # offset of its name, binding and type, index of its section
_WEAK_BINDING = 2  # a library loads even if nothing defines such a symbol
_LARGEST_TEXT = 32_000_000  # bytes
_GLIBC = "GLIBC_"
_LIBSTDCXX = ("GLIBCXX_", "CXXABI_")


class UnreadableError(Exception):
    """The file is not a whole 64-bit ELF file."""


@dataclass(frozen=True)
class Needs:
    """What must be present for a shared library to load."""

    libraries: tuple[str, ...]
    search_path: tuple[str, ...]  # the folders in which it says to look for those
    symbols: tuple[str, ...]
    glibc: tuple[int, ...]  # the oldest glibc that will do, such as (2, 32)
    libstdcxx: tuple[str, ...]  # the versions that libstdc++ must offer, such as "GLIBCXX_3.4.29"


def needs(path: Path) -> Needs:
    """Return what a library needs in order to load."""
    with _opened(path) as elf:
        dynamic = _section(elf, ".dynamic")
        tags = list(dynamic.iter_tags()) if dynamic else []
        versions = list(_needed_versions(elf))
        return Needs(
            libraries=tuple(tag.needed for tag in tags if hasattr(tag, "needed")),
            search_path=tuple(_search_path(tags, path.parent)),
            symbols=tuple(name.decode() for name in _symbols(elf, defined=False)),
            glibc=_newest_glibc(versions),
            libstdcxx=tuple(name for name in versions if name.startswith(_LIBSTDCXX)),
        )


def libraries(path: Path) -> list[str]:
    """Return only the libraries that one is linked to, which is much quicker than `needs`."""
    with _opened(path) as elf:
        dynamic = _section(elf, ".dynamic")
        return [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")] if dynamic else []


def has_gpu_code(path: Path) -> bool:
    """Say whether a library holds code for NVIDIA's GPUs."""
    with _opened(path) as elf:
        return _section(elf, fatbin.SECTION) is not None


def names_in_text(path: Path, pattern: re.Pattern[bytes]) -> list[str]:
    """Return a library's strings that match, such as the names of those that it opens itself."""
    with _opened(path) as elf:
        section = _section(elf, ".rodata")
        if section is None or section["sh_size"] > _LARGEST_TEXT:
            return []
        return sorted({name.decode() for name in pattern.findall(section.data())})


def exports(path: Path) -> set[bytes]:
    """Return the symbols that a library defines. There are too many to be worth decoding."""
    with _opened(path) as elf:
        return set(_symbols(elf, defined=True))


def cuda_objects(path: Path) -> Counter[str]:
    """Count the pieces of GPU code that a library has for each target, such as "sm_86"."""
    with _opened(path) as elf:
        section = _section(elf, fatbin.SECTION)
        if section is None:
            return Counter()
        return fatbin.count_entries(elf.stream, section["sh_offset"], section["sh_size"])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Open an ELF file. It is parsed lazily, so errors from inside the block are caught too."""
    # pyelftools is slow to import, and most commands never need it.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as file:
            elf: Any = ELFFile(file)
            if elf.elfclass != 64 or not elf.little_endian:
                raise ValueError("not 64-bit little-endian")
            yield elf
    except (OSError, ELFError, ValueError, OverflowError, struct.error) as error:
        raise UnreadableError(f"{path.name} is damaged or cut short") from error


def _section(elf: Any, name: str) -> Any:
    # pyelftools' get_section_by_name would build every section, and parse the hash tables.
    names = elf.get_section(elf.get_shstrndx())
    for index in range(elf.num_sections()):
        if names.get_string(elf._get_section_header(index)["sh_name"]) == name:
            return elf.get_section(index)
    return None


def _symbols(elf: Any, *, defined: bool) -> Iterator[bytes]:
    """Yield the symbols that the library defines, or else those that it cannot load without."""
    table = _section(elf, ".dynsym")
    if table is None:
        return
    names = table.stringtable.data()
    # They are unpacked by hand: libtorch has tens of thousands, and pyelftools would take seconds.
    for name_start, info, section_index in _SYMBOL.iter_unpack(table.data()):
        is_defined = section_index != 0
        is_needed = not is_defined and info >> 4 != _WEAK_BINDING
        if name_start and (is_defined if defined else is_needed):
            yield names[name_start : names.index(0, name_start)]


def _search_path(tags: list[Any], own_folder: Path) -> Iterator[str]:
    """Yield the folders of the library's RPATH and RUNPATH, where $ORIGIN is its own folder."""
    for tag in tags:
        for kind in ("rpath", "runpath"):
            if hasattr(tag, kind):
                for folder in getattr(tag, kind).split(":"):
                    yield folder.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", str(own_folder))


def _needed_versions(elf: Any) -> Iterator[str]:
    """Yield the versions that the library asks of other libraries, such as "GLIBC_2.32"."""
    if section := _section(elf, ".gnu.version_r"):
        for _library, versions in section.iter_versions():
            yield from (version.name for version in versions)


def _newest_glibc(versions: list[str]) -> tuple[int, ...]:
    """Return the highest glibc among these versions. Some, like GLIBC_PRIVATE, have no number."""
    suffixes = [name.removeprefix(_GLIBC) for name in versions if name.startswith(_GLIBC)]
    numbered = [suffix.split(".") for suffix in suffixes if suffix[:1].isdecimal()]
    return max((tuple(map(int, parts)) for parts in numbered), default=())
