"""Checks that the outputs stay the same when accelerate keeps one layer on disk.

An offloaded weight sits on torch's `meta` device, where it has a shape and no values. A hook that
accelerate puts on its module reads the values in for each forward pass.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from compat_harness.cells import Case, Outcome, Status, Stop
from compat_harness.checks import Check, Prerequisite, Use
from compat_harness.measure.comparison import verdict
from compat_harness.measure.scratch import scratch_folder

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench


def _run(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    if not bench.family.is_frozen and getattr(model, "_no_split_modules", None) is None:
        return Outcome(Status.UNSUPPORTED, "this model does not declare that it takes a device_map")
    expected = bench.task.usual_outputs(model, bench.device)
    if bench.wrap:  # a device map names the stock model's modules, not the wrapper's
        model = bench.wrapped_by(None).load(case)
    device_map = _map_last_layer_to_disk(model, "cpu" if bench.device == "cpu" else 0)
    del model  # two copies of real weights may not fit

    with scratch_folder() as folder:
        model = bench.load(case, device_map=device_map, offload_folder=folder)
        if not any(weight.is_meta for weight in model.parameters()):
            return Outcome(Status.MISMATCH, "device_map was ignored: no weight is on disk")
        stranded = _modules_never_read_in(model) if bench.wrap else []
        if stranded:  # torch would compute with whatever the memory held
            detail = f"{stranded[0]} is left on the meta device, with no values"
            return Outcome(Status.MISMATCH, detail)
        actual = bench.task.usual_outputs(model, bench.device)

    subject = f"{bench.task.output_name} with a layer on disk against all in memory"
    return verdict([bench.compare_outputs(subject, actual, expected, case.dtype)])


def _modules_never_read_in(model: Any) -> list[str]:
    """Return the modules that have a weight on the meta device, and no hook to read it in."""
    return [
        name
        for name, module in model.named_modules()
        if any(weight.is_meta for weight in module.parameters(recurse=False))
        and not hasattr(module, "_hf_hook")
    ]


def _map_last_layer_to_disk(model: Any, device: str | int) -> dict[str, str | int]:
    """Return a `device_map` with the last layer on disk, and everything else on the device.

    A map must cover each tensor exactly once. So this walks down to the layer, and at each step
    names everything that lies beside the way.
    """
    last_layer = _name_of_last_layer(model)
    device_map: dict[str, str | int] = {}
    parent, prefix = model, ""
    for step in last_layer.split("."):
        members = [
            *parent.named_children(),
            *parent.named_parameters(recurse=False),
            *parent.named_buffers(recurse=False),
        ]
        device_map.update({prefix + name: device for name, _ in members if name != step})
        parent, prefix = parent.get_submodule(step), f"{prefix}{step}."
    device_map[last_layer] = "disk"
    return device_map


def _name_of_last_layer(model: Any) -> str:
    """Return a name such as "model.layers.1". The first list of modules is taken for the layers."""
    import torch

    for name, module in model.named_modules():
        if isinstance(module, torch.nn.ModuleList) and list(module[-1:].parameters()):
            return f"{name}.{len(module) - 1}"
    raise Stop(Status.UNSUPPORTED, "this model has no list of layers, so none can be put on disk")


CHECK = Check(
    "offload",
    _run,
    Use.INFERENCE,
    symptom="offloading a layer changes the outputs",
    only_in="offloading",
    needs=(Prerequisite.ACCELERATE,),
)
