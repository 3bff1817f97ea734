"""What maintainers run: the history's builder, and the generators of the shipped tables."""
