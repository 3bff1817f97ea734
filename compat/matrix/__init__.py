"""The matrix file: its keys, their validation, and its package axes."""
