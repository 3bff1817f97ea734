"""The matrix file, `compat.toml`, which says what to test on which releases.

`loading.py` reads it, `schema.py` lists its keys, and `values.py` validates each kind of value.
`axes.py` expands its `[packages]` table into combinations of exact versions.
`starting.py` writes a first one, for `compat init`.
"""
