"""The results of a sweep: their model, their file, and keeping private text out of both."""
