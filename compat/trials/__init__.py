"""Runs cells or a command under other pins, and searches for the change to blame."""
