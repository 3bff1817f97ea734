"""Prints what torch itself says of its build and of the GPUs."""

import json

import torch

gpus = []
for index in range(torch.cuda.device_count()):
    gpu = torch.cuda.get_device_properties(index)
    capability = f"{gpu.major}.{gpu.minor}"
    gpus.append({"name": gpu.name, "capability": capability, "memory_mib": gpu.total_memory >> 20})
print(json.dumps({"version": torch.__version__, "cuda": torch.version.cuda, "gpus": gpus}))
