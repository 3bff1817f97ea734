"""Keeps the published history: what the checks found in every release of transformers."""
