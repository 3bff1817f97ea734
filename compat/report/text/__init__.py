"""Renders answers for a terminal, and as Markdown."""
