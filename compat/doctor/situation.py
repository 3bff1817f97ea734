"""Every reason for or against a path, on one device of one machine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from compat.doctor import flash_checks, library, package_checks
from compat.doctor.model import Finding, Reason, Recommendation, Severity, Verdict, Workload
from compat.doctor.platform_checks import torch_faults
from compat.facts import cuda, gpus
from compat.facts.attention import AttentionPath, Call, Standing, paths
from compat.machine.snapshot import Gpu, Snapshot
from compat_harness.versions import minor, release, within

_RANK = {standing: rank for rank, standing in enumerate(Standing)}
_AS_A_MASK = {"sliding_window", "alibi", "attn_mask"}


@dataclass(frozen=True)
class Situation:
    snapshot: Snapshot
    workload: Workload
    gpu: Gpu | None

    def verdict(self, name: str) -> Verdict:
        """Without its fix, which depends on the other paths."""
        path = paths()[name]
        found = [*self._of_rules(path), *self._of_install(path), *self._of_transformers(path)]
        # With no GPU every compiled path is unsupported; that one cannot even load is the news.
        unloadable = self.gpu is None and bool(self._load_faults(path))
        found.sort(
            key=lambda r: -1 if unloadable and r.standing is Standing.BROKEN else _RANK[r.standing]
        )
        return Verdict(name, found[0].standing if found else Standing.RUNS, tuple(found))

    def recommend(self, verdicts: dict[str, Verdict] | None = None) -> Recommendation | None:
        """The fastest path that transformers can select and that gives right answers."""
        on_hopper = self.gpu is not None and self.gpu.capability == "9.0"
        order = [*["flash_attention_3"] * on_hopper, "flash_attention_2", "sdpa", "eager"]
        statuses = {
            name: (verdicts[name] if verdicts else self.verdict(name)).status
            for name in order
            if not any(library.selection_refusals(self.snapshot, name))
        }
        if self._fatal:
            return None
        best = next((name for name, status in statuses.items() if status is Standing.RUNS), None)
        if best is None and statuses["eager"] is Standing.UNKNOWN:
            best = "eager"
        return Recommendation(best, self.workload.dtype_on(self.gpu)) if best else None

    def installed(self, path: AttentionPath) -> str | None:
        version = self.snapshot.packages.get(path.package)
        return version if version and within(version, path.provides) else None

    def call(self, path: AttentionPath) -> Call:
        call = self.workload.call_on(self.gpu, self.snapshot.system)
        if self.workload.model and path.name.startswith("sdpa_"):
            # transformers repeats K and V itself, but from 4.54 only when it passes a mask.
            passes_groups = (
                within(library.version_of(self.snapshot), ">=4.54")
                and within(self.installed(path) or path.usual, ">=2.5")
                and call.features.isdisjoint(_AS_A_MASK)
            )
            if not passes_groups:
                return replace(call, features=call.features - {"gqa"})
        return call

    def _of_rules(self, path: AttentionPath) -> Iterator[Reason]:
        gpu, version = self.gpu, self.installed(path) or path.usual
        if gpu is None and not path.cpu:
            yield Reason(Standing.UNSUPPORTED, "needs an NVIDIA GPU")
            return
        if gpu and gpu.capability is None:
            yield Reason(Standing.UNKNOWN, "the GPU's compute capability is not known")
        newer = release(version)[:2] > release(path.newest)[:2]
        new_gpu = bool(gpu and gpu.capability and gpus.is_newer_than_tables(gpu.capability))
        beyond = release(version)[0] > release(path.newest)[0] or (newer and new_gpu)
        if beyond or (new_gpu and path.name not in ("eager", "sdpa", "sdpa_math")):
            what = f"{path.package} {version}" if beyond else "this GPU"
            yield Reason(Standing.UNKNOWN, f"{what} is newer than compat's tables")
        if beyond:
            return
        call = self.call(path)
        for rule in path.refusals(version, call):
            if gpu and gpu.capability is None and rule.cpu is not None:
                continue
            text = rule.reason.format(capability=call.capability, head_dim=call.head_dim)
            dropped = rule.dropped_in is not None and self.workload.model is not None
            if dropped and within(library.version_of(self.snapshot), rule.dropped_in or ""):
                yield Reason(
                    Standing.WRONG_OUTPUT, f"{text}, and transformers silently does without"
                )
            else:
                yield Reason(Standing(rule.status), text)
        if newer:
            text = f"assuming that {path.package} {minor(version)} acts as {minor(path.newest)}"
            yield Reason(Standing.RUNS, text)
        if path.note:
            yield Reason(Standing.RUNS, path.note)

    def _load_faults(self, path: AttentionPath) -> tuple[str, ...]:
        return flash_checks.load_faults(self.snapshot, path.package) if self.installed(path) else ()

    def _of_install(self, path: AttentionPath) -> Iterator[Reason]:
        snapshot, version = self.snapshot, self.installed(path)
        if version is None and (self.gpu or path.cpu):
            state = "installed" if snapshot.on_disk else "listed"
            other = snapshot.packages.get(path.package)
            text = f"{path.package} {other} lacks it" if other else f"{path.package} is not {state}"
            yield Reason(Standing.MISSING, text)
        elif version and snapshot.torch is None:
            yield Reason(Standing.MISSING, "torch is not installed")
        yield from (Reason(Standing.BROKEN, fault) for fault in self._load_faults(path))
        if version and snapshot.torch:
            for fault in torch_faults(snapshot.torch, snapshot.driver, self.gpu):
                sure = fault.severity is Severity.ERROR
                yield Reason(
                    Standing.BROKEN if sure else Standing.UNKNOWN, fault.message, fault.fix
                )
        if self.gpu and self.gpu.capability:
            yield from self._of_kernels(path, version, self.gpu.capability)

    def _of_kernels(
        self, path: AttentionPath, version: str | None, capability: str
    ) -> Iterator[Reason]:
        torch = self.snapshot.torch
        toolkit = torch.cuda if torch else None
        extension = self.snapshot.extensions.get(path.package) if version else None
        if extension and extension.doubt:
            yield Reason(Standing.UNKNOWN, f"{path.package} {extension.doubt}")
        elif version and not extension and path.package not in self.snapshot.unlisted:
            for text in flash_checks.doubts_from_versions(self.snapshot, path.package, capability):
                yield Reason(Standing.UNKNOWN, text)
        read = extension.kernels if extension else ()
        # xformers' own module holds only some of the kernels that it dispatches to.
        kernels = (read if path.kernels else ()) or path.usual_kernels(version or path.usual)
        if kernels and not cuda.kernel_for(kernels, capability, toolkit):
            text = (
                f"no kernel image for compute capability {capability}, only {cuda.named(kernels)}"
            )
            yield Reason(Standing.BROKEN if version else Standing.UNSUPPORTED, text)
        used = cuda.kernel_for(kernels or (torch.kernels if torch else ()), capability, toolkit)
        driver = self.snapshot.driver.cuda
        if (
            used
            and used.startswith("compute")
            and driver
            and release(driver) < release(toolkit or "0")
        ):
            text = f"has only PTX for this GPU, which a driver for CUDA {driver} may not compile"
            yield Reason(Standing.UNKNOWN, text, "update the NVIDIA driver")

    @cached_property
    def package_findings(self) -> list[Finding]:
        found = package_checks.findings(self.snapshot, train=self.workload.train)
        return [*found, *flash_checks.findings(self.snapshot)]

    @cached_property
    def _fatal(self) -> list[str]:
        stopping = (finding for finding in self.package_findings if finding.fatal)
        return [f"transformers cannot load a model: {finding.message}" for finding in stopping]

    def _of_transformers(self, path: AttentionPath) -> Iterator[Reason]:
        if model := self.workload.model:
            yield from library.reasons(self.snapshot, path.name, model, self.workload.needs)
            if path.name in library.IMPLEMENTATIONS or path.name.startswith("sdpa_"):
                yield from (
                    Reason(Standing.BROKEN, text, in_transformers=True) for text in self._fatal
                )
