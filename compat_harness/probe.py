"""One attention path on tiny tensors, against plain attention. Needs torch, not transformers."""

from __future__ import annotations

import importlib
import json
from pathlib import Path
from typing import Any

from compat_harness.cells import Status
from compat_harness.failures import outcome_of

_MODULES = {
    "flash_attention_1": "flash_attn.flash_attn_interface",
    "flash_attention_2": "flash_attn",
    "flash_attention_3": "flash_attn_interface",
    "flash_attention_4": "flash_attn.cute",
    "xformers": "xformers.ops",
    "flashinfer": "flashinfer",
    "sageattention": "sageattention",
}
# Shares of the largest expected value. A dropped feature is off by 0.3 or more.
_TOLERANCES = {"float32": 1e-3, "float16": 0.01, "bfloat16": 0.06}
_QUANTISED_TOLERANCE = 0.15


def main(job: dict[str, Any]) -> None:
    result, detail = _observe(job)
    answer = json.dumps({"result": result, "detail": detail})
    Path(job["answer"]).write_text(answer, encoding="utf-8")


def _observe(job: dict[str, Any]) -> tuple[str, str]:
    try:
        importlib.import_module("torch").ones(1, device=job["device"]).item()
        module = importlib.import_module(_MODULES.get(job["path"], "torch"))
    except Exception as error:
        return _failed("import-failed", error)
    if job["device"] == "cpu" and job["path"] in _MODULES:
        return "inconclusive", "it imports, but there is no GPU to run it on"
    from compat_harness import probe_calls

    try:
        error_share = probe_calls.error_of(module, job)
    except Exception as error:
        return _failed("raised", error)
    limit = _QUANTISED_TOLERANCE if job["path"] == "sageattention" else _TOLERANCES[job["dtype"]]
    detail = f"off from plain attention by {error_share:.1g}, tolerance {limit:g}"
    return "passed" if error_share <= limit else "wrong", detail


def _failed(result: str, error: Exception) -> tuple[str, str]:
    outcome = outcome_of(error)
    return "inconclusive" if outcome.status is Status.NOT_RUN else result, outcome.detail
