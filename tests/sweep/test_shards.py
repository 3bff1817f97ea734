"""One plan on many machines."""

import json
from pathlib import Path

import pytest

from compat.results import store
from compat.results.model import Results, Shard
from tests.support.sample_results import cell, results
from tests.support.toy_stack import HOST, project, publish, statuses

TESTS = "import lib\ndef test_it(): assert lib.__version__ != '1.1'"


def test_three_shards_of_one_plan_equal_one_run_whatever_is_published_meanwhile(index, compat):
    project(index, 'lib = ">=1"', TESTS)
    publish(index, "lib", dict.fromkeys(["1.0", "1.1", "1.2", "1.3"], ""))
    assert compat("run", "--out", "whole", **HOST).returncode == 1
    compat("plan", "--out", "plan.json", **HOST)
    publish(index, "lib", {"1.4": ""})
    publish(index, "transformers", {"4.1": "raise SystemExit"})
    codes = [
        compat("run", "--plan=plan.json", f"--shard={n}/3", f"--out=s/{n}", **HOST).returncode
        for n in (1, 2, 3)
    ]
    assert codes == [0, 1, 0]
    assert compat("report", "s", "--out", "merged").returncode == 0
    assert statuses("merged") == statuses("whole")
    assert len(statuses("merged")) == 4

    partial = compat("report", "s/1", "s/3", "--out", "merged")
    assert (partial.returncode, "shard 2/3 is missing" in partial.stdout) == (3, True)
    assert compat("gate", "whole", "merged").returncode == 3

    Path("compat.toml").write_text("# edited\n" + Path("compat.toml").read_text())
    assert "has changed" in compat("run", "--plan", "plan.json").stderr


def test_each_gpu_with_a_runner_gets_jobs_and_must_really_be_used(index, compat):
    project(index, 'lib = ["1.0", "1.2"]\n[runners]\nT4 = ["self-hosted", "t4"]', TESTS)
    publish(index, "lib", {"1.0": ""})
    jobs = json.loads(compat("plan", "--github", **HOST).stdout)["include"]
    assert [(job["device"], job["runner"], job["shard"]) for job in jobs] == [
        ("cpu", "ubuntu-latest", "1/2"),
        ("cpu", "ubuntu-latest", "2/2"),
        ("t4", ["self-hosted", "t4"], "1/2"),
        ("t4", ["self-hosted", "t4"], "2/2"),
    ]
    assert compat("run", "--shard=1/2", "--runner=t4", **HOST).returncode == 3
    assert "1/2 on t4" in store.read(Path("compat-results/results.json")).missing_shards
    assert compat("run", "--shard=3/3", **HOST).returncode == 0


def test_shards_of_different_plans_do_not_complete_each_other():
    mixed = Results("", "", (), (), shards=(Shard("a", 1, 2), Shard("b", 2, 2)))
    assert mixed.missing_shards == ["2/2 of plan a", "1/2 of plan b"]


@pytest.mark.parametrize("shard", ["0/3", "4/3", "1", "a/b", "1/9999"])
def test_a_shard_that_cannot_exist_is_refused(compat, shard):
    assert compat("run", "--shard", shard).returncode == 2


def test_a_merge_never_replaces_the_results_of_a_run(compat):
    for name, release in (("a", "4.1"), ("b", "4.2")):
        store.write(results(cell("pass", release)), Path(name, "results.json"))
    compat("report", "a", "b", "--out", "a")
    assert len(statuses("a")) == 1
