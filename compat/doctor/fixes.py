"""The fix for a refused path. A change is offered only if the path then passes the same rules."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from compat.doctor import flash_checks, library, whatif
from compat.doctor.commands import Commands
from compat.doctor.model import Recommendation, Verdict
from compat.doctor.situation import Situation
from compat.facts import model_support
from compat.facts.attention import AttentionPath, Standing, paths
from compat_harness.versions import release


@dataclass(frozen=True)
class Fixer:
    """`after` is the situation once `install`, the recommended command, has run."""

    now: Situation
    after: Situation
    install: str | None
    recommended: Recommendation | None
    python: str | None

    def fix(self, verdict: Verdict) -> str | None:
        if verdict.status is Standing.RUNS:
            return None
        if verdict.status is Standing.UNKNOWN:
            return verdict.reasons[0].fix or "try it, with compat doctor --probe on that machine"
        # Rules that did not foresee a measured failure cannot say what would cure it.
        foreseen = self.now.verdict(verdict.path).status is not Standing.RUNS
        if foreseen and (step := self._one_step(self.now, verdict.path)):
            return step
        if foreseen and self.install:
            if self.after.verdict(verdict.path).status is Standing.RUNS:
                return self.install
            if step := self._one_step(self.after, verdict.path):
                return f"{step} (after the recommended install)"
        if self.recommended is None:
            return verdict.reasons[0].fix or "none is known; see the findings"
        instead = f'use attn_implementation="{self.recommended.attn_implementation}"'
        return f"{instead} (after the recommended install)" if self.install else instead

    def _one_step(self, situation: Situation, name: str) -> str | None:
        changes = _changes(situation, paths()[name], Commands(situation.snapshot, self.python))
        return next((fix for s, fix in changes if s.verdict(name).status is Standing.RUNS), None)


def _changes(
    situation: Situation, path: AttentionPath, commands: Commands
) -> Iterator[tuple[Situation, str]]:
    snapshot, workload = situation.snapshot, situation.workload
    if situation.gpu:
        usual = replace(workload, dtype=None, model=None).dtype_on(situation.gpu)
        for dtype in dict.fromkeys([usual, "float16"]):
            if not (
                dtype == "float16"
                and workload.model
                and workload.model.is_listed("overflows_float16")
            ):
                yield (
                    replace(situation, workload=replace(workload, dtype=dtype)),
                    f"use dtype {dtype}",
                )
    if path.package != "torch" and (install := _install(situation, path, commands)):
        after = whatif.with_packages(snapshot, {path.package: path.usual})
        yield replace(situation, snapshot=after), install
    newest = model_support.releases()[-1]
    if workload.model and release(library.version_of(snapshot)) < release(newest):
        after = whatif.with_packages(snapshot, {"transformers": newest})
        if whatif.suits_python(after):
            yield (
                replace(situation, snapshot=after),
                commands.install({"transformers": f"=={newest}"}),
            )


def _install(situation: Situation, path: AttentionPath, commands: Commands) -> str | None:
    if path.install:
        return path.install
    if path.package == "flash-attn":
        buildable = flash_checks.can_build(situation.snapshot, path.usual)
        return commands.rebuild(path.package, path.usual) if buildable else None
    if path.package == "xformers":  # most of its releases pin one torch, so the resolver chooses
        again = path.package in situation.snapshot.packages
        install = commands.install({path.package: f"<={path.usual}"})
        return f"{commands.uninstall([path.package])} && {install}" if again else install
    return commands.install({path.package: f"=={path.usual}"})
