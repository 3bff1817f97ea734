"""Resolves, builds and caches the Python environments in which releases are tested.

A `Recipe` says what is wanted. `resolving.resolve` turns it into a `Lock`, which has the exact
version of every package. `building.provide` gives the environment for that lock, from the cache if
it is there. All installing is done by uv, through `installer.py`.
"""
