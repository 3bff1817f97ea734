"""compat run against a hand-written noxfile: python benchmarks/sweep.py [--rounds N] [--no-pip]

Each side installs the same pins and runs the same checks, `JOBS` sessions at a time. The noxfile
runs them through the pytest plugin. An untimed round downloads the wheels, and the sides alternate.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from compat.releases.sources import Sources
from compat_harness import LAUNCHER

JOBS = "2"
RELEASES = ["4.36.2", "4.40.2", "4.44.2", "4.48.3", "4.52.4", "4.57.6", "5.13.1", "5.27.1"]
MATRIX = f"""
attention = ["eager", "sdpa"]
[packages]
torch = "2.13.0"
transformers = {RELEASES}
accelerate = "contemporary"
"""
NOXFILE = """
import nox

@nox.session(allow_parallel=True)
@nox.parametrize("pins", {pins}, ids={releases})
def sweep(session, pins):
    session.install(*pins, "pytest")
    session.run("pytest", "-q", "-p", "compat_harness.plugin", "--compat", "--runxfail",
                "--tb=line", env={{"PYTHONPATH": "harness", "OMP_NUM_THREADS": "1"}},
                success_codes=[0, 1])
"""


class Race:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        variables = {**Sources().variables, "COMPAT_CACHE_DIR": str(folder / "cache")}
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"
        self.variables = {k: v for k, v in variables.items() if not k.startswith("PYTHON")}
        (folder / "compat.toml").write_text(MATRIX)
        plan = json.loads(self.run("compat", "plan", "--json"))["environments"]
        self.cells = sum(len(each["cells"]) for each in plan)
        pins = [list(map("==".join, each["pins"].items())) for each in plan]
        (folder / "noxfile.py").write_text(NOXFILE.format(pins=pins, releases=RELEASES))
        shutil.copytree(LAUNCHER.parent, folder / "harness/compat_harness")
        shutil.copytree(LAUNCHER.parents[1] / "compat/facts", folder / "harness/compat/facts")

    def run(self, *command: str) -> str:
        output = subprocess.check_output(
            command, cwd=self.folder, env=self.variables, stderr=subprocess.STDOUT
        )
        return output.decode()

    def timed(self, side: str, *, reuse: bool) -> float:
        if not reuse:
            shutil.rmtree(
                self.folder / ("cache" if side == "compat" else ".nox"), ignore_errors=True
            )
        nox = ["nox", "-j", JOBS, "-db", "uv" if side == "uv" else "venv", *["-R"] * reuse]
        start = time.perf_counter()
        output = self.run(*(["compat", "run", "-j", JOBS] if side == "compat" else nox))
        seconds = time.perf_counter() - start
        ran = sum(map(int, re.findall(r"(\d+) (?:passed|failed|skipped)", output)))
        if side != "compat" and ran != self.cells:
            raise SystemExit(f"nox ran {ran} of {self.cells} cells:\n{output[-2000:]}")
        print(f"{side}, {'reused' if reuse else 'new'} environments: {seconds:.0f} s", flush=True)
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-pip", action="store_true")
    options = parser.parse_args()
    ratios = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        race = Race(Path(name))
        race.run("compat", "run", "--family", "llama", "--check", "forward")
        for number in range(options.rounds):
            ours = {}
            for reuse in (False, True):
                order = ("uv", "compat") if number % 2 else ("compat", "uv")
                seconds = {side: race.timed(side, reuse=reuse) for side in order}
                ours[reuse] = seconds["compat"]
                ratios["nox -R" if reuse else "nox + uv"].append(ours[reuse] / seconds["uv"])
            if number == 0 and not options.no_pip:  # once: it takes longer than all the rest
                ratios["nox + pip"].append(ours[False] / race.timed("pip", reuse=False))
                shutil.rmtree(race.folder / ".nox")
        first, *others = sorted((race.folder / "cache/environments").glob("*/"))
        added = sum(_bytes([first, *others]).values()) - sum(_bytes([first]).values())
    print(f"{race.cells} cells in {len(RELEASES)} environments, {JOBS} jobs")
    for against, values in ratios.items():
        print(
            f"against {against}: {statistics.median(values):.2f} of {[round(v, 2) for v in values]}"
        )
    print(f"disk for each further environment: {added / len(others) / 1e6:.0f} MB")


def _bytes(folders: list[Path]) -> dict[int, int]:
    files = (path.lstat() for folder in folders for path in folder.rglob("*"))
    return {each.st_ino: each.st_blocks * 512 for each in files}


if __name__ == "__main__":
    main()
