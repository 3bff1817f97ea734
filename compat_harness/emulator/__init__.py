"""flash-attn's real Python package over a plain-torch kernel, in place of its compiled module."""
