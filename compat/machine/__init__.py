"""Reads this machine: its GPUs, interpreters and installed packages."""
