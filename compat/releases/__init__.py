"""Package indexes: where they are, and which releases they hold."""
