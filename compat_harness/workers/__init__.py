"""How compat's processes and the harness's deal with each other. Nothing here runs a model."""
