"""Runs planned sessions: the pool of nox processes, one session's work, and its supervisor."""
