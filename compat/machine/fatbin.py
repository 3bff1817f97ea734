"""The former name of `compat.machine.nvidia.fatbin`."""

from compat.machine.nvidia.fatbin import count_entries, general_targets

__all__ = ["count_entries", "general_targets"]
