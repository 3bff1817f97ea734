"""The reasons for and against one attention path on one device.

There is one module for each place where a reason can lie: the kernel's own limits (`kernel_rules`),
the state of its package on this machine (`installation`), and the way that transformers calls it
(`transformers_use`). Each judges a `Candidate`. An *attention path* is one way to compute
attention, such as sdpa or flash-attn 2.
"""
