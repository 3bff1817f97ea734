"""The rules that turn a failure into a diagnosis, one module for each kind of failure."""
