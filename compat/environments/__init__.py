"""Resolves, builds and caches the environments in which releases are tested."""
