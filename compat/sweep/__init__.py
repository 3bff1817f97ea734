"""Turns a matrix into results.

`plan` makes one session for each combination of versions. The `run` package runs those sessions,
and each leaves a journal in its workspace. `record` then makes results from the journals.
"""
