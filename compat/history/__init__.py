"""Reads what a package's releases define, from their wheels. Nothing in them is run.

Start at `library`, which downloads releases. `archive` opens one, and `summary` reads each of its
modules into the classes of `model`. `resolve` looks a name up in those, and `needs` judges whether
a release gives a code base what it uses.
"""
