"""Reads NVIDIA's GPUs, driver and compiled kernels. Other packages use `machine.gpus`."""
