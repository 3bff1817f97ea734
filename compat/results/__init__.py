"""The results of a sweep: their model, their file, and keeping private text out of both.

A *sweep* runs compat's checks on each combination of package versions that the user lists.
"""
