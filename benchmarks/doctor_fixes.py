"""Breaks real environments, runs the command that the doctor prints, and looks again.

Usage: python benchmarks/doctor_fixes.py [NAME...]

An environment counts as mended if the doctor then exits 0 with nothing to install, the package at
issue imports, and `uv pip check` has no complaint that it did not have before.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from uv import find_uv_bin

from compat.index.sources import Sources

BASE = ["torch==2.13.0", "pip"]


class Breakage(NamedTuple):
    """One way to break an environment."""

    installed: str  # with their dependencies
    forced: str = ""  # installed afterwards, without theirs
    options: str = ""  # for the doctor
    imports: str = "from transformers import AutoModel"  # what must work afterwards


TRAINER = "from transformers import Trainer"
BREAKAGES = {
    "hub": Breakage("transformers==4.57.6 datasets==4.4.1", "huggingface-hub==1.3.0"),
    "tokenizers": Breakage("transformers==5.27.1", "tokenizers==0.19.1"),
    "old-accelerate": Breakage("transformers==4.57.6 accelerate==1.0.1", "", "--train", TRAINER),
    "new-accelerate": Breakage("transformers==4.36.2 accelerate==1.10.1", "", "--train", TRAINER),
    "torchao": Breakage("transformers==5.5.4 peft==0.19.1 torchao==0.10.0", "", "--train"),
    "peft": Breakage("transformers==4.42.4 peft==0.14.0", imports="import peft"),
    "model": Breakage("transformers==4.44.2 sentence-transformers==3.0.1", "", "--model qwen3"),
    "pinned": Breakage("transformers==4.46.3 trl==0.12.2", "", "--model gemma3", "import trl"),
    "job": Breakage("transformers==4.57.6", "", "--model gpt2 --lora --quant 4bit", "import peft"),
    "torchtext": Breakage("transformers==4.57.6", "torchtext==0.18.0"),
    "xformers": Breakage("transformers==4.57.6", "xformers==0.0.35"),
    "torchaudio": Breakage("transformers==4.57.6", "torchaudio==2.11.0", "", "import torchaudio"),
}


class Environment:
    """A new virtual environment, which is active for every command that is run in it."""

    def __init__(self, folder: Path) -> None:
        subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, folder], check=True)
        path = os.pathsep.join([str(folder / "bin"), os.environ["PATH"]])
        self._variables = {**os.environ, **Sources().variables}
        self._variables.update(VIRTUAL_ENV=str(folder), PATH=path)

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        """Run a command, and keep its output."""
        return subprocess.run(command, env=self._variables, capture_output=True, text=True)

    def install(self, *words: str) -> None:
        """Install with uv, and stop if that fails."""
        self.run(find_uv_bin(), "pip", "install", *Sources().uv.options, *words).check_returncode()

    def doctor(self, options: str) -> tuple[int, dict[str, Any]]:
        """Return the doctor's exit code and its answer."""
        finished = self.run(sys.executable, "-m", "compat", "doctor", "--json", *options.split())
        return finished.returncode, json.loads(finished.stdout)

    def complaints(self) -> set[str]:
        """Return the requirements that are not met."""
        lines = self.run(find_uv_bin(), "pip", "check").stderr.splitlines()
        return {line for line in lines if line.startswith("The package")}


def outcome_of(breakage: Breakage, folder: Path) -> str:
    """Return "mended", or what went wrong, with the command that was run."""
    environment = Environment(folder)
    environment.install(*BASE, *breakage.installed.split())
    if breakage.forced:
        environment.install("--no-deps", *breakage.forced.split())
    before = environment.complaints()
    code, answer = environment.doctor(breakage.options)
    command = answer["install"]
    if code != 1 or not command:
        return f"NOT SEEN: exit {code}"
    installed = environment.run("sh", "-c", command)
    if installed.returncode:
        return f"FAILED: {command}: {installed.stderr[-300:]}"
    code, answer = environment.doctor(breakage.options)
    problems = sorted(environment.complaints() - before)
    problems += [f"then: {answer['install']}"] if code or answer["install"] else []
    imported = environment.run("python", "-c", breakage.imports)
    problems += imported.stderr.splitlines()[-1:] if imported.returncode else []
    return f"NOT MENDED: {command}: {problems}" if problems else f"mended: {command}"


def main() -> None:
    """Print a line for each environment."""
    for name in sys.argv[1:] or BREAKAGES:
        with tempfile.TemporaryDirectory(prefix="compat-") as scratch:
            print(f"{name}: {outcome_of(BREAKAGES[name], Path(scratch, 'env'))}", flush=True)


if __name__ == "__main__":
    main()
