"""Recognising a GPU by its name."""

import pytest

from compat.facts import gpus, table


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("T4", "7.5"),
        ("sm_120", "12.0"),
        ("8.6", "8.6"),
        ("GeForce RTX 3090", "8.6"),
        ("Quadro RTX 5000", "7.5"),
        ("NVIDIA RTX 5000 Ada Generation", "8.9"),
        ("NVIDIA RTX A5000", "8.6"),
        ("rtx5060ti", "12.0"),
        ("NVIDIA A100-PCIE-40GB", "8.0"),
        ("Voodoo 2", None),
    ],
)
def test_a_name_gives_the_capability(name, capability):
    assert gpus.identify(name)[1] == capability


@pytest.mark.parametrize("alias", table("gpus"))
def test_every_row_is_found_by_its_alias_and_by_its_full_name(alias):
    row = table("gpus")[alias]
    assert gpus.look_up(alias) == gpus.look_up(row["name"])
    assert gpus.identify(alias) == (row["name"], row["capability"])
    assert gpus.alias_of(row["name"]) == alias
