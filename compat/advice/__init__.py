"""What to do about a problem, as a value, and its check by the resolver."""
