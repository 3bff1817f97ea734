"""Finds which releases of a package exist, on the indexes that the user's installer would use."""
