"""Runs cases on one device, through the project's wrapper if it has one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Callable, Collection, Mapping

from compat_harness import stack
from compat_harness.cells import Case, Outcome, Status
from compat_harness.families import Family

if TYPE_CHECKING:
    from compat_harness.bench import Bench, Wrap

WRAPPER_AT_FAULT = "the wrapper is the cause; the stock model passes"


@dataclass
class Runner:
    """Imports torch only once it is asked to run something."""

    families: Mapping[str, Family]
    eager_crashes: Collection[str] = ()
    announce_eager: Callable[[bool], None] = lambda entered: None
    _last: Bench | None = field(default=None, init=False)

    @cached_property
    def versions(self) -> dict[str, str]:
        return stack.imported_versions()

    @cached_property
    def device(self) -> str:
        return stack.choose_device()

    def model(self, case: Case, wrap: Wrap | None) -> Any:
        return self._bench(case.family).wrapped_by(wrap).load(case)

    def run(self, case: Case, wrap: Wrap | None = None) -> Outcome:
        from compat_harness import checks

        bench = self._bench(case.family)
        if wrap is None:
            return checks.run(bench, case)
        # The stock model goes first, in case the wrapper patches more than its own model.
        stock = checks.run(bench, case)
        if not stock.status.ran:
            return stock
        wrapped = checks.run(bench.wrapped_by(wrap), case)
        if stock.status is not Status.PASS or wrapped.status in (Status.PASS, Status.NOT_RUN):
            return wrapped
        status = wrapped.status if wrapped.status.is_red else Status.MISMATCH
        return replace(wrapped, status=status, detail=f"{WRAPPER_AT_FAULT}: {wrapped.detail}")

    def _bench(self, name: str) -> Bench:
        from compat_harness.bench import Bench

        if self._last is None or self._last.family.name != name:
            self._last = Bench(
                self.families[name],
                self.device,
                use_eager=name not in self.eager_crashes,
                announce_eager=self.announce_eager,
            )
        return self._last
