"""Prints the statuses of gemma3's cells that generate, with compiled decoding off and forced on.

An argument names another back end for torch.compile than inductor, which is slow on a CPU.
"""

import json
import sys
from unittest import mock

import torch._dynamo
import transformers

from compat_harness import adapters
from compat_harness.cells import USUAL_PATHS, Case
from compat_harness.models.families import shipped_families
from compat_harness.runner import Runner

runner = Runner(shipped_families())
usual_config = adapters.plain_generation_config
back_end = {"backend": sys.argv[1], "mode": None} if sys.argv[1:] else {}


def statuses(*, compiled):
    def config_for(model):
        config = usual_config(model)
        # Release 5 compiles with no other cache, whatever the checkpoint asks for.
        config.cache_implementation = "static"
        config.disable_compile = not compiled
        if compiled:
            config.compile_config = transformers.CompileConfig(**back_end)
            config.compile_config._compile_all_devices = True
        return config

    with mock.patch.object(adapters, "plain_generation_config", config_for):
        outcomes = {
            f"{path} {check}": runner.run(Case("gemma3", path, "float32", check))
            for path in USUAL_PATHS
            for check in ("generate", "padding")
        }
    print(*outcomes.items(), sep="\n")
    return {cell: outcome.status for cell, outcome in outcomes.items()}


report = {"plain": statuses(compiled=False), "compiled": statuses(compiled=True)}
print(json.dumps({**report, "graphs": torch._dynamo.utils.counters["stats"]["unique_graphs"]}))
