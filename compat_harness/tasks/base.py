"""What a kind of model must provide so that the checks can run it.

The planner imports tasks where torch is not installed, so methods import it when they run.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Dict, Mapping

if TYPE_CHECKING:
    from torch import Tensor

# The keyword arguments of one call to a model. Each tensor has one row for each example.
Inputs = Dict[str, Any]


@dataclass(frozen=True)
class EquivalentCall:
    """Another way to call a model, which must not change some part of its usual outputs."""

    label: str  # such as "a padding mask"
    inputs: Inputs
    unchanged: tuple[slice, ...] = ()  # the part of the outputs to compare; empty for all
    cache: bool = True


class Task(ABC):
    """A kind of model: how to load it, what to feed it, and what to read from it."""

    name: str
    auto_class: str  # the name of the transformers class that loads it
    output_name = "logits"  # the attribute of the model's output that the checks compare
    has_cache = False  # whether its `forward` takes `use_cache`

    @abstractmethod
    def recognises(self, config: Mapping[str, Any]) -> bool:
        """Say whether a checkpoint with this config.json is of this kind."""

    @abstractmethod
    def inputs(self, model: Any, device: str) -> Inputs:
        """Return the usual inputs: a fixed batch, in the form that a processor gives."""

    @abstractmethod
    def smallest_inputs(self, model: Any, device: str) -> Inputs:
        """Return inputs for a cheap pass, which only has to show what code the model runs."""

    @abstractmethod
    def equivalent_calls(self, model: Any, device: str) -> list[EquivalentCall]:
        """Return calls that reach other code than each other, yet must give the usual outputs."""

    @abstractmethod
    def loss(self, outputs: Tensor, inputs: Inputs) -> Tensor:
        """Return one number that depends on the outputs, to take gradients of."""

    @abstractmethod
    def training_examples(self, model: Any) -> list[Inputs]:
        """Return a dataset for `Trainer`, with labels, on the CPU."""

    def why_unfit(self, config: Mapping[str, Any]) -> str | None:
        """Return why the installed release cannot run this checkpoint as this task, if so."""
        return None

    def call(self, model: Any, inputs: Inputs, *, cache: bool = True) -> Tensor:
        """Run a forward pass, and return its outputs with their gradient history."""
        if self.has_cache and not cache:
            inputs = {**inputs, "use_cache": False}
        return getattr(model(**inputs), self.output_name)

    def outputs(self, model: Any, inputs: Inputs, *, cache: bool = True) -> Tensor:
        """Run a forward pass, and return its outputs in float32 on the CPU, ready to compare."""
        import torch

        with torch.no_grad():
            return self.call(model, inputs, cache=cache).float().cpu()

    def usual_outputs(self, model: Any, device: str) -> Tensor:
        """Return the outputs for the usual inputs. These are what goldens record."""
        return self.outputs(model, self.inputs(model, device))
