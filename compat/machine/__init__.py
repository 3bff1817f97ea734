"""Reads a machine: its GPUs, its Python environments and the packages installed in them.

Most of this package fills in a `snapshot.Snapshot`, either from this machine (`local.py`) or from
text that describes another (`pasted.py`). Nothing here imports the packages that it reads.
"""
