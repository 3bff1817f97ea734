"""The doctor's answer as JSON."""

from dataclasses import asdict
from typing import Any

from compat.doctor.model import Answer, Diagnosis


def document(diagnosis: Diagnosis) -> dict[str, Any]:
    workload, answers = diagnosis.workload, diagnosis.answers
    return {
        "gpus": [{**asdict(each.gpu), **_answer(each)} for each in answers if each.gpu],
        **({} if answers[0].gpu else {"cpu": _answer(answers[0])}),
        "findings": [
            {"code": f.code, "severity": f.severity, "message": f.message, "fix": f.fix}
            for f in diagnosis.findings
        ],
        "install": diagnosis.install,
        "assumptions": diagnosis.assumptions,
        "workload": {
            "model": workload.model and workload.model.name,
            "head_dim": workload.known_head_dim,
            "features": sorted(workload.needs),
            "train": workload.train,
        },
        "machine": asdict(diagnosis.snapshot),
    }


def _answer(answer: Answer) -> dict[str, Any]:
    return {
        "dtype": answer.dtype,
        "attention": [
            {
                "path": v.path,
                "status": v.status,
                "evidence": v.evidence,
                "reason": v.reason,
                "fix": v.fix,
            }
            for v in answer.verdicts
        ],
        "recommended": answer.recommended and asdict(answer.recommended),
        "arguments": answer.arguments,
    }
