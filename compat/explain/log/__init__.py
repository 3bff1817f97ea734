"""Turns the text of a log into failures, and into the versions that it states."""
