"""Package indexes: where they are, which releases they hold, and which of those to pick."""
