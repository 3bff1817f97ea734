"""The matrix file, `compat.toml`, which says what to test on which releases."""
