"""Finds which GPU architectures a CUDA binary has kernels for.

nvcc puts GPU code in an ELF section named `.nv_fatbin`. That is a run of containers, one for each
source file, and a container has an entry for each target that the file was compiled for. A
target is machine code, such as "sm_86", or PTX that the driver compiles, such as "compute_90".
Only the headers are read, since the section can run to gigabytes.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

SECTION = ".nv_fatbin"
_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<I2xHQ")  # magic, header size, size of the entries
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, header size, payload size, architecture, flags
_PREFIX_OF_KIND = {1: "compute", 2: "sm"}
# Code for "sm_90a" runs on that one architecture, and code for "sm_100f" on that one family.
_SUFFIX_OF_FLAG = {0x100000: "a", 0x200000: "f"}
_PADDING_READ_AT_ONCE = 4096


def count_entries(file: BinaryIO, start: int, size: int) -> Counter[str]:
    """Count the entries for each target in a section. Raise ValueError if it is damaged."""
    counts: Counter[str] = Counter()
    position, section_end = start, start + size
    while section_end - position >= _CONTAINER.size:
        magic, header_size, entries_size = _unpack_at(file, position, _CONTAINER)
        if magic == 0 and (padding := _count_zeros(file, position, section_end)):
            position += padding  # the linker aligns each container
            continue
        container_end = position + header_size + entries_size
        if magic != _MAGIC or header_size < _CONTAINER.size or container_end > section_end:
            raise ValueError("damaged fat binary")
        counts.update(_targets_in(file, position + header_size, container_end))
        position = container_end
    return counts


def _targets_in(file: BinaryIO, position: int, container_end: int) -> Iterator[str]:
    while container_end - position >= _ENTRY.size:
        kind, header_size, payload_size, architecture, flags = _unpack_at(file, position, _ENTRY)
        position += header_size + payload_size
        if header_size < _ENTRY.size or position > container_end:
            raise ValueError("damaged fat binary entry")
        if kind in _PREFIX_OF_KIND:
            suffix = next((text for flag, text in _SUFFIX_OF_FLAG.items() if flags & flag), "")
            yield f"{_PREFIX_OF_KIND[kind]}_{architecture}{suffix}"


def _unpack_at(file: BinaryIO, position: int, layout: struct.Struct) -> tuple[int, ...]:
    file.seek(position)
    data = file.read(layout.size)
    if len(data) < layout.size:
        raise ValueError("fat binary cut short")
    return layout.unpack(data)


def _count_zeros(file: BinaryIO, position: int, end: int) -> int:
    file.seek(position)
    data = file.read(min(_PADDING_READ_AT_ONCE, end - position))
    return len(data) - len(data.lstrip(b"\0"))


def general_targets(counts: Counter[str], share: float) -> tuple[str, ...]:
    """Return the targets that have at least `share` as many entries as the commonest one.

    torch has a single entry for sm_89 beside 475 for sm_86, and that makes it no sm_89 build.
    """
    most = max(counts.values(), default=0)
    general = [target for target, count in counts.items() if count >= most * share]
    return tuple(sorted(general, key=_listing_order))


def _listing_order(target: str) -> tuple[bool, int]:
    """Sort machine code before PTX, and each from the oldest architecture."""
    prefix, _, architecture = target.partition("_")
    return prefix != "sm", int(architecture.rstrip("af"))
