"""Keeps one cell's use of `torch.compile` from the next, and shows whether flex_attention compiled.

Dynamo, the front end of `torch.compile`, compiles a function anew for each new kind of input, up
to a limit. Past that limit it runs the function uncompiled, without an error. transformers keeps
one compiled flex_attention for the whole process, so a few cells would use the limit up.
"""

from __future__ import annotations

import importlib.util
import sys
from collections import Counter
from contextlib import contextmanager
from typing import Any, Callable, Iterator
from unittest import mock

from compat_harness.cells import FLEX, Outcome, Reason, Status

_FLEX_MODULE = "torch._higher_order_ops.flex_attention"
# Dynamo's own limit is 8. One check tries more shapes and masks than most programs do.
_RECOMPILE_LIMIT = 64


def forget_compiled_code() -> None:
    """Reset dynamo, if this process has ever compiled anything."""
    dynamo = sys.modules.get("torch._dynamo")
    if dynamo is not None and any(dynamo.utils.counters.values()):
        dynamo.reset()


def confirming_flex(run_check: Callable[[], Outcome]) -> Outcome:
    """Run a check, and let it pass only if every call to flex_attention was a compiled one."""
    from compat_harness import adapters

    if not _torch_has_flex():
        return Outcome(Status.UNSUPPORTED, f"this torch has no {FLEX}")
    with _flex_calls() as calls:
        outcome = run_check()
    if outcome.status is not Status.PASS:
        return outcome
    if calls["uncompiled"] and not adapters.compiles_flex():
        return Outcome(Status.UNSUPPORTED, f"this release runs {FLEX} without compiling it")
    if calls["uncompiled"]:
        detail = f"{FLEX} fell back to uncompiled code, so its kernel was not tested"
        return Outcome(Status.NOT_RUN, detail)
    if not calls["traced"]:
        detail = f"asked for {FLEX}, but it was never called"
        return Outcome(Status.MISMATCH, detail, reason=Reason.OTHER_PATH)
    return outcome


def _torch_has_flex() -> bool:
    try:
        return importlib.util.find_spec("torch.nn.attention.flex_attention") is not None
    except ModuleNotFoundError:  # even the package around it is missing
        return False


@contextmanager
def _flex_calls() -> Iterator[Counter[str]]:
    """Count the calls to torch's flex operator, as "traced" or "uncompiled".

    The compiler calls the operator on fake tensors, and puts a kernel in its place. So a call on
    real tensors is one that no kernel replaced.
    """
    import torch._dynamo
    from torch._subclasses.fake_tensor import is_fake

    operator_class = type(importlib.import_module(_FLEX_MODULE).flex_attention)
    original = operator_class.__call__
    calls: Counter[str] = Counter()

    def passing_through(operator: Any, query: Any, *arguments: Any, **options: Any) -> Any:
        """Count the call, and hand it on. `failures.py` knows this name, and never blames it."""
        calls["traced" if is_fake(query) else "uncompiled"] += 1
        return original(operator, query, *arguments, **options)

    higher_limit = torch._dynamo.config.patch(cache_size_limit=_RECOMPILE_LIMIT)
    with higher_limit, mock.patch.object(operator_class, "__call__", passing_through):
        yield calls
