"""Renders results as one self-contained page."""
