"""One family on one device: loads its models, and knows what their results should be."""

from __future__ import annotations

import copy
import math
from typing import Any, Callable, TypeVar, cast

import torch
from safetensors.torch import load_file
from torch import Tensor

from compat_harness import loading, passes, tolerance
from compat_harness.cells import FLASH_2, Case, Status, Stop
from compat_harness.families import GOLDENS, Family
from compat_harness.passes import Gradients
from compat_harness.tolerance import Comparison

T = TypeVar("T")
Wrap = Callable[[Any, Case], Any]


class Bench:
    def __init__(
        self,
        family: Family,
        device: str,
        *,
        use_eager: bool = True,
        announce_eager: Callable[[bool], None] = lambda entered: None,
    ) -> None:
        """`announce_eager` brackets eager's reference passes, so a crash there is eager's."""
        self.family = family
        self.device = device
        self.wrap: Wrap | None = None
        self._use_eager = use_eager
        self._announce_eager = announce_eager
        self._eager_results: dict[tuple[object, str], Any] = {}
        goldens = load_file(str(family.folder / GOLDENS)) if family.is_frozen else {}
        self.golden_logits: Tensor | None = goldens.pop("logits", None)
        self.golden_gradients: Gradients = goldens

    def load(self, case: Case, **options: Any) -> Any:
        """A fresh model: no check sees what another left behind."""
        model = loading.load(self.family, case.attention, case.dtype, self.device, **options)
        if self.wrap is None:
            return model
        torch.manual_seed(0)  # a wrapper that draws weights gets the same ones on every path
        wrapped = self.wrap(model, case)
        model = model if wrapped is None else wrapped
        model.eval()
        if case.attention == FLASH_2:
            loading.require_flash_kernel(model, self.device)
        return model

    def wrapped_by(self, wrap: Wrap | None) -> Bench:
        """The same references, which stay the stock model's, for models that go through `wrap`."""
        other = copy.copy(self)
        other.wrap = wrap
        return other

    def compare_logits(
        self, subject: str, actual: Tensor, expected: Tensor, dtype: str
    ) -> Comparison:
        noise = self._eager_noise(passes.usual_logits, tolerance.difference, dtype)
        scale = float(expected.abs().max())
        limit = tolerance.allowed(dtype, scale, noise, tiny=self.family.is_frozen)
        return Comparison(subject, tolerance.difference(actual, expected), limit)

    def compare_gradients(
        self, source: str, actual: Gradients, expected: Gradients, dtype: str
    ) -> Comparison:
        noise = self._eager_noise(
            passes.gradients, lambda a, b: tolerance.gradient_difference(a, b)[1], dtype
        )
        name, share = tolerance.gradient_difference(actual, expected)
        limit = tolerance.allowed(dtype, 1.0, noise, tiny=self.family.is_frozen)
        return Comparison(f"relative gradient of {name} against {source}", share, limit)

    def reference_logits(self, dtype: str) -> tuple[str, Tensor]:
        """Eager's logits, unless the goldens show that eager is wrong."""
        eager, golden = self._eager(passes.usual_logits, dtype), self.golden_logits
        if golden is None:
            return "eager", _only_reference(eager)
        if eager is not None and self.compare_logits("", eager, golden, dtype).holds:
            return "eager", eager
        return "the goldens", golden

    def reference_gradients(self, case: Case) -> tuple[str, Gradients]:
        """Eager's gradients, unless the goldens show that eager is wrong or eager is on trial."""
        golden = self.golden_gradients
        if golden and case.attention == "eager":
            return "the goldens", golden
        eager = self._eager(passes.gradients, case.dtype)
        if not golden:
            return "eager", _only_reference(eager)
        if eager is not None and self.compare_gradients("", eager, golden, case.dtype).holds:
            return "eager", eager
        return "the goldens", golden

    def _eager_noise(
        self, run: Callable[[Any, str], T], measure: Callable[[T, T], float], dtype: str
    ) -> float:
        if dtype == "float32":
            return 0.0
        rounded, exact = self._eager(run, dtype), self._eager(run, "float32")
        return math.inf if rounded is None or exact is None else measure(rounded, exact)

    def _eager(self, run: Callable[[Any, str], T], dtype: str) -> T | None:
        """What eager gives, or None if it fails: that is for eager's own cells to report."""
        if self._use_eager and (run, dtype) not in self._eager_results:
            self._announce_eager(True)
            try:
                result = run(loading.load(self.family, "eager", dtype, self.device), self.device)
            except Exception:
                result = None
            self._announce_eager(False)
            self._eager_results[run, dtype] = result
        return cast("T | None", self._eager_results.get((run, dtype)))


def _only_reference(eager: T | None) -> T:
    if eager is None or not tolerance.is_finite(eager):
        raise Stop(Status.NOT_RUN, "nothing to compare with: eager fails, and there are no goldens")
    return eager
