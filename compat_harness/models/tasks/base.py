"""What a kind of model must provide so that the checks can run it.

The planner imports tasks where torch is not installed, so methods import it when they run.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Dict, TypeVar

from compat_harness.cells import Status, Stop
from compat_harness.models.tasks.feed import Feed

if TYPE_CHECKING:
    from torch import Tensor

# The keyword arguments of one call to a model, for a batch of two examples.
Inputs = Dict[str, Any]
SameTask = TypeVar("SameTask", bound="Task")


@dataclass(frozen=True)
class EquivalentCall:
    """Another way to call a model, which must not change some part of its usual outputs."""

    label: str  # such as "a padding mask"
    inputs: Inputs
    unchanged: tuple[slice, ...] = ()  # the part of the outputs to compare; empty for all
    cache: bool = True


@dataclass(frozen=True)
class Task:
    """A kind of model: how to load it, what to feed it, and what to read from it.

    This base class runs one pass over its feed. Subclasses add tokens, and what goes with them.
    """

    key: ClassVar[str]  # how a recipe refers to it
    name: ClassVar[str]  # what users know it by. Several tasks may share one.
    auto_class: ClassVar[str] = "AutoModel"  # loads it, if its config names no class that exists
    has_cache: ClassVar[bool] = False  # whether its `forward` takes `use_cache`
    needs_feed: ClassVar[bool] = True  # whether tokens and logits are not enough to run it

    feed: Feed = Feed()  # noqa: RUF009 (a feed is never changed)

    @property
    def output_name(self) -> str:
        """Return what messages call the outputs that the checks compare."""
        return "outputs" if self.feed.outputs else "logits"

    def with_feed(self: SameTask, feed: Feed) -> SameTask:
        """Return this task as it is for one particular model."""
        return replace(self, feed=feed)

    def inputs(self, model: Any, device: str) -> Inputs:
        """Return the usual inputs: a fixed batch, in the form that a processor gives."""
        from compat_harness import adapters

        return self.feed.tensors(adapters.dtype_of(model), device)

    def smallest_inputs(self, model: Any, device: str) -> Inputs:
        """Return inputs for a cheap pass, which only has to show what code the model runs."""
        return self.inputs(model, device)

    def equivalent_calls(self, model: Any, device: str) -> list[EquivalentCall]:
        """Return calls that reach other code than each other, yet must give the usual outputs."""
        return [EquivalentCall("the usual inputs", self.inputs(model, device))]

    def loss(self, outputs: Tensor, inputs: Inputs) -> Tensor:
        """Return one number that depends on every output, to take gradients of."""
        import torch

        # Uneven weights, since a plain sum of normalised outputs is a constant.
        weights = torch.cos(torch.arange(outputs.numel(), device=outputs.device) * 2.4)
        return (outputs.float().flatten() * weights).sum() / outputs.numel() ** 0.5

    def training_batch(self, model: Any) -> Inputs:
        """Return a batch for `Trainer`, with labels, on the CPU."""
        raise NotImplementedError(f"a model of the task {self.key} has no labels to train on")

    def raw_output(self, model: Any, inputs: Inputs, *, cache: bool = True) -> Any:
        """Run a forward pass, and return all that the model returns."""
        import torch

        from compat_harness import adapters

        if self.has_cache and not cache and adapters.can_switch_cache_off(model):
            inputs = {**inputs, "use_cache": False}
        if self.feed.arguments:
            torch.default_generator.manual_seed(0)  # some models mask or sample even in eval mode
        return model(**inputs)

    def call(self, model: Any, inputs: Inputs, *, cache: bool = True) -> Tensor:
        """Run a forward pass, and return the outputs to compare, with their gradient history."""
        import torch

        output = self.raw_output(model, inputs, cache=cache)
        if not self.feed.outputs:
            return unmasked(output.logits)
        parts = [
            unmasked(_field_of(output, name)) / magnitude
            for name, magnitude in self.feed.outputs.items()
        ]
        return parts[0] if len(parts) == 1 else torch.cat([part.flatten() for part in parts])

    def outputs(self, model: Any, inputs: Inputs, *, cache: bool = True) -> Tensor:
        """Run a forward pass, and return its outputs in float32 on the CPU, ready to compare."""
        import torch

        with torch.no_grad():
            return self.call(model, inputs, cache=cache).float().cpu()

    def usual_outputs(self, model: Any, device: str) -> Tensor:
        """Return the outputs for the usual inputs. These are what goldens record."""
        return self.outputs(model, self.inputs(model, device))


def output_fields(output: Any) -> dict[str, Tensor]:
    """Return the floating-point tensors in a model's output, by name.

    A field that is a list, such as a backbone's feature maps, is represented by its last tensor.
    """
    import torch

    fields = dict(output.items()) if hasattr(output, "items") else {"output": output}
    found = {}
    for name, value in fields.items():
        tensor = value
        while isinstance(tensor, (list, tuple)) and tensor:
            tensor = tensor[-1]
        if isinstance(tensor, torch.Tensor) and tensor.is_floating_point() and tensor.numel():
            found[name] = tensor
    return found


def _field_of(output: Any, name: str) -> Tensor:
    fields = output_fields(output)
    if name not in fields:
        raise Stop(Status.NOT_RUN, f"this release's output has no {name}, which the checks compare")
    return fields[name]


def unmasked(scores: Tensor) -> Tensor:
    """Put zero where a model rules a choice out with the lowest score that there is.

    Such a value is no fault, and would dwarf all the others. A row with no choice left stays.
    """
    import torch

    is_masked = scores <= torch.finfo(scores.dtype).min
    if scores.ndim == 0 or not is_masked.any():
        return scores
    return scores.masked_fill(is_masked & ~is_masked.all(dim=-1, keepdim=True), 0)
