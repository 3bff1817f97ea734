"""The doctor's answer as text: one screen by default, or everything."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from compat.doctor.model import Answer, Diagnosis, Finding, Severity, Verdict
from compat.facts.attention import Standing, paths
from compat.machine.packages import is_ml
from compat.machine.snapshot import Gpu

WIDTH, HEIGHT = 80, 23  # a 24-line terminal, less the prompt
_MAIN_PATHS = ("eager", "sdpa", "flash_attention_2")
_MAIN_PACKAGES = ("torch", "transformers", "flash-attn")


def _wrapped(label: str, text: str, indent: int, most: int | None = None) -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * indent,
        max_lines=most,
        placeholder=" ...",
        break_on_hyphens=False,
    )


def _rows(lines: list[str]) -> int:
    return sum(max(-(-len(line) // WIDTH), 1) for line in lines)


def _described(gpu: Gpu) -> str:
    memory = f"{gpu.memory_mib / 1024:.0f} GiB" if gpu.memory_mib else None
    notes = [gpu.capability, memory, "unified memory" * gpu.unified_memory, "MIG slice" * gpu.mig]
    return f"{gpu.name} ({', '.join(filter(None, notes)) or 'unknown kind'})"


def _advice(diagnosis: Diagnosis, answer: Answer) -> list[str]:
    """Never wrapped, so that it can be pasted."""
    if answer.arguments is None:
        return ["No attention path is known to work here."]
    if diagnosis.install:
        return [f"Run   {diagnosis.install}", f"Then  {answer.arguments}"]
    return [f"Use   {answer.arguments}"]


def _device(diagnosis: Diagnosis, answer: Answer, count: int) -> list[str]:
    driver = diagnosis.snapshot.driver
    if answer.gpu is None:
        return ["GPU     none; answering for the CPU"]
    words = [f"{count} x " * (count > 1) + _described(answer.gpu)]
    words += [f"driver {driver.version}"] * bool(driver.version)
    words += [f"CUDA {driver.cuda}"] * bool(driver.cuda)
    return _wrapped("GPU", ", ".join(words + ["WSL"] * diagnosis.snapshot.wsl), 8)


def _context(diagnosis: Diagnosis, answer: Answer, most: int | None) -> list[str]:
    snapshot, workload = diagnosis.snapshot, diagnosis.workload
    versions = [f"{n} {snapshot.packages[n]}" for n in _MAIN_PACKAGES if n in snapshot.packages]
    python = f" (Python {snapshot.python})" if snapshot.python else ""
    traits = [answer.dtype, *sorted(workload.needs), *["training"] * workload.train]
    if workload.known_head_dim:
        traits.insert(0, f"head dim {workload.known_head_dim}")
    model = workload.model.name if workload.model else "any"
    return [
        *_wrapped("Read", snapshot.origin + python, 8, most),
        *_wrapped("With", ", ".join(versions) or "no torch and no transformers", 8, most),
        *_wrapped("Model", f"{model}: {', '.join(traits)}", 8, most),
        *_wrapped("Assumed", "; ".join(diagnosis.assumptions), 8, most),
    ]


def _status(verdict: Verdict) -> str:
    return verdict.status.value + "*" * (verdict.evidence == "measured")


def _path_lines(answer: Answer, most: int, *, name_refused: bool) -> Iterator[str]:
    """The paths that people choose between get a line each; the rest are grouped by status."""
    others: dict[str, list[str]] = {}
    for verdict in answer.verdicts:
        is_news = verdict.status is Standing.BROKEN and paths()[verdict.path].package != "torch"
        if verdict.path in _MAIN_PATHS or is_news:
            label = f"{verdict.path:<18} {_status(verdict)}"
            reason = verdict.reasons[0].text if verdict.status is not Standing.RUNS else ""
            yield from _wrapped(label, reason, 33, most) or [label]
        else:
            others.setdefault(_status(verdict), []).append(verdict.path)
    refused = []
    for status, names in sorted(others.items(), key=lambda item: not item[0].startswith("runs")):
        if name_refused or status.startswith("runs"):
            yield from _wrapped(f"Also {status}: ", ", ".join(names), 19)
        else:
            refused.append(f"{len(names)} {status}")
    yield from _wrapped("The others:", ", ".join(refused), 19)


def _finding_lines(finding: Finding, install: str | None, most: int | None) -> list[str]:
    lines = _wrapped(f"{finding.severity}:", finding.message, 9, most)
    if finding.fix != install:
        fix = finding.fix.removesuffix(f", or: {install}")
        lines += [f"    fix: {fix}"] if "pip " in fix else _wrapped("    fix:", fix, 9, most)
    return lines


def _evidence(diagnosis: Diagnosis) -> str:
    if any(v.evidence == "measured" for answer in diagnosis.answers for v in answer.verdicts):
        return "* Measured: the kernel ran, on tiny tensors. The rest is predicted."
    return "All predicted: nothing ran."


def brief(diagnosis: Diagnosis) -> list[str]:
    """For one GPU, text is shortened and then findings are left out until it fits the screen."""
    notable = [each for each in diagnosis.findings if each.severity is not Severity.INFO]
    several = len(set(diagnosis.answers)) > 1
    every = len(notable)
    # Whether to name each refused path; lines for a reason, and for a finding; findings shown.
    layouts = [
        (True, 3, 4, every),
        (False, 3, 4, every),
        (False, 2, 4, every),
        (False, 1, 4, every),
    ]
    layouts += [(False, 1, 3, shown) for shown in range(every, -1, -1)]
    for name_refused, most, most_for_finding, shown in layouts:
        lines = []
        for answer, count in Counter(diagnosis.answers).items():
            lines += [*_advice(diagnosis, answer), "", *_device(diagnosis, answer, count)]
            lines += [*_context(diagnosis, answer, most), ""]
            lines += [*_path_lines(answer, most, name_refused=name_refused), ""]
        for finding in notable[:shown]:
            lines += _finding_lines(finding, diagnosis.install, most_for_finding)
        rest = len(diagnosis.findings) - shown
        more = f" and {rest} more finding{'s' * (rest > 1)}" if rest else ""
        lines += _wrapped("", f"{_evidence(diagnosis)} --verbose has every reason{more}.", 0)
        if several or _rows(lines) <= HEIGHT:
            break
    return lines


def verbose(diagnosis: Diagnosis) -> list[str]:
    lines = []
    for answer, count in Counter(diagnosis.answers).items():
        lines += [*_advice(diagnosis, answer), "", *_device(diagnosis, answer, count)]
        lines += [*_context(diagnosis, answer, None), ""]
        for verdict in answer.verdicts:
            lines.append(f"{verdict.path}: {_status(verdict)}")
            lines += [line for each in verdict.reasons for line in _wrapped("  -", each.text, 4)]
            lines += [f"    fix: {verdict.fix}"] * bool(verdict.fix)
        lines.append("")
    for finding in diagnosis.findings:
        lines += _finding_lines(finding, None, None)
    snapshot = diagnosis.snapshot
    built = {"torch": snapshot.torch, **snapshot.extensions}
    for name, kernels in ((name, each.kernels) for name, each in built.items() if each):
        lines += _wrapped("Kernels", f"{name}: {', '.join(kernels)}", 9) if kernels else []
    return [*lines, _evidence(diagnosis)]


def markdown(diagnosis: Diagnosis) -> str:
    """For a bug report. `--from` reads it back. All text sits in fences that it cannot close."""
    snapshot = diagnosis.snapshot
    facts = {
        "Platform": " ".join(filter(None, [snapshot.system, snapshot.machine])),
        "Libc version": snapshot.glibc and f"glibc-{snapshot.glibc}",
        "Python version": snapshot.python,
        "Driver Version": snapshot.driver.version,
        "CUDA Version": snapshot.driver.cuda,
        **{f"GPU {n}": _described(gpu) for n, gpu in enumerate(snapshot.driver.gpus)},
    }
    details = [f"{key}: {value}" for key, value in facts.items() if value]
    details += [f"{name}=={v}" for name, v in snapshot.packages.items() if is_ml(name)]
    return (
        f"### compat doctor\n\n{_fenced(brief(diagnosis))}\n\n"
        "<details><summary>Every reason, and the environment</summary>\n\n"
        f"{_fenced([*verbose(diagnosis), '', *details])}\n\n</details>"
    )


def _fenced(lines: list[str]) -> str:
    text, fence = "\n".join(lines), "```"
    while fence in text:
        fence += "`"
    return f"{fence}text\n{text}\n{fence}"
