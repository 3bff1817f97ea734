"""Runs flash-attn 2 on a machine with no GPU.

flash-attn is a Python package over one compiled module, `flash_attn_2_cuda`. The emulator keeps
the release's real Python code, and replaces only that module with plain torch. So it shows whether
transformers calls flash-attn rightly, but says nothing about the CUDA kernels themselves.
"""
