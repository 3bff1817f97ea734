"""Resolves, builds and caches the Python environments in which releases are tested.

`resolving.resolve` turns an `EnvironmentSpec` into a `Lock`, and `building.provide` gives that
lock's environment. Environments share their files, as hard links into uv's cache, so `sealing` and
`contents` watch for damage.
"""
