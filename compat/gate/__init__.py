"""Compares the results of two sweeps, and fails if the second is worse."""
