"""Scans of small projects against a toy library, through the function and the command."""

import json
from pathlib import Path
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from compat.facts import ranges
from compat.scan.scanning import scan
from compat.wheels.library import History
from tests.support import toy_library
from tests.support.toy_library import VERSIONS

A, B, C, D = VERSIONS
MODEL = "from transformers.models.llama.modeling_llama import "
FLASH = "from transformers import Flash"


@pytest.fixture
def library(index):
    toy_library.publish(index)
    return index


def write(files):
    for name, text in files.items():
        Path("p", name).parent.mkdir(parents=True, exist_ok=True)
        Path("p", name).write_text(dedent(text))


def kind_name_and_releases(finding):
    return finding.kind.value, finding.symbol.rpartition(".")[2], finding.broken_in


def breaks(code, versions=None, **others):
    write({"main.py": code, **{f"{name}.py": text for name, text in others.items()}})
    found = scan(Path("p"), History("transformers"), versions and SpecifierSet(versions))
    return set(map(kind_name_and_releases, found.findings))


# Code, and its one finding: the kind, the last name of the symbol, and the broken releases.
BREAKING = {
    FLASH: ("import", "Flash", (A, D)),
    "from transformers import OnlyForTypes": ("import", "OnlyForTypes", (A, B, C, D)),
    "import transformers.deepspeed": ("import", "deepspeed", (C, D)),
    "import transformers as t\nt.LlamaModel._prepare_mask(1, 2)": ("attribute", "_prepare_mask", (B, C, D)),
    f"{MODEL}Base as M\nN = M\nN.comes_back": ("attribute", "comes_back", (B, C)),
    f"{MODEL}*\nrepeat(1)": ("import", "repeat", (A, D)),
    "from transformers import train\ntrain(1, fast=True)": ("call", "train", (D,)),
    "from transformers import train\ntrain(1)": ("call", "train", (D,)),
    "from transformers import Arguments\nArguments('a', old_strategy=1)": ("call", "Arguments", (C, D)),
    "from transformers import Trainer\nTrainer(1, tokenizer=2)": ("call", "Trainer", (D,)),
    "from transformers import Trainer\nt = Trainer(1)\nt.use_apex": ("attribute", "use_apex", (C, D)),
    f"{MODEL}Base\ndef f(m: Base): m._prepare_mask(1)": ("attribute", "_prepare_mask", (B, C, D)),
    "import transformers\nclass T(transformers.Trainer):\n def compute_loss(self, batch): ...":
        ("override", "compute_loss", (C, D)),
    "import transformers\nclass T(transformers.Trainer):\n def f(self): return self.use_apex":
        ("inherited", "use_apex", (C, D)),
    f"{MODEL}Base\nBase._prepare_mask = None": ("monkeypatch", "_prepare_mask", (B, C, D)),
    f"{MODEL}Attention\ndef f(self, x): ...\nAttention.forward = f": ("monkeypatch", "forward", (C, D)),
    "from unittest import mock\nmock.patch('transformers.deepspeed.is_on')": ("attribute", "deepspeed", (C, D)),
    "import transformers\nclass T(transformers.Trainer): ...\nT(1, tokenizer=2)": ("call", "__init__", (D,)),
    "import transformers\nclass T(transformers.Trainer):\n def sample(self): ...": ("override", "sample", (D,)),
    "from transformers import Trainer\ndef f(self, batch): self.use_apex\nTrainer.step = f": ("attribute", "use_apex", (C, D)),
    # Conditions that protect nothing.
    f"if hasattr(options, 'lr'):\n {FLASH}": ("import", "Flash", (A, D)),
    f"try:\n {FLASH}\nexcept ImportError:\n sys.exit(1)": ("import", "Flash", (A, D)),
    f"try:\n {FLASH}\nexcept KeyError:\n pass": ("import", "Flash", (A, D)),
    f"try:\n {FLASH}\nexcept ImportError:\n raise OSError": ("import", "Flash", (A, D)),
    f"import torch\nif torch.__version__ > '2':\n {FLASH}": ("import", "Flash", (A, D)),
    f"try:\n def f():\n  {FLASH}\nexcept ImportError:\n pass": ("import", "Flash", (A, D)),
}  # fmt: skip
# Code that must have no finding.
HARMLESS = [
    "from transformers import LlamaModel, Trainer\nLlamaModel.named_parameters\nLlamaModel.keeps",
    "from transformers.dynamic import anything",
    f"try:\n {FLASH}\nexcept ImportError:\n Flash = None\nFlash.forward",
    f"from contextlib import suppress\nwith suppress(ImportError):\n {FLASH}",
    f"from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n {FLASH}",
    "import transformers\nif hasattr(transformers, 'Flash'):\n transformers.Flash",
    "import transformers\nx = hasattr(transformers, 'Flash') and transformers.Flash",
    f"import transformers\nif transformers.__version__ < '2':\n {FLASH}",
    f"import transformers\nOLD = parse(transformers.__version__) < V\nif OLD:\n {FLASH}",
    f"def f():\n if not is_transformers_version('<', '2'):\n  return\n {FLASH}",
    f"def old():\n {FLASH}\nif transformers_version < 2:\n old()",
    "from __future__ import annotations\nimport transformers\ndef f(x: transformers.Flash): ...",
    "import transformers\ndef f(transformers): transformers.Flash",
    "import transformers\nif not hasattr(transformers, 'Flash'):\n transformers.Flash = 1\ntransformers.Flash",
    "from transformers import Trainer\nTrainer.brand_new = 1",
    "import transformers\nclass T(transformers.Trainer):\n def compute_loss(self, batch, **k): ...",
    "import transformers\nclass T(transformers.Trainer):\n def step(self, b): ...\n def compute_loss(self, b): ...",
    "import transformers\nclass T(transformers.Trainer):\n use_apex = 1\n def f(self): self.use_apex, self.of_a_mixin",
    "import transformers, other\nclass T(transformers.Trainer, other.Mixin):\n def f(self): self.use_apex",
    "from transformers import train\ntrain(*a, **k)",
    "from transformers import Arguments as A\nif 'strategy' in A.__dataclass_fields__:\n A('a', strategy=1)",
    "import transformers\n@dataclass\nclass A(transformers.Arguments):\n mine: int = 1\nA('a', mine=2)",
]  # fmt: skip


def test_each_kind_of_break_is_found_and_no_guarded_use(library):
    snippets = [*BREAKING, *HARMLESS]
    found = {}
    for code in snippets:
        write({"main.py": code})
        findings = scan(Path("p/main.py"), History("transformers"), None).findings
        found[code] = list(map(kind_name_and_releases, findings))
    expected = {code: [BREAKING[code]] if code in BREAKING else [] for code in snippets}
    assert found == expected


def test_inheritance_and_names_are_followed_across_the_projects_files(library):
    base = "from transformers import Trainer, LlamaModel\nclass Mine(Trainer): ..."
    code = "from .base import *\nfrom .base import Mine, LlamaModel\nLlamaModel.comes_back\n"
    code += "class T(Mine):\n def f(self): self.use_apex"
    assert breaks(code, base=base) == {
        ("inherited", "use_apex", (C, D)),
        ("attribute", "comes_back", (B, C)),
    }


def test_a_module_that_only_a_version_test_imports_is_guarded(library):
    assert not breaks("if transformers_version < 2:\n from . import old", old=FLASH)


def test_a_narrow_range_still_knows_what_was_once_inherited(library):
    code = "import transformers\nclass T(transformers.Trainer):\n def f(self): self.use_apex"
    assert breaks(code, "==1.2.0") == {("inherited", "use_apex", (C,))}


def test_the_command_gives_the_range_the_place_and_the_move(compat, library):
    write(
        {
            "a/b.py": f"\n{MODEL}(\n  repeat,\n  _expand,\n)",
            "bad.py": "def f(:",
            ".venv/x.py": FLASH,
        }
    )
    result = compat("scan", "p", "--json")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["clean"], answer["requirement"]) == (1, [B], ">=1.1,<1.2")
    last = answer["findings"][-1]
    assert (last["file"], last["line"], last["broken_in"]) == ("a/b.py", 4, [C, D])
    assert last["hint"] == "it is in transformers.masks"
    assert [skipped["file"] for skipped in answer["skipped"]] == ["bad.py"]
    text = compat("scan", "p").stdout
    assert "Nothing missing in any function: transformers>=1.1,<1.2" in text
    assert "a/b.py:4" in text

    write({"requirements.txt": "\ufeffTransformers >=1.1,<1.2  # tested\r\n"})
    assert compat("scan", "p").returncode == 0
    assert compat("scan", "p", "--versions", ">=1.1").returncode == 1


def test_code_that_no_release_serves_says_so(compat, library):
    write({"a.py": f"{FLASH}\n{MODEL}Base\nBase._prepare_mask"})
    assert compat("scan", "p").stdout.startswith("No release of transformers")


def test_offline_it_uses_the_cache_and_says_what_it_did_not_check(compat, library, tmp_path):
    write({"a.py": "from transformers import Trainer"})
    assert compat("scan", "p", "--versions", "<2").returncode == 0
    library.failure = 503
    result = compat("scan", "p")
    assert result.returncode == 3
    assert "Not checked: 2.0.0" in result.stdout


def test_a_damaged_cache_mends_itself(compat, library, tmp_path):
    write({"a.py": FLASH})
    first = compat("scan", "p", "--json").stdout
    for file in (tmp_path / "cache").rglob("*"):
        if file.is_file():
            file.write_bytes(b"damaged")
    assert compat("scan", "p", "--json").stdout == first


@pytest.mark.parametrize(
    "arguments",
    [["absent"], ["p", "--versions", "new"], ["p", "--versions", ">9"], ["p", "--package", "../x"]],
)
def test_bad_arguments_exit_2(compat, library, arguments):
    write({"a.py": FLASH})
    assert compat("scan", *arguments).returncode == 2


@given(
    st.sets(
        st.sampled_from(known := ["4.1.0", "4.2.1", "4.2.3", "4.9.0", "5.0.0", "5.1.2"]), min_size=1
    )
)
def test_the_requirement_admits_exactly_the_clean_releases(clean):
    wanted = SpecifierSet(ranges.requirement(sorted(clean), known))
    assert set(wanted.filter(known)) == clean
