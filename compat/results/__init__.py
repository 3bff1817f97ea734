"""The results file: its model, and how it is read, written and merged."""
