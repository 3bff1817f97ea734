"""Runs checks that go through torch.compile, and prints each one's status and detail.

Dynamo is what these cases are about. Inductor's C++ takes minutes, so it is left out.
"""

import json
from unittest import mock

import torch
import transformers
from transformers.integrations import flex_attention

from compat_harness import adapters
from compat_harness.cells import FLEX, Case
from compat_harness.models.families import shipped_families
from compat_harness.runner import Runner

runner = Runner(shipped_families())
plain_config = adapters.plain_generation_config
real_compile = torch.compile
graphs = []


def counting_backend(graph, inputs):
    graphs.append(graph)
    return graph


def compiled_decoding(model):
    config = plain_config(model)
    config.cache_implementation = "static"
    config.compile_config = transformers.CompileConfig(True, backend=counting_backend, mode=None)
    config.compile_config._compile_all_devices = True
    return config


def run(family, attention, check):
    outcome = runner.run(Case(family, attention, "float32", check))
    return [outcome.status, outcome.detail]


def refuses_head_dim(*arguments, **options):
    raise RuntimeError(
        "LoweringException: NotImplementedError: NYI: embedding dimension of the query, key, and "
        "value must be at least 16 but got E=8 and Ev=8\n  target: flex_attention"
    )


def without_flex(query, key, value, **options):
    return torch.zeros_like(query)


report = {}
# A cell needs a graph for each of its prompts, so the second fails unless dynamo was reset.
with mock.patch.object(adapters, "plain_generation_config", compiled_decoding):
    with torch._dynamo.config.patch(cache_size_limit=2):
        report["decoding"] = [run("llama", path, "generate")[0] for path in ("eager", "sdpa")]
    report["graphs"] = len(graphs)

with mock.patch("torch.compile", lambda f, **options: real_compile(f, backend="eager")):
    report["uncompiled"] = run("llama", FLEX, "forward")
for name, stand_in in {"head dim": refuses_head_dim, "never called": without_flex}.items():
    replaced = mock.patch.object(flex_attention, "compile_friendly_flex_attention", stand_in)
    with replaced, mock.patch("torch.compile", lambda f, **options: f):
        report[name] = run("llama", FLEX, "forward")
print(json.dumps(report))
