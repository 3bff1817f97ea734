import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat.annotate import diagnoses
from compat.explain.log.parsing import Log
from compat.explain.ranking import explain
from compat.explain.timeline import Libraries
from compat.facts import table
from compat.report.digest import Digest
from compat.report.html import page
from tests.support import toy_library
from tests.support.sample_results import cell, results

SITE = "/env/lib/python3.11/site-packages"


def traceback(*frames, error):
    lines = (f'  File "{path}", line 7, in {name}\n    {code}' for path, name, code in frames)
    return "\n".join(["Traceback (most recent call last):", *lines, error, ""])


def best(text):
    found = explain(text, Libraries(print)).diagnoses
    return found[0] if found else None


@pytest.fixture(autouse=True)
def library(index):
    toy_library.publish(index)
    return index


OWN = ("/home/u/run.py", "main", "go()")
STEP = (f"{SITE}/transformers/trainer.py", "step", "return self.compute_loss(batch, count=1)")
FLASH = (f"{SITE}/flash_attn/flash_attn_interface.py", "<module>", "import flash_attn_2_cuda")
OVERRIDE = traceback(
    OWN, STEP, error="TypeError: Mine.compute_loss() got an unexpected keyword argument 'count'"
)
OOM = traceback(
    OWN, STEP, error="torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"
)
ANSWERS = [
    ("ImportError: cannot import name 'Flash' from 'transformers'", "transformers", '"transformers>=1.1.2,<2.0"'),
    ("transformers 1.0.0\nImportError: cannot import name 'Flash' from 'transformers'", "transformers", "too old"),
    ("transformers==1.2.0\nImportError: cannot import name 'Flash' from 'transformers'", "transformers", "contradicts"),
    ("ModuleNotFoundError: No module named 'transformers.deepspeed'", "transformers", "integrations.deepspeed"),
    ("AttributeError: 'LlamaModel' object has no attribute '_prepare_mask'", "transformers", '"transformers<1.1"'),
    ("transformers 1.2.0\nAttributeError: 'LlamaModel' object has no attribute 'comes_back'", "transformers", "also there from 2.0"),
    ("AttributeError: 'MyTrainer' object has no attribute 'use_apex'", "transformers", "removed in 1.2"),
    ("TypeError: Arguments.init() got an unexpected keyword argument \u2018strategy\u2019", "transformers", "added only in 1.2"),
    ("TypeError: MyTrainer.__init__() got an unexpected keyword argument 'tokenizer'", "transformers", "removed in 2.0"),
    ("TypeError: train() missing 1 required positional argument: 'data'", "transformers", '"transformers<2.0"'),
    (OVERRIDE, "transformers", "count=None"),
    ("torch 2.1.0\n" + traceback((f"{SITE}/big/a.py", "f", "g(x=1)"), error="TypeError: g() got an unexpected keyword argument 'shards'"), "big", "inside big"),
    ("has model type `qwen3` but Transformers does not recognize this", "transformers", "added in 4.51"),
    (traceback((f"{SITE}/wrap/m.py", "__init__", ""), error="ValueError: Wrapped does not support Flash Attention 2.0 yet"), "wrap", "eager"),
    ("GPU: Tesla T4\nRuntimeError: FlashAttention only supports Ampere GPUs or newer.", "gpu", "7.5"),
    ("RTX 5090\nRuntimeError: FlashAttention only supports Ampere GPUs or newer.", "flash-attn", "2.7.3"),
    ("GTX 1080, torch 2.8.0+cu128\nRuntimeError: CUDA error: no kernel image is available for execution", "torch", "cu126"),
    ("UserWarning: The NVIDIA driver on your system is too old (found version 12080)", "driver", "580"),
    (traceback(FLASH, error=f"ImportError: {SITE}/flash_attn_2_cuda.so: undefined symbol: _ZN3c10"), "flash-attn", "another torch"),
    (traceback(FLASH, error="ImportError: libcudart.so.12: cannot open shared object file"), "flash-attn", "CUDA 12"),
    (traceback((FLASH[0], "f", "a, b = flash_attn_cuda.fwd("), error="ValueError: not enough values to unpack"), "flash-attn", "different releases"),
    ("torch 2.2.2\nnumpy 2.0.0", "numpy", '"numpy<2"'),
    ("AttributeError: module 'torch' has no attribute 'uint64'", "torch", "torch>=2.3"),
    (OOM, "none", "memory"),
    ("ImportError: cannot import name 'LlamaModell' from 'transformers'", "none", "LlamaModel?"),
    (f"torch 2.2.2\nnumpy 2.0.0\nUserWarning: _ARRAY_API not found\n{OOM}", "none", "memory"),
    (traceback(("/home/u/transformers.py", "<module>", ""), error="ImportError: cannot import name 'Flash' from partially initialized module 'transformers'"), "none", "Rename"),
]  # fmt: skip
UNRELATED = [
    traceback(OWN, error="KeyError: 'llama'"),
    traceback(OWN, error="AttributeError: 'NoneType' object has no attribute 'shape'"),
    traceback(OWN, error="AttributeError: 'LlamaModel' object has no attribute 'tpyo'"),
    traceback(OWN, error="ImportError: cannot import name 'x' from 'mine'"),
    traceback(OWN, error="TypeError: mine() got an unexpected keyword argument 'x'"),
    "torch 2.2.2\nnumpy 2.0.0\n" + traceback(OWN, error="ZeroDivisionError: division by zero"),
    traceback(("/a.py", "f", 'raise OSError("Torch not compiled with CUDA enabled")'), error="KeyError: 1"),
    traceback(OWN, error="TypeError: LlamaModel.forward() got an unexpected keyword argument 'label'"),
    "transformers 1.0.0\n" + traceback(OWN, error="AttributeError: 'Trainer' object has no attribute 'use_apex'"),
    "all is well",
]  # fmt: skip


@pytest.mark.parametrize(("log", "culprit", "words"), ANSWERS)
def test_the_culprit_and_the_fix(log, culprit, words):
    found = best(log)
    assert found.culprit == culprit
    assert words in f"{found.cause} {found.fix}"


@pytest.mark.parametrize("log", UNRELATED)
def test_no_cause_is_invented(log):
    assert best(log) is None


def test_a_handled_error_is_only_a_lead():
    found = explain(OVERRIDE + traceback(OWN, error="KeyError: 'label'"), Libraries(print))
    assert (found.exception, found.diagnoses[0].confidence) == ("KeyError: 'label'", "low")


def _prefixed(prefix):
    return lambda log: re.sub(r"(?m)^", prefix, log)


def _interleaved(log):
    return "".join(f"[rank0]: {line}\n[rank1]: step done\n" for line in log.splitlines())


def _boxed(log):
    frames = re.findall(r'File "(.*)", line (\d+), in (\w+)', log)
    rows = (f"{path}:{line} in {name}" for path, line, name in frames)
    cut = (row[start : start + 30] for row in rows for start in range(0, len(row), 30))
    return "".join(f"\u2502 {part:<30} \u2502\n" for part in cut) + log.splitlines()[-1]


MESSES = {
    "colour": lambda log: log.replace("TypeError", "\x1b[1;31mTypeError\x1b[0m"),
    "timestamps": _prefixed("2025-01-02T03:04:05.678Z "),
    "docker and ray": _prefixed("server  | (Worker pid=12) ERROR 08-05 22:52:01 [base.py:6] "),
    "ranks": _interleaved,
    "one line": lambda log: log.replace("\n", " "),
    "json": json.dumps,
    "windows": lambda log: log.replace("/", "\\").replace("\n", "\r\n"),
    "wrapped": lambda log: log.replace("unexpected ", "unexpected \n"),
    "jupyter": lambda log: re.sub(
        r'File "(.*)", line (\d+), in (\w+)', r"File \1:\2, in \3(self)", log
    ),
    "rich": _boxed,
    "chained": lambda log: (
        f"{log}\nThe above exception was the direct cause of the following:\n\n"
        + traceback(OWN, error="RuntimeError: Failed to import x")
    ),
    "long": lambda log: "step\n" * 200_000 + log + "bye\n" * 200_000,
}


@pytest.mark.parametrize("mess", MESSES)
def test_a_messy_log_gives_the_answer_of_a_clean_one(mess):
    assert best(MESSES[mess](OVERRIDE)) == best(OVERRIDE)


def test_a_powershell_redirect_is_read(compat):
    Path("log.txt").write_text(f"python : {OVERRIDE}At line:1 char:1\n", encoding="utf-16")
    result = compat("explain", "log.txt")
    assert result.returncode == 1
    assert '$ pip install "transformers<1.2"' in result.stdout


def test_exit_codes(compat, library):
    assert compat("explain", stdin=OOM).returncode == 0
    assert compat("explain", stdin="\n").returncode == 2
    assert compat("explain", "absent.txt").returncode == 2
    library.failure = 503
    offline = compat("explain", "--json", stdin=OVERRIDE)
    assert offline.returncode == 3
    assert "was not checked" in json.loads(offline.stdout)["notes"][0]


def test_no_name_from_a_log_goes_to_the_index(library):
    best("ImportError: cannot import name 'x' from 'secret_project.y'")
    assert not library.requests


def test_a_red_cell_carries_its_diagnosis(library):
    red = cell(
        status="error", detail="TypeError", traceback=OVERRIDE.replace(SITE, "<site-packages>")
    )
    assert diagnoses.added_to(results(red), print, offline=True) == results(red)
    assert not library.requests
    explained = diagnoses.added_to(results(red), print)
    assert "From 1.2, transformers passes count" in page.render(Digest(explained))


def test_every_known_message_can_fill_its_texts():
    for row in table("messages")["message"]:
        values = dict.fromkeys([*re.compile(row["pattern"]).groupindex, "gpu"], "x")
        texts = [row.get(key, "").format(**values) for key in ("cause", "advice", "command")]
        assert texts[0], row
        assert texts[1] or texts[2], row


@given(st.lists(st.sampled_from([*re.findall(r"\S+|\s", OVERRIDE), "\u2502", "[rank0]:", "\x1b["])))
def test_any_text_is_read_into_ordered_frames_and_exceptions(pieces):
    log = Log("".join(pieces))
    assert all(0 <= each.start < each.end <= len(log.flat) for each in log.raised)
    assert [each.start for each in log.frames] == sorted(each.start for each in log.frames)
