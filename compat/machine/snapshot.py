"""All that the doctor knows about a machine, whether it was read, pasted or supposed."""

from dataclasses import dataclass, field

from compat.facts.model_support import Support
from compat.facts.torch_builds import TorchBuild


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str | None
    memory_mib: int | None = None
    unified_memory: bool = False
    mig: bool = False


@dataclass(frozen=True)
class Trouble:
    """Something that went wrong while reading the GPUs. `kind` is a finding's code."""

    kind: str
    detail: str = ""


@dataclass(frozen=True)
class Driver:
    """`gpus` are those that CUDA would show a process, in its order."""

    version: str | None = None
    cuda: str | None = None
    gpus: tuple[Gpu, ...] = ()
    troubles: tuple[Trouble, ...] = ()
    forward_compatible: bool = False


@dataclass(frozen=True)
class Extension:
    """A package's compiled module. `faults` are the reasons why it will not load."""

    kernels: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    doubt: str | None = None


@dataclass(frozen=True)
class Snapshot:
    """`on_disk` says that packages were read from their files, so an absent one is truly absent.

    That does not hold for the `unlisted` ones, which a what-if replaced or left to the installer.
    """

    origin: str
    on_disk: bool = False
    system: str = "linux"
    machine: str | None = None
    wsl: bool = False
    python: str | None = None
    glibc: str | None = None
    driver: Driver = Driver()
    packages: dict[str, str] = field(default_factory=dict)
    torch: TorchBuild | None = None
    extensions: dict[str, Extension] = field(default_factory=dict)
    requirements: dict[str, tuple[str, ...]] = field(default_factory=dict)
    providers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    modules: tuple[str, ...] = ()
    model_support: dict[str, Support] = field(default_factory=dict)
    unlisted: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
