"""Finds what a code base uses of a library, and which releases lack it. Nothing is run."""
