"""The nightly workflow's own shell lines, in order. Only GitHub's actions are stood in for."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import pytest
import yaml

from tests.support.real_stack import ROOT
from tests.support.toy_stack import HOST, project, publish

FILES = sorted((ROOT / ".github").rglob("*.yml"))
NIGHTLY = yaml.safe_load((ROOT / ".github/workflows/nightly.yml").read_text())


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_no_expression_is_expanded_into_a_shell_line(path):
    document = yaml.safe_load(path.read_text())
    holders = document["jobs"].values() if "jobs" in document else [document["runs"]]
    lines = [step["run"] for holder in holders for step in holder["steps"] if "run" in step]
    assert lines
    assert [line for line in lines if "${{" in line] == []


class Night:
    """Runs each job in a fresh clone, with folders for artifacts and the cache."""

    def __init__(self, origin, cache, lose=None):
        self.origin, self.cache, self.lose = origin, cache, lose
        self.artifacts = Path(tempfile.mkdtemp(dir=origin.parent))
        self.outputs, self.passed = {}, {}
        for name, job in NIGHTLY["jobs"].items():
            needs = job.get("needs", [])
            needs = [needs] if isinstance(needs, str) else needs
            if "if" in job or all(self.passed.get(needed) for needed in needs):
                rows = json.loads(self.outputs["jobs"])["include"] if "strategy" in job else [{}]
                done = [self._job(job, row) for row in rows if row.get("name", "") != lose]
                self.passed[name] = all(done)

    def _job(self, job, row):
        temp = Path(tempfile.mkdtemp(dir=self.origin.parent))
        subprocess.run(["git", "clone", "-q", self.origin, temp / "clone"], check=True)
        context = {f"matrix.{key}": value for key, value in row.items()}
        context |= {"env.MATRIX": "compat.toml", "runner.temp": str(temp)}
        passed = self._steps(job["steps"], context, temp)
        if (temp / "output").exists():
            self.outputs |= [(temp / "output").read_text().split("=", 1)]
        return passed

    def _steps(self, steps, context, temp):
        def filled(table):
            lookup = lambda match: context.get(match[1], "")  # noqa: E731
            return {k: re.sub(r"\$\{\{ (.*?) \}\}", lookup, str(v)) for k, v in table.items()}

        passed = True
        for step in steps:
            condition = step.get("if", "")
            if not (passed or "!cancelled()" in condition) or "pull-request" in condition:
                continue
            uses, given = step.get("uses", ""), filled(step.get("with", {}))
            if uses == "./.github/actions/bump":
                action = yaml.safe_load((ROOT / uses / "action.yml").read_text())
                inner = [s for s in action["runs"]["steps"] if s.get("name") != "Install compat"]
                passed &= self._steps(inner, {"inputs.matrix": given["matrix"]}, temp)
            elif uses:
                self._stand_in(uses, given, temp / "clone")
            else:
                code = self._shell(step["run"], filled(step.get("env", {})), temp)
                passed &= code == 0 or step.get("continue-on-error", False)
        return passed

    def _shell(self, script, variables, temp):
        variables = {**os.environ, **HOST, **variables, "MATRIX": "compat.toml"}
        variables.pop("UV_TORCH_BACKEND", None)  # it would name an index other than ours
        tools = [str(self.origin.parent / "bin"), str(Path(sys.executable).parent)]
        variables["PATH"] = os.pathsep.join([*tools, variables["PATH"]])
        variables |= {"RUNNER_TEMP": str(temp), "GITHUB_OUTPUT": str(temp / "output")}
        variables["GITHUB_STEP_SUMMARY"] = str(self.artifacts / "summary.md")
        return subprocess.run(["bash", "-ec", script], cwd=temp / "clone", env=variables).returncode

    def _stand_in(self, uses, given, clone):
        path = clone / given.get("path", ".")
        if "/upload-" in uses:
            target = self.artifacts / given.get("name", "pages")
            target.mkdir()
            shutil.copytree(path, target, dirs_exist_ok=True) if path.is_dir() else shutil.copy(
                path, target
            )
        elif "/download-" in uses:
            for artifact in self.artifacts.iterdir():
                if fnmatch(artifact.name, given.get("pattern") or given["name"]):
                    target = path / artifact.name if "pattern" in given else path
                    shutil.copytree(artifact, target, dirs_exist_ok=True)
        elif "/cache/save" in uses:
            shutil.copytree(path, self.cache, dirs_exist_ok=True)
        elif "/cache/restore" in uses and self.cache.exists():
            shutil.copytree(self.cache, path)


def test_the_nightly_publishes_proposes_a_safe_bump_and_fails_without_a_shard(index, tmp_path):
    origin, cache = tmp_path / "origin", tmp_path / "saved"
    origin.mkdir()
    os.chdir(origin)
    project(index, 'lib = ["1.0", "1.1"]', "import lib\ndef test_f(): lib.f")
    publish(index, "lib", dict.fromkeys(["1.0", "1.1", "1.2"], "f = 1"))
    shutil.copytree(ROOT / ".github", ".github")
    git = "git init -qb main && git add . && git -c user.name=a -c user.email=a@b commit -qm m"
    subprocess.run(git, shell=True, check=True)
    gh = tmp_path / "bin/gh"
    gh.parent.mkdir()
    gh.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/gh.log\n')
    gh.chmod(0o755)

    first = Night(origin, cache)
    assert first.passed == dict.fromkeys(NIGHTLY["jobs"], True)
    assert (first.artifacts / "pages/index.html").exists()
    assert "The gate passes, on 2 cells." in (first.artifacts / "summary.md").read_text()
    proposed = subprocess.check_output(["git", "show", "compat-bump:compat.toml"], text=True)
    assert 'lib = ["1.0", "1.2"]' in proposed
    assert "pr create --head compat-bump" in (tmp_path / "gh.log").read_text()

    second = Night(origin, cache, lose="cpu-2")
    assert (second.passed["gate"], "propose" in second.passed) == (False, False)
    assert "shard 2/2 on cpu is missing" in (second.artifacts / "pages/index.html").read_text()
