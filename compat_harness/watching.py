"""Counts calls to the kernels and helpers that show which code a pass really went through."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator
from unittest import mock

from torch.overrides import TorchFunctionMode

FLASH = ("flash_attn_2_cuda.fwd", "flash_attn_2_cuda.varlen_fwd")
PACKING = (
    "flash_attn_2_cuda.varlen_fwd",
    "transformers.masking_utils.find_packed_sequence_indices",
)


@contextmanager
def calls_to(*targets: str) -> Iterator[Counter[str]]:
    """`targets` are functions of modules. One that is not loaded is never called."""
    counts: Counter[str] = Counter()

    def counted(target: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def passing_through(*arguments: Any, **options: Any) -> Any:
            counts[target] += 1
            return function(*arguments, **options)

        return passing_through

    with ExitStack() as patches:
        for target in targets:
            module_name, _, name = target.rpartition(".")
            module = sys.modules.get(module_name)
            if function := getattr(module, name, None):
                patches.enter_context(mock.patch.object(module, name, counted(target, function)))
        yield counts


class SdpaCalls(TorchFunctionMode):  # type: ignore[misc]
    """Sees sdpa however a model imported it."""

    count = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.count += getattr(func, "__name__", "") == "scaled_dot_product_attention"
        return func(*args, **(kwargs or {}))
