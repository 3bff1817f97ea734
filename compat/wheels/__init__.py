"""Reads what a package's releases define, from their wheels. Nothing in them is run.

Start at `library`, which lists and fetches releases: `downloads` chooses how, `zipped` reads a
wheel in place, and `stores` keeps its files. `archive` opens a release, and `summary` reads each of
its modules into the classes of `model`. `resolve` looks a name up in those, and `needs` judges
whether a release gives a code base what it uses.
"""
