"""The former name of `compat.machine.gpus`."""

from compat.machine.gpus import read

__all__ = ["read"]
