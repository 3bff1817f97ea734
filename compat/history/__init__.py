"""Reads what a package's releases define from their wheels. Nothing is run."""
