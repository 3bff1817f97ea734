"""Keeps the published history: what the checks found in every release of transformers.

`planning` says which cells each release is to have, `adding` runs those that are missing, and
`folder` stores them, one file for each release. `reading` loads them all, and `grouping` sorts the
red and changed ones into the `groups`. `tools/history/__main__.py` is the command for all this.

This is not `compat.wheels`, which reads what a package's releases define, and runs nothing.
"""
