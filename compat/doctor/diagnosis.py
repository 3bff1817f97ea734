"""Assembles the doctor's whole answer."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from compat.doctor import fixes, library, platform_checks, repair
from compat.doctor.commands import Commands
from compat.doctor.measured import merged
from compat.doctor.model import (
    USUAL_HEAD_DIM,
    Answer,
    Diagnosis,
    Finding,
    Recommendation,
    Severity,
    Workload,
)
from compat.doctor.situation import Situation
from compat.facts import model_support
from compat.facts.attention import Call, Standing, paths
from compat.machine.binaries import COMPILED
from compat.machine.probe import Observation
from compat.machine.snapshot import Gpu, Snapshot
from compat_harness.versions import minor, release, within

Probe = Callable[[Gpu | None, str, Call], Observation]
_RANK = {severity: rank for rank, severity in enumerate(Severity)}


def diagnose(
    snapshot: Snapshot, workload: Workload, python: str | None = None, probe: Probe | None = None
) -> Diagnosis:
    """`python` is how install commands should name the environment, if not as the shell's own."""
    plan = repair.find(snapshot, workload)
    install = plan.command(python) if plan else None
    answers: dict[Gpu | None, Answer] = {}
    all_answers = []
    for gpu in snapshot.driver.gpus or [None]:
        # Of several GPUs alike, one is probed; the others stay predictions.
        again = gpu in answers
        if not again or probe:
            situation = Situation(snapshot, workload, gpu)
            answers[gpu] = _answer(situation, plan, python, None if again else probe)
        all_answers.append(answers[gpu])
    found = [
        *platform_checks.findings(snapshot, workload),
        *Situation(snapshot, workload, None).package_findings,
        *_model_findings(snapshot, workload),
        *_probe_findings(all_answers),
    ]
    if plan:  # what is about to be removed needs nothing
        leaving = tuple(f"{name} " for name in plan.removes)
        found = [
            f for f in found if f.code != "unmet-requirement" or not f.message.startswith(leaving)
        ]
    stuck = any(answer.recommended is None for answer in all_answers)
    moved = (
        plan is not None and "transformers" in plan.moves and "transformers" in snapshot.packages
    )
    if (stuck or moved) and not any(each.severity is Severity.ERROR for each in found):
        message = "no path that transformers can select gives right answers here"
        found.append(Finding("no-working-path", Severity.ERROR, message))
    unique = {
        (each.code, each.message): _with_fix(each, snapshot, install, python) for each in found
    }
    ordered = sorted(unique.values(), key=lambda finding: _RANK[finding.severity])
    assumptions = tuple(_assumptions(snapshot, workload))
    return Diagnosis(snapshot, workload, tuple(all_answers), tuple(ordered), install, assumptions)


def _answer(
    situation: Situation, plan: repair.Repair | None, python: str | None, probe: Probe | None
) -> Answer:
    verdicts = {name: situation.verdict(name) for name in paths()}
    if probe and situation.snapshot.torch:
        for name, path in paths().items():
            runnable = situation.gpu or path.cpu or path.package != "torch"
            if situation.installed(path) and runnable:
                call = situation.call(path)
                verdicts[name] = merged(verdicts[name], probe(situation.gpu, name, call), call)
    install = plan.command(python) if plan else None
    after = replace(situation, snapshot=plan.after) if plan and install else situation
    recommended = after.recommend(None if install else verdicts)
    fixer = fixes.Fixer(situation, after, install, recommended, python)
    return Answer(
        situation.gpu,
        situation.workload.dtype_on(situation.gpu),
        tuple(replace(each, fix=fixer.fix(each)) for each in verdicts.values()),
        recommended,
        _arguments(recommended, after.snapshot) if recommended else None,
    )


def _arguments(recommended: Recommendation, snapshot: Snapshot) -> str:
    """As the release that will run spells them."""
    version, name = library.version_of(snapshot), recommended.attn_implementation
    words = [f"{'dtype' if within(version, '>=4.56') else 'torch_dtype'}=torch.{recommended.dtype}"]
    if within(version, ">=4.36"):
        words.insert(0, f'attn_implementation="{name}"')
    elif name == "flash_attention_2":
        words.insert(0, "use_flash_attention_2=True")
    return ", ".join(words)


def _model_findings(snapshot: Snapshot, workload: Workload) -> Iterator[Finding]:
    model = workload.model
    if model and (refusal := library.config_refusal(snapshot, model)):
        yield Finding("model-unknown", Severity.ERROR, refusal)
        return
    if model is None or library.knows(snapshot, model) is not False:
        return
    kind, version = model.model_types[0], library.version_of(snapshot)
    message = f"transformers {version} does not know the model type {kind}"
    having = [
        v for v in model_support.releases() if (s := model_support.support(kind, v)) and s.known
    ]
    if model.remote_code:
        fix = "read the model's own code, and if you trust it pass trust_remote_code=True"
        yield Finding("model-needs-remote-code", Severity.WARNING, message, fix)
    elif having:
        later = [each for each in having if release(each) > release(version)]
        where = f"{minor(later[0])} added it" if later else f"{having[-1]} is the last with it"
        yield Finding("model-unknown", Severity.ERROR, f"{message}; {where}")
    else:
        fix = "try a newer transformers, or the library that the model's page names"
        message += f", nor does any release from 4.31 to {model_support.releases()[-1]}"
        yield Finding("model-unknown", Severity.ERROR, message, fix)


def _probe_findings(answers: list[Answer]) -> Iterator[Finding]:
    for verdict in (each for answer in answers for each in answer.verdicts):
        package = paths()[verdict.path].package
        essential = verdict.path == "eager" or package != "torch"
        if verdict.evidence == "measured" and verdict.status is Standing.BROKEN and essential:
            message = f"{package} failed the probe: {verdict.reasons[0].text}"
            yield Finding("probe-failed", Severity.ERROR, message, verdict.fix or "")


def _with_fix(
    finding: Finding, snapshot: Snapshot, install: str | None, python: str | None
) -> Finding:
    if finding.severity is Severity.ERROR and install and finding.code == "driver-too-old":
        return replace(finding, fix=f"{finding.fix}, or: {install}")
    if finding.fix:
        return finding
    if finding.moves and not (finding.severity is Severity.ERROR and install):
        return replace(finding, fix=Commands(snapshot, python).install(finding.moves))
    return replace(finding, fix=install or "no release that compat knows mends this")


def _assumptions(snapshot: Snapshot, workload: Workload) -> Iterator[str]:
    yield from snapshot.assumptions
    if snapshot.torch and snapshot.torch.assumption:
        yield snapshot.torch.assumption
    unread = COMPILED.keys() & snapshot.packages.keys() - {*snapshot.extensions, *snapshot.unlisted}
    yield from (f"{name} was built for this torch" for name in sorted(unread))
    if workload.known_head_dim is None:
        yield f"the head dim is {USUAL_HEAD_DIM}"
    newest, installed = model_support.releases()[-1], snapshot.packages.get("transformers")
    if workload.model and not installed:
        yield f"transformers is {newest}"
    elif workload.model and installed and release(installed)[:2] > release(newest)[:2]:
        yield f"transformers {installed} has no defect that {newest} lacks"
