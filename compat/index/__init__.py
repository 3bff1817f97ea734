"""Finds which releases of a package exist, on the indexes that the user's installer would use.

`sources` and `settings` say where the indexes are, and `client` talks to one. `index` lists and
downloads releases, `installable` says which can be installed here, and `selection` picks some.
"""
