"""Decides whether a version bump is safe, and if it is not, which release broke it.

A *sweep* runs compat's checks on some combinations of package versions. The *gate* compares the
results of two sweeps, and fails if the second is worse. Commands start in these modules:

- `compare` is `compat gate`, the gate itself.
- `bump` sweeps newer releases and passes them through that gate.
- `bisect` searches one package's releases for the first bad one.
"""
