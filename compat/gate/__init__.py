"""Decides whether a version bump is safe, and if it is not, which release broke it.

Three commands start here. `compare` is `compat gate`, which judges one sweep against another.
`bump` sweeps newer releases and passes them through that gate. `bisect` searches one package's
releases for the first bad one.
"""
