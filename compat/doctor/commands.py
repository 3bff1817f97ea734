"""Install commands, written for the environment that was read."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from compat.facts import torch_builds
from compat.machine.snapshot import Snapshot
from compat_harness.versions import public

_BUILT_PER_CUDA = {"torch", "torchvision", "torchaudio", "xformers"}


def _quoted(word: str) -> str:
    """Double quotes, where they are safe, work in cmd.exe too."""
    if re.fullmatch(r"[\w.+=/:~-]+", word):
        return word
    return f'"{word}"' if re.fullmatch(r"[\w.+=/:,*<> \\-]*[\w*]", word) else shlex.quote(word)


@dataclass(frozen=True)
class Commands:
    """`python` is given when the environment is not the shell's own."""

    snapshot: Snapshot
    python: str | None = None

    @property
    def _has_pip(self) -> bool:
        return "pip" in self.snapshot.packages or not self.snapshot.on_disk

    def _pip(self, verb: str, words: Sequence[str], *, uv: bool = False) -> str:
        target = _quoted(self.python) if self.python else None
        if uv or not self._has_pip:
            start = f"uv pip {verb}" + (f" --python {target}" if target else "")
        else:
            start = f"{target} -m pip {verb}" if target else f"pip {verb}"
            start += " -y" if verb == "uninstall" else ""
        return " ".join([start, *map(_quoted, words)])

    def uninstall(self, names: Sequence[str]) -> str:
        return self._pip("uninstall", names)

    def rebuild(self, package: str, version: str) -> str:
        """Compile, or fetch the wheel, for the torch that is installed."""
        again = ["--force-reinstall", "--no-deps"] if package in self.snapshot.packages else []
        options = [*again, "--no-build-isolation", "--no-cache-dir"]
        return self._pip("install", [*options, f"{package}=={public(version)}"])

    def install(self, moves: Mapping[str, str], *, reinstall: bool = False) -> str:
        """torch and transformers are pinned too, so that the resolver fits the rest to them."""
        versions, torch = self.snapshot.packages, self.snapshot.torch
        held = [name for name in ("torch", "transformers") if name in versions]
        wanted: dict[str, str] = {name: f"=={public(versions[name])}" for name in held}
        wanted.update(moves)
        words = ["--force-reinstall"] * reinstall + [name + spec for name, spec in wanted.items()]
        if not torch or _BUILT_PER_CUDA.isdisjoint(moves):
            return self._pip("install", words)
        usual = torch_builds.usual_build(public(torch.version), self.snapshot.system)
        if torch.variant == usual.variant and not any("+" in spec for spec in moves.values()):
            return self._pip("install", words)
        # uv knows where each of torch's other builds is published.
        backend = torch.version.partition("+")[2] if torch.accelerator == "rocm" else torch.variant
        command = self._pip("install", [f"--torch-backend={backend}", *words], uv=True)
        return f"pip install uv && {command}" if self._has_pip and "uv" not in versions else command
