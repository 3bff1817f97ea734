"""Loads one family's models for the checks, and holds the right answers.

The right answer is eager attention's, since that is the plainest code. But eager has defects too.
So where a family has goldens, eager is first held against them, and if it fails they take its
place.
"""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, Generic, Hashable, TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor

from compat_harness import stack
from compat_harness.cells import FLASH_2, Case, Outcome, Status, Stop
from compat_harness.measure import gradients, loading, tolerance
from compat_harness.measure.comparison import Distance
from compat_harness.measure.copying import ModelCopier
from compat_harness.measure.gradients import Gradients
from compat_harness.models.families import GOLDENS, Family
from compat_harness.models.tasks import Task
from compat_harness.models.tasks.base import EquivalentCall

Values = TypeVar("Values")
# A project's wrapper. It returns the wrapped model, or None if it patched the model in place.
Wrap = Callable[[Any, Case], Any]

GOLDEN_OUTPUTS = "logits"  # their key in a goldens file, whose other keys name gradients
EAGER = "eager"
THE_GOLDENS = "the goldens"


@dataclass(frozen=True)
class Reference(Generic[Values]):
    """The right outputs or gradients, and where they come from, in words."""

    source: str
    values: Values


class Bench:
    """One family on one device."""

    def __init__(
        self,
        family: Family,
        device: str,
        *,
        use_eager: bool = True,
        announce_eager: Callable[[bool], None] = lambda entered: None,
    ) -> None:
        """Set up the bench. No model is loaded yet.

        `announce_eager` is called with True before each reference pass on eager and with False
        after it, so that a crash there is not blamed on the cell. `use_eager` is false once eager
        has crashed.
        """
        self.family = family
        self.device = device
        self.wrap: Wrap | None = None
        goldens = load_file(str(family.folder / GOLDENS)) if family.is_frozen else {}
        self.golden_outputs: Tensor | None = goldens.pop(GOLDEN_OUTPUTS, None)
        self.golden_gradients: Gradients = goldens

        self._use_eager = use_eager
        self._announce_eager = announce_eager
        # What eager gave, by dtype. None records that it failed.
        self._eager_outputs: dict[str, Tensor | None] = {}
        self._eager_calls: dict[tuple[str, str], Tensor | None] = {}  # by a call's label too
        self._eager_gradients: dict[str, Gradients | None] = {}
        # What loading a tiny model gave, by attention path and dtype.
        self._loaded: dict[tuple[str, str], ModelCopier | Outcome] = {}
        self._remembered: dict[Hashable, Any] = {}

    @property
    def task(self) -> Task:
        """Return the family's task. For real weights, the first use of this finds their feed."""
        loading.find_feed(self.family, self.device)
        return self.family.task

    def eager_runs(self) -> bool:
        """Say whether the stock model loads on eager in float32, and makes a forward pass."""
        return self._outputs_on_eager("float32") is not None

    def load(self, case: Case, **options: Any) -> Any:
        """Return a fresh model, so that no check sees what another left behind."""
        if self.wrap is None and not options:
            return self._stock_model(case.attention, case.dtype)
        return self.load_anew(case, **options)

    def load_anew(self, case: Case, **options: Any) -> Any:
        """Return a model straight from `from_pretrained`, which a project may have patched."""
        model = loading.load(self.family, case.attention, case.dtype, self.device, **options)
        return self.wrapped(model, case)

    def wrapped(self, model: Any, case: Case) -> Any:
        """Return a stock model as the project's wrapper leaves it, if there is a wrapper."""
        if self.wrap is None:
            return model
        torch.manual_seed(0)  # a wrapper that draws weights gets the same ones on every path
        wrapped = self.wrap(model, case)
        if wrapped is not None:
            model = wrapped
        model.eval()
        if case.attention == FLASH_2:  # wrappers often swap flash-attn for something else
            loading.require_flash_kernel(self.task, model, self.device)
        return model

    def remembered(self, key: Hashable, measure: Callable[[], Values]) -> Values:
        """Return what `measure` gives. For the stock model, it runs only once for each key."""
        if self.wrap is not None:
            return measure()
        if key not in self._remembered:
            self._remembered[key] = measure()
        return self._remembered[key]  # type: ignore[no-any-return]

    def refusal_of(self, case: Case) -> Outcome | None:
        """Return how the release declines the case's path and dtype for the stock model, if so."""
        try:
            self.wrapped_by(None).load(case)
        except Stop as stop:
            return stop.outcome if stop.outcome.status is Status.UNSUPPORTED else None
        except Exception:  # a fault in loading, which is for the cells that load to report
            return None
        return None

    def wrapped_by(self, wrap: Wrap | None) -> Bench:
        """Return a bench whose models go through `wrap`. The references stay the stock model's."""
        other = copy.copy(self)
        other.wrap = wrap
        return other

    def compare_outputs(
        self, subject: str, actual: Tensor, expected: Tensor, dtype: str
    ) -> Distance:
        """Compare two sets of outputs that were computed in `dtype`."""
        noise = _rounding_noise(self._outputs_on_eager, tolerance.difference, dtype)
        scale = tolerance.size(expected)
        limit = tolerance.allowed(dtype, scale, noise, tiny=self.family.is_tiny)
        return Distance(subject, tolerance.difference(actual, expected), limit)

    def compare_gradients(
        self, actual: Gradients, reference: Reference[Gradients], dtype: str
    ) -> Distance:
        """Compare gradients with a reference, by the parameter that is furthest off."""
        noise = _rounding_noise(self._gradients_on_eager, _gradient_distance, dtype)
        limit = tolerance.allowed(dtype, 1.0, noise, tiny=self.family.is_tiny)
        worst = gradients.worst_difference(actual, reference.values)
        subject = f"relative gradient of {worst.parameter} against {reference.source}"
        return Distance(subject, worst.share, limit)

    def reference_outputs(self, dtype: str) -> Reference[Tensor]:
        """Return eager's usual outputs, unless the goldens show that eager is wrong."""
        eager, golden = self._outputs_on_eager(dtype), self.golden_outputs
        if golden is None:
            return _eager_as_only_reference(eager)
        if eager is not None and self.compare_outputs("", eager, golden, dtype).holds:
            return Reference(EAGER, eager)
        return Reference(THE_GOLDENS, golden)

    def reference_for(self, call: EquivalentCall, dtype: str) -> Reference[Tensor]:
        """Return the right outputs for one of the task's equivalent calls.

        In a family with goldens, padding is known to leave a part of the usual outputs alone. Any
        other model may let padding reach them all, so there eager is given the same padding.
        """
        if self.family.is_frozen or not call.unchanged:
            return self.reference_outputs(dtype)

        def make_call(model: Any, device: str) -> Tensor:
            return self.task.outputs(model, call.inputs, cache=call.cache)

        if (call.label, dtype) not in self._eager_calls:
            self._eager_calls[call.label, dtype] = self._run_on_eager(make_call, dtype)
        return _eager_as_only_reference(self._eager_calls[call.label, dtype])

    def reference_gradients(self, case: Case) -> Reference[Gradients]:
        """Return eager's gradients, unless eager is wrong or is itself the path on trial."""
        if not self.golden_gradients:
            return _eager_as_only_reference(self._gradients_on_eager(case.dtype))
        golden = Reference(THE_GOLDENS, self.golden_gradients)
        if case.attention == "eager":
            return golden
        eager = self._gradients_on_eager(case.dtype)
        if eager is not None and self.compare_gradients(eager, golden, case.dtype).holds:
            return Reference(EAGER, eager)
        return golden

    def _stock_model(self, attention: str, dtype: str) -> Any:
        """Load a tiny model once, and then hand out copies. Real weights are too large to keep."""
        earlier = self._loaded.get((attention, dtype))
        if isinstance(earlier, ModelCopier):
            return earlier.copy()
        if earlier is not None:
            raise Stop(earlier.status, earlier.detail, earlier.reason)
        copier: ModelCopier | None = None

        def make_copier(model: Any) -> None:  # a pass can add hooks, which cannot be copied
            nonlocal copier
            copier = ModelCopier.of(model) if self.family.is_tiny else None

        try:
            model = loading.load(
                self.family, attention, dtype, self.device, before_first_pass=make_copier
            )
        except Stop as stop:
            self._loaded[attention, dtype] = stop.outcome
            raise
        if copier is not None:
            self._loaded[attention, dtype] = copier
        return model

    def _outputs_on_eager(self, dtype: str) -> Tensor | None:
        if dtype not in self._eager_outputs:
            self._eager_outputs[dtype] = self._run_on_eager(self.task.usual_outputs, dtype)
        return self._eager_outputs[dtype]

    def _gradients_on_eager(self, dtype: str) -> Gradients | None:
        if dtype not in self._eager_gradients:
            measure = partial(gradients.measure, self.task)
            self._eager_gradients[dtype] = self._run_on_eager(measure, dtype)
        return self._eager_gradients[dtype]

    def _run_on_eager(self, measure: Callable[[Any, str], Values], dtype: str) -> Values | None:
        """Measure the stock model on eager. A failure is for eager's own cells to report."""
        if not self._use_eager:
            return None
        self._announce_eager(True)
        try:
            result = measure(self._stock_model("eager", dtype), self.device)
        except Exception:
            result = None
        self._announce_eager(False)
        if result is None and stack.is_device_broken(self.device):
            raise Stop(Status.NOT_RUN, "eager, which is the reference, left the GPU unusable")
        return result


def _rounding_noise(
    on_eager: Callable[[str], Values | None],
    distance: Callable[[Values, Values], float],
    dtype: str,
) -> float:
    """Return how far eager in `dtype` is from eager in float32, or infinity if either fails."""
    if dtype == "float32":
        return 0.0
    rounded, exact = on_eager(dtype), on_eager("float32")
    if rounded is None or exact is None:
        return math.inf
    return distance(rounded, exact)


def _gradient_distance(actual: Gradients, expected: Gradients) -> float:
    return gradients.worst_difference(actual, expected).share


def _eager_as_only_reference(eager: Values | None) -> Reference[Values]:
    if eager is None or not tolerance.is_finite(eager):
        raise Stop(Status.NOT_RUN, "nothing to compare with: eager fails, and there are no goldens")
    return Reference(EAGER, eager)
