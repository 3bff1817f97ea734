"""The smallest change of packages after which a path works on every device."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from compat.doctor import library, whatif
from compat.doctor.fix import Fix, Installer, move_packages
from compat.doctor.model import Severity, Workload
from compat.doctor.platform_checks import torch_faults
from compat.doctor.situation import Situation
from compat.facts import model_support, torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.machine.snapshot import Snapshot
from compat_harness.versions import public, release, within


@dataclass(frozen=True)
class Repair:
    after: Snapshot
    moves: dict[str, str] = field(default_factory=dict)
    removes: tuple[str, ...] = ()
    reinstall: bool = False

    @property
    def fix(self) -> Fix:
        """The removals and the installation that make this repair."""
        if not self.moves:
            return Fix(removals=self.removes)
        moving = move_packages(self.after, self.moves, reinstall=self.reinstall)
        return replace(moving, removals=self.removes)

    def command(self, python: str | None) -> str | None:
        return self.fix.command(Installer.of(self.after, python)) or None


def find(snapshot: Snapshot, workload: Workload) -> Repair | None:
    """Each candidate is judged by the same rules as the machine itself."""
    for with_torch in _torch_choices(snapshot):
        for candidate in _transformers_choices(with_torch, workload):
            mended = _mended(candidate, workload)
            devices = mended.after.driver.gpus or [None]
            if all(Situation(mended.after, workload, gpu).recommend() for gpu in devices):
                return mended
    return None


def _torch_choices(snapshot: Snapshot) -> Iterator[Repair]:
    """The installed torch if it works; another build of its release; then the newest that fits."""
    torch, driver = snapshot.torch, snapshot.driver
    if torch:
        faults = (f for gpu in driver.gpus or [None] for f in torch_faults(torch, driver, gpu))
        # Where the kernels are only assumed, a dropped GPU will not have come back.
        if not any(f.severity is Severity.ERROR or f.code == "gpu-dropped" for f in faults):
            yield Repair(snapshot)
    if fitting := whatif.fitting_builds(snapshot):
        newest = max(fitting, key=lambda build: release(build.version))
        yield from (with_build(snapshot, build) for build in dict.fromkeys([fitting[0], newest]))


def with_build(snapshot: Snapshot, build: TorchBuild) -> Repair:
    old, after = snapshot.torch, whatif.with_torch(snapshot, build)
    # Without its tag, a pin is already met by the wrong build of the same release.
    same_release = old is not None and public(old.version) == build.version
    tag = f"+{build.variant}" if same_release and snapshot.system != "darwin" else ""
    row = torch_builds.row_of(build.version) or {}
    companions = {
        "torchvision": f"=={row.get('torchvision')}{tag}",
        "torchaudio": ">=2.11" if within(build.version, ">=2.11") else f"=={build.version}{tag}",
    }
    moves = {name: spec for name, spec in companions.items() if name in snapshot.packages}
    stale = tuple(name for name, extension in after.extensions.items() if extension.doubt)
    return Repair(
        whatif.without(after, {*moves, *stale}),
        {"torch": f"=={build.version}{tag}", **moves},
        stale,
        reinstall=bool(old and old.problem),
    )


def _transformers_choices(base: Repair, workload: Workload) -> Iterator[Repair]:
    """The installed release; then newer ones, nearest first; then older ones."""
    snapshot, model = base.after, workload.model
    installed = snapshot.packages.get("transformers")
    if installed or not (model and snapshot.on_disk):
        yield base
    if not installed and not model:
        return
    releases = model_support.releases()
    newer = [each for each in releases if installed and release(each) > release(installed)]
    for version in [*newer, *(each for each in reversed(releases) if each not in newer)]:
        after = whatif.with_packages(snapshot, {"transformers": version})
        has_model = model is None or model.remote_code or library.knows(after, model)
        if has_model and whatif.suits_python(after):
            yield replace(base, after=after, moves={**base.moves, "transformers": f"=={version}"})


def _mended(base: Repair, workload: Workload) -> Repair:
    """Add the moves that the remaining errors call for."""
    snapshot = base.after
    found = Situation(snapshot, workload, None).package_findings
    errors = [finding for finding in found if finding.severity is Severity.ERROR]
    moves: dict[str, str] = {}
    for name, spec in (move for finding in errors for move in finding.moves.items()):
        moves[name] = ",".join(filter(None, [moves.get(name), spec]))
    removes = [finding.removes for finding in errors if finding.removes]
    return replace(
        base,
        after=whatif.without(snapshot, {*moves, *removes}),
        moves={**moves, **base.moves},
        removes=(*base.removes, *removes),
    )
