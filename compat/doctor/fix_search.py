"""Searches for the smallest change of packages after which an attention path works on every GPU.

Each try is judged by the same rules as the real machine. Nothing is installed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from compat.advice.fix import Fix, move_packages
from compat.doctor import job_checks, transformers_support, whatif
from compat.doctor.model import Workload
from compat.doctor.platform_checks import torch_faults
from compat.doctor.situation import Situation
from compat.facts import model_support, table, torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.machine.snapshot import Driver, Snapshot
from compat_harness.versions import public, release, within

_MOST_BUILDS_TRIED = 3  # beside the newest


@dataclass(frozen=True)
class Repair:
    """A change of packages, and the machine after it. An empty one says that none is needed."""

    after: Snapshot
    moves: dict[str, str] = field(default_factory=dict)  # ranges by package, as in {"numpy": "<2"}
    removes: tuple[str, ...] = ()
    reinstall: bool = False  # the installed files are damaged, so the same version will not do
    builds: tuple[str, ...] = ()  # packages that are compiled against the resulting torch
    replaces_transformers: bool = False  # one was there before

    @property
    def fix(self) -> Fix:
        """The removals and the installations that make this repair."""
        moving = move_packages(self.after, self.moves, reinstall=self.reinstall)
        # A torch that was only supposed has to be there before anything is compiled against it.
        needs_torch_first = self.builds and "torch" in self.after.unlisted
        base = moving if self.moves or needs_torch_first else Fix()
        return replace(base, removals=self.removes, built_last=self.builds)


def candidates(snapshot: Snapshot, workload: Workload) -> Iterator[Repair]:
    """Yield the repairs that let the workload run: one for each torch, the smallest first."""
    for torch_choice in _torch_choices(snapshot):
        for choice in _transformers_choices(torch_choice, workload):
            repair = _with_package_errors_mended(choice, workload)
            if _works_on_every_device(repair, workload):
                yield repair
                break


def with_build(snapshot: Snapshot, build: TorchBuild) -> Repair:
    """Return the repair that installs this build of torch, and moves what is tied to torch."""
    installed = snapshot.torch
    # Without the build's tag, a pin would already be met by the wrong build of the same release.
    is_same_release = installed is not None and public(installed.version) == build.version
    needs_tag = is_same_release and snapshot.system != "darwin"  # wheels for macOS have no tags
    tag = f"+{build.variant}" if needs_tag else ""
    companions = _companion_moves(snapshot, build, tag)

    after = whatif.with_torch(snapshot, build)
    # `with_torch` puts a doubt on each compiled package, such as flash-attn, that may not load now.
    built_for_old_torch = [name for name, extension in after.extensions.items() if extension.doubt]
    return Repair(
        after=whatif.without(after, {*companions, *built_for_old_torch}),
        moves={"torch": f"=={build.version}{tag}", **companions},
        removes=tuple(built_for_old_torch),
        reinstall=bool(installed and installed.problem),
    )


def _companion_moves(snapshot: Snapshot, build: TorchBuild, tag: str) -> dict[str, str]:
    """Return the moves that keep an installed torchvision and torchaudio in step with a torch."""
    moves = {
        "torchvision": torch_builds.torchvision_range(build.version, tag),
        "torchaudio": torch_builds.torchaudio_range(build, tag),
    }
    # A late torchaudio meets its range whatever its build, so only a tag gets it replaced.
    installed = snapshot.packages.get("torchaudio")
    is_other_cuda = snapshot.torch is None or snapshot.torch.cuda_major != build.cuda_major
    if installed and is_other_cuda and within(public(installed), moves["torchaudio"]):
        moves["torchaudio"] = torch_builds.torchaudio_range(build, f"+{build.variant}")
    return {name: wanted for name, wanted in moves.items() if name in snapshot.packages}


def _works_on_every_device(repair: Repair, workload: Workload) -> bool:
    snapshot = repair.after
    devices = snapshot.driver.gpus or [None]  # None is the CPU
    # Another release that loads quantised weights only by unpacking them is no way out.
    unpacks = (job_checks.loads_at_full_size(snapshot, workload, gpu) for gpu in devices)
    if repair.replaces_transformers and any(unpacks):
        return False
    return all(Situation(snapshot, workload, gpu).recommend() for gpu in devices)


def _torch_choices(snapshot: Snapshot) -> Iterator[Repair]:
    """Yield the installed torch if it works, then the nearest that fit, then the newest."""
    if snapshot.torch and _is_worth_keeping(snapshot.torch, snapshot.driver):
        yield Repair(snapshot)
    best_of_release: dict[str, TorchBuild] = {}
    for build in whatif.fitting_builds(snapshot):
        best_of_release.setdefault(build.version, build)
    builds = list(best_of_release.values())
    newest = sorted(builds, key=lambda build: release(build.version))[-1:]
    for build in dict.fromkeys([*builds[:_MOST_BUILDS_TRIED], *newest]):
        yield with_build(snapshot, build)


def _is_worth_keeping(torch: TorchBuild, driver: Driver) -> bool:
    for gpu in driver.gpus or [None]:
        for fault in torch_faults(torch, driver, gpu):
            # For a torch newer than compat's tables of builds, "gpu-dropped" is only a warning. But
            # a GPU that was dropped will not have come back.
            if fault.is_error or fault.code == "gpu-dropped":
                return False
    return True


def _transformers_choices(base: Repair, workload: Workload) -> Iterator[Repair]:
    """Yield `base` as it is, and then with each release of transformers that has the model."""
    snapshot, model = base.after, workload.model
    installed = snapshot.packages.get("transformers")
    if not installed and model is None:
        yield base  # nothing calls for transformers
        return
    if installed or not snapshot.on_disk:  # a pasted report may simply have left it out
        yield base
    for version in _releases_to_try(installed):
        after = whatif.with_packages(snapshot, {"transformers": version})
        has_model = model is None or model.remote_code or transformers_support.knows(after, model)
        if has_model and whatif.suits_python(after):
            moves = {**base.moves, "transformers": f"=={version}"}
            yield replace(base, after=after, moves=moves, replaces_transformers=bool(installed))


def _releases_to_try(installed: str | None) -> list[str]:
    """Return the newer releases of transformers from the nearest up, then the rest downwards."""
    releases = model_support.releases()
    if not installed:
        return releases[::-1]
    newer = [version for version in releases if release(version) > release(installed)]
    return newer + [version for version in reversed(releases) if version not in newer]


def _is_tied_to_torch(package: str) -> bool:
    return package in table("compiled")["torch"]


def _with_package_errors_mended(base: Repair, workload: Workload) -> Repair:
    """Add the moves and removals that the errors among the remaining packages call for."""
    findings = Situation(base.after, workload, None).package_findings
    errors = [finding for finding in findings if finding.is_error]
    if "torch" in base.moves:  # what pins the old torch is for the resolver to move, and to name
        errors = [error for error in errors if not any(map(_is_tied_to_torch, error.moves))]
    if (errors or base.moves) and base.after.on_disk:  # the one command then brings all of it
        wanted = [finding for finding in findings if finding.code == job_checks.NEEDS_PACKAGE]
        errors += [finding for finding in wanted if not finding.is_error]
    removes = [error.removes for error in errors if error.removes]
    builds = [name for error in errors for name in error.builds]
    moves: dict[str, str] = {}
    for error in errors:
        for name, wanted_range in error.moves.items():
            # If two errors move one package, it has to meet both ranges.
            clauses = [*moves.get(name, "").split(","), *wanted_range.split(",")]
            moves[name] = ",".join(dict.fromkeys(filter(None, clauses)))
    if "transformers" in base.moves:  # the error then stands, and another release is tried
        moves.pop("transformers", None)
    # The installer picks a moved package's version, so what was read of it no longer counts.
    after = whatif.without(base.after, {*moves, *removes, *builds})
    if "transformers" in moves:  # whether the model runs depends on the release that it picks
        picked = [
            version
            for version in model_support.releases()
            if within(version, moves["transformers"])
        ]
        after = whatif.with_packages(after, {"transformers": picked[-1]}) if picked else after
    return replace(
        base,
        after=after,
        moves={**moves, **base.moves},
        removes=(*base.removes, *removes),
        builds=tuple(dict.fromkeys(builds)),
    )
