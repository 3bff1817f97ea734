"""Runs flash-attn 2 on a machine with no GPU.

flash-attn is a Python package over one compiled module, `flash_attn_2_cuda`. The emulator keeps
the release's real Python code, and replaces only that module with plain torch. So it shows whether
transformers calls flash-attn rightly, but says nothing about the CUDA kernels themselves.

`setup.install` is the way in. `extension` is the replacement module: `signatures` names a call's
arguments, `refusals` rejects what the real one would, `launch` copies its quirks, and `kernel` does
the arithmetic. `selftest` checks the whole before it is used.
"""
