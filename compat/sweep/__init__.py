"""From a matrix file, through a plan, environments and nox sessions, to results."""
