"""Lists the architectures in an ELF file's `.nv_fatbin` section, from its entry headers alone."""

import struct
from collections import Counter
from typing import BinaryIO

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<I2xHQ")  # magic, header size, size of the entries
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, header size, payload size, architecture, flags
_KINDS = {1: "compute", 2: "sm"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_MOST_PADDING = 4096


def count_entries(file: BinaryIO, start: int, size: int) -> Counter[str]:
    """How many objects were compiled for each target. Raises ValueError on a damaged section."""
    counts: Counter[str] = Counter()
    position, end = start, start + size
    while end - position >= _CONTAINER.size:
        magic, header, length = _read(file, position, _CONTAINER)
        if magic == 0 and (skipped := _padding(file, position, end)):
            position += skipped
            continue
        stop = position + header + length
        if magic != _MAGIC or header < _CONTAINER.size or stop > end:
            raise ValueError("damaged fat binary")
        position += header
        while stop - position >= _ENTRY.size:
            kind, header, length, architecture, flags = _read(file, position, _ENTRY)
            if header < _ENTRY.size or position + header + length > stop:
                raise ValueError("damaged fat binary entry")
            if kind in _KINDS:
                suffix = next((text for bit, text in _SUFFIXES.items() if flags & bit), "")
                counts[f"{_KINDS[kind]}_{architecture}{suffix}"] += 1
            position += header + length
        position = stop
    return counts


def _read(file: BinaryIO, position: int, layout: struct.Struct) -> tuple[int, ...]:
    file.seek(position)
    data = file.read(layout.size)
    if len(data) < layout.size:
        raise ValueError("fat binary cut short")
    return layout.unpack(data)


def _padding(file: BinaryIO, position: int, end: int) -> int:
    file.seek(position)
    data = file.read(min(_MOST_PADDING, end - position))
    return len(data) - len(data.lstrip(b"\0"))


def general_targets(counts: Counter[str], share: float) -> tuple[str, ...]:
    """Leaves out targets with under `share` of the commonest one's objects.

    torch has a single object for sm_89 beside 475 for sm_86; that makes no sm_89 build.
    """
    most = max(counts.values(), default=0)
    kept = (target for target, count in counts.items() if count >= most * share)
    return tuple(sorted(kept, key=lambda t: (t[0] != "s", int(t.partition("_")[2].rstrip("af")))))
