"""What a library defined in each release, and what a code base uses of it. Nothing is run."""
