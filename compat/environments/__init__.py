"""Resolves, builds and caches the Python environments in which releases are tested.

A `Recipe` says what is wanted. `resolving.resolve` turns it into a `Lock`, which has the exact
version of every package. `building.provide` gives the environment for that lock, from the cache if
it is there. All installing is done by uv, through `installer.py`.

Environments share their files, as hard links into uv's cache, so `sealing` and `contents` watch for
damage. Three kinds of package need more than uv: flash-attn (`flash`), one from the user's own
environment (`borrowing`), and one from a git ref (`refs`).
"""
