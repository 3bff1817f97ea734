"""Reads a shared library's needs and exports without loading it."""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat.machine.nvidia import fatbin

_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_WEAK = 2


class UnreadableError(Exception):
    """Not a whole 64-bit ELF file."""


@dataclass(frozen=True)
class Needs:
    libraries: tuple[str, ...]
    search_path: tuple[str, ...]
    symbols: tuple[str, ...]
    glibc: tuple[int, ...]
    libstdcxx: tuple[str, ...]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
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
    # Not get_section_by_name, which would build every section and parse the hash tables.
    names = elf.get_section(elf.get_shstrndx())
    for index in range(elf.num_sections()):
        if names.get_string(elf._get_section_header(index)["sh_name"]) == name:
            return elf.get_section(index)
    return None


def _symbols(elf: Any, *, defined: bool) -> Iterator[bytes]:
    """Unpacked by hand: libtorch has tens of thousands, and pyelftools would take seconds."""
    if (table := _section(elf, ".dynsym")) is None:
        return
    names = table.stringtable.data()
    for start, info, section in _SYMBOL.iter_unpack(table.data()):
        if start and bool(section) == defined and (defined or info >> 4 != _WEAK):
            yield names[start : names.index(0, start)]


def exports(path: Path) -> set[bytes]:
    with _opened(path) as elf:
        return set(_symbols(elf, defined=True))


def needs(path: Path) -> Needs:
    with _opened(path) as elf:
        dynamic, versions = _section(elf, ".dynamic"), _section(elf, ".gnu.version_r")
        tags = list(dynamic.iter_tags()) if dynamic else []
        paths = [
            getattr(tag, key) for tag in tags for key in ("rpath", "runpath") if hasattr(tag, key)
        ]
        wanted = [
            aux.name for _, group in (versions.iter_versions() if versions else ()) for aux in group
        ]
        glibc = [name[6:] for name in wanted if name.startswith("GLIBC_") and name[6].isdecimal()]
        return Needs(
            libraries=tuple(tag.needed for tag in tags if hasattr(tag, "needed")),
            search_path=tuple(
                entry.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", str(path.parent))
                for entries in paths
                for entry in entries.split(":")
            ),
            symbols=tuple(name.decode() for name in _symbols(elf, defined=False)),
            glibc=max((tuple(map(int, each.split("."))) for each in glibc), default=()),
            libstdcxx=tuple(name for name in wanted if name.startswith(("GLIBCXX_", "CXXABI_"))),
        )


def cuda_objects(path: Path) -> Counter[str]:
    with _opened(path) as elf:
        section = _section(elf, ".nv_fatbin")
        if section is None:
            return Counter()
        return fatbin.count_entries(elf.stream, section["sh_offset"], section["sh_size"])
