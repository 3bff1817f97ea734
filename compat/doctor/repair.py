"""Searches for the smallest change of packages after which an attention path works on every GPU.

A *repair* is such a change, together with the snapshot of the machine as it would be afterwards.
The search tries builds of torch, and for each of them releases of transformers, the least change
first. Each try is judged by the same rules as the real machine. Nothing is installed.

A *snapshot* holds a machine's GPUs and packages, and `whatif` returns changed copies of it. A
*workload* is the model, dtype and features that the user wants to run. A *move* installs a package
in a range of versions.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from compat.doctor import library, whatif
from compat.doctor.fix import Fix, move_packages
from compat.doctor.model import Workload
from compat.doctor.platform_checks import torch_faults
from compat.doctor.situation import Situation
from compat.facts import model_support, torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.machine.snapshot import Driver, Snapshot
from compat_harness.versions import public, release, within

# From this release on, torchaudio is not tied to one release of torch.
_INDEPENDENT_TORCHAUDIO = ">=2.11"


@dataclass(frozen=True)
class Repair:
    """A change of packages. One with no moves and no removals says that none is needed."""

    after: Snapshot
    moves: dict[str, str] = field(default_factory=dict)  # ranges by package, as in {"numpy": "<2"}
    removes: tuple[str, ...] = ()
    reinstall: bool = False  # the installed files are damaged, so the same version will not do

    @property
    def fix(self) -> Fix:
        """The removals and the installation that make this repair."""
        if not self.moves:
            return Fix(removals=self.removes)
        moving = move_packages(self.after, self.moves, reinstall=self.reinstall)
        return replace(moving, removals=self.removes)


def find(snapshot: Snapshot, workload: Workload) -> Repair | None:
    """Return the smallest repair that lets the workload run, or None if none is known."""
    for torch_choice in _torch_choices(snapshot):
        for choice in _transformers_choices(torch_choice, workload):
            repair = _with_package_errors_mended(choice, workload)
            if _works_on_every_device(repair.after, workload):
                return repair
    return None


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
        "torchaudio": f"=={build.version}{tag}",
    }
    if within(build.version, _INDEPENDENT_TORCHAUDIO):
        moves["torchaudio"] = _INDEPENDENT_TORCHAUDIO
    return {name: wanted for name, wanted in moves.items() if name in snapshot.packages}


def _works_on_every_device(snapshot: Snapshot, workload: Workload) -> bool:
    """Say whether each device has some attention path to recommend for the workload."""
    devices = snapshot.driver.gpus or [None]  # None is the CPU
    return all(Situation(snapshot, workload, gpu).recommend() for gpu in devices)


def _torch_choices(snapshot: Snapshot) -> Iterator[Repair]:
    """Yield the installed torch if it works, then the nearest build that fits, then the newest."""
    if snapshot.torch and _is_worth_keeping(snapshot.torch, snapshot.driver):
        yield Repair(snapshot)
    builds = whatif.fitting_builds(snapshot)
    if not builds:
        return
    nearest, newest = builds[0], max(builds, key=lambda build: release(build.version))
    yield with_build(snapshot, nearest)
    if newest != nearest:
        yield with_build(snapshot, newest)


def _is_worth_keeping(torch: TorchBuild, driver: Driver) -> bool:
    """Say whether the installed torch can be expected to run on every device."""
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
        has_model = model is None or model.remote_code or library.knows(after, model)
        if has_model and whatif.suits_python(after):
            yield replace(base, after=after, moves={**base.moves, "transformers": f"=={version}"})


def _releases_to_try(installed: str | None) -> list[str]:
    """Return the newer releases of transformers from the nearest up, then the rest downwards."""
    releases = model_support.releases()
    if not installed:
        return releases[::-1]
    newer = [version for version in releases if release(version) > release(installed)]
    return newer + [version for version in reversed(releases) if version not in newer]


def _with_package_errors_mended(base: Repair, workload: Workload) -> Repair:
    """Add the moves and removals that the errors among the remaining packages call for."""
    findings = Situation(base.after, workload, None).package_findings
    errors = [finding for finding in findings if finding.is_error]
    removes = [error.removes for error in errors if error.removes]
    moves: dict[str, str] = {}
    for error in errors:
        for name, wanted in error.moves.items():
            # If two errors move one package, it has to meet both ranges.
            moves[name] = ",".join(filter(None, [moves.get(name), wanted]))
    return replace(
        base,
        # The installer picks a moved package's version, so what was read of it no longer counts.
        after=whatif.without(base.after, {*moves, *removes}),
        moves={**moves, **base.moves},
        removes=(*base.removes, *removes),
    )
