"""Renders the doctor's checkup as text: one screen, everything, or a bug report.

Each form leads with what to type. Commands are never wrapped, so that they can be pasted; all other
text fits 80 columns.
"""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from compat.doctor.job_checks import QUANTIZATION_UNSUPPORTED
from compat.doctor.memory_checks import in_gib
from compat.doctor.model import Answer, Checkup, Finding, PathVerdict, Severity
from compat.facts.attention import PathStatus, paths
from compat.facts.vendors import vendor_named
from compat.machine.packages import is_ml
from compat.machine.snapshot import Gpu, Snapshot

WIDTH = 80
HEIGHT = 23  # a 24-line terminal, less the prompt

# The columns at which the text starts, after each kind of label.
_ADVICE_INDENT = 6
_HEADER_INDENT = 8
_FINDING_INDENT = 9
_PATH_NAME_WIDTH = 18
_PATH_GROUP_INDENT = 19
_PATH_REASON_INDENT = 33
_BULLET_INDENT = 4

_AUTOCAST_ADVICE = "      Train with fp16=True (autocast): float16 weights would give NaN."
_MIB_PER_GIB = 1024
# The paths that people choose between.
_MAIN_PATHS = ("eager", "sdpa", "flash_attention_2")
_MAIN_PACKAGES = ("torch", "transformers", "flash-attn")


@dataclass(frozen=True)
class _Layout:
    """How much the one-screen form shows."""

    findings_shown: int
    lines_per_reason: int
    lines_per_finding: int = 4
    names_refused_paths: bool = False  # otherwise they are only counted


def brief(checkup: Checkup) -> list[str]:
    """Return the lines of the default form, cut down until they fit one screen."""
    notable = [finding for finding in checkup.findings if finding.severity is not Severity.INFO]
    # Answers for different GPUs cannot share a screen, so nothing is gained by cutting them.
    has_different_gpus = len(set(checkup.answers)) > 1
    for layout in _layouts_from_fullest(len(notable)):
        lines = _brief_lines(checkup, notable, layout)
        if has_different_gpus or _screen_rows(lines) <= HEIGHT:
            break
    return lines


def verbose(checkup: Checkup) -> list[str]:
    """Return the lines of the form that has every reason, every fix and every finding."""
    lines = []
    for answer, gpu_count in Counter(checkup.answers).items():  # identical GPUs are shown once
        lines += _header(checkup, answer, gpu_count, max_lines=None)
        for verdict in answer.verdicts:
            lines += _verdict_in_full(verdict)
        lines.append("")
    for finding in checkup.findings:
        lines += _finding_lines(finding, shown_install=None, max_lines=None)
    lines += _kernel_lines(checkup.snapshot)
    lines.append(_evidence_note(checkup))
    return lines


def markdown(checkup: Checkup) -> str:
    """Return a bug report: the brief form, with everything else folded away beneath it."""
    details = [*verbose(checkup), "", *_environment_lines(checkup.snapshot)]
    return (
        f"### compat doctor\n\n{_fenced(brief(checkup))}\n\n"
        "<details><summary>Every reason, and the environment</summary>\n\n"
        f"{_fenced(details)}\n\n</details>"
    )


def _layouts_from_fullest(finding_count: int) -> Iterator[_Layout]:
    """Yield ever shorter layouts. Text is shortened first, and findings are left out last."""
    yield _Layout(finding_count, lines_per_reason=3, names_refused_paths=True)
    for lines_per_reason in (3, 2, 1):
        yield _Layout(finding_count, lines_per_reason)
    for findings_shown in range(finding_count, -1, -1):
        yield _Layout(findings_shown, lines_per_reason=1, lines_per_finding=3)


def _brief_lines(checkup: Checkup, notable: list[Finding], layout: _Layout) -> list[str]:
    """Return the default form in one layout, whether or not it fits the screen."""
    lines = []
    for answer, gpu_count in Counter(checkup.answers).items():
        lines += _header(checkup, answer, gpu_count, layout.lines_per_reason)
        lines += [*_path_summary(answer, layout), ""]
    for finding in notable[: layout.findings_shown]:
        lines += _finding_lines(finding, checkup.install, layout.lines_per_finding)

    pointer = "--verbose has every reason"
    left_out = len(checkup.findings) - layout.findings_shown
    if left_out:
        pointer += f" and {left_out} more {'finding' if left_out == 1 else 'findings'}"
    return lines + _wrapped("", f"{_evidence_note(checkup)} {pointer}.", indent=0)


def _header(checkup: Checkup, answer: Answer, gpu_count: int, max_lines: int | None) -> list[str]:
    """Return what to type, and then what the answer is about."""
    snapshot = checkup.snapshot
    origin = f"{snapshot.origin} (Python {snapshot.python})" if snapshot.python else snapshot.origin
    subject = {
        "Read": origin,
        "With": _describe_packages(snapshot),
        "Model": _describe_workload(checkup, answer),
        "Memory": _describe_memory(checkup, answer),
        "Assumed": "; ".join(checkup.assumptions),
    }
    lines = [*_advice(checkup, answer), ""]
    lines += _wrapped("GPU", _describe_device(snapshot, answer.gpu, gpu_count), _HEADER_INDENT)
    for label, text in subject.items():
        lines += _wrapped(label, text, _HEADER_INDENT, max_lines)
    return [*lines, ""]


def _advice(checkup: Checkup, answer: Answer) -> list[str]:
    """Return what to type. It starts with "Use" only if all that was asked was checked."""
    if answer.arguments is None:
        for finding in checkup.findings:
            if finding.is_error and finding.code == QUANTIZATION_UNSUPPORTED:
                return _wrapped("", f"Unsupported: {finding.message}.", indent=0)
        return ["No attention path is known to work here."]
    caveat = _caveat(checkup, answer)
    training = [_AUTOCAST_ADVICE] if answer.autocast else []
    if not checkup.install:
        line = f"{caveat} {answer.arguments}" if caveat else f"Use   {answer.arguments}"
        lines = textwrap.wrap(
            line, WIDTH, subsequent_indent=" " * _ADVICE_INDENT, break_on_hyphens=False
        )
        return [*lines, *training]
    return [
        *_wrapped("", caveat, indent=0),
        f"Run   {checkup.install}",
        *_wrapped("", checkup.install_note, _ADVICE_INDENT),
        *_wrapped("Then", answer.arguments, _ADVICE_INDENT),
        *training,
    ]


def _caveat(checkup: Checkup, answer: Answer) -> str:
    """Return what stands against the advice, in words that lead into it, or "" if nothing does."""
    if answer.memory and answer.memory.fits is False:
        return "Does not fit. With room:"
    if not checkup.install and any(finding.is_error for finding in checkup.findings):
        return "Mend the error below. Then:"
    return f"Not checked: {', '.join(answer.unchecked)}. Try:" if answer.unchecked else ""


def _describe_memory(checkup: Checkup, answer: Answer) -> str:
    """Return a line such as "about 16 GiB of 24 GiB for 1 x 2048 tokens (weights 15 GiB)"."""
    memory, workload = answer.memory, checkup.workload
    if memory is None:
        return ""
    if memory.needed_mib is None or memory.weights_mib is None:
        return "not known, since compat cannot count this model's weights"
    room = f" of {in_gib(memory.available_mib)}" if memory.available_mib else ""
    tokens = f"{workload.batch} x {workload.tokens_per_row} tokens"
    needed, weights = in_gib(memory.needed_mib), in_gib(memory.weights_mib)
    return f"about {needed}{room} for {tokens} (weights {weights})"


def _describe_device(snapshot: Snapshot, gpu: Gpu | None, gpu_count: int) -> str:
    if gpu is None:
        return "none; answering for the CPU"
    parts = [f"{gpu_count} x {_describe_gpu(gpu)}" if gpu_count > 1 else _describe_gpu(gpu)]
    if snapshot.driver.version:
        parts.append(f"driver {snapshot.driver.version}")
    if snapshot.driver.cuda:
        parts.append(f"{vendor_named(gpu.vendor).toolkit} {snapshot.driver.cuda}")
    if snapshot.wsl:
        parts.append("WSL")
    return ", ".join(parts)


def _describe_gpu(gpu: Gpu) -> str:
    """Return a phrase such as "Tesla T4 (7.5, 16 GiB)"."""
    notes = [gpu.capability] if gpu.capability else []
    if gpu.memory_mib:
        notes.append(f"{gpu.memory_mib / _MIB_PER_GIB:.0f} GiB")
    if gpu.unified_memory:
        notes.append("unified memory")
    if gpu.mig:
        notes.append("MIG slice")
    return f"{gpu.name} ({', '.join(notes) or 'unknown kind'})"


def _describe_packages(snapshot: Snapshot) -> str:
    installed = snapshot.packages
    versions = [f"{name} {installed[name]}" for name in _MAIN_PACKAGES if name in installed]
    return ", ".join(versions) or "no torch and no transformers"


def _describe_workload(checkup: Checkup, answer: Answer) -> str:
    """Return a line such as "llama: head dim 128, bfloat16, gqa"."""
    workload = checkup.workload
    traits = [f"head dim {workload.known_head_dim}"] if workload.known_head_dim else []
    traits += [answer.dtype, *sorted(workload.needs)]
    if workload.method:
        traits.append(workload.method.name)
    if workload.train:
        traits.append("training with LoRA" if workload.lora else "training")
    model_name = workload.model.name if workload.model else "any"
    return f"{model_name}: {', '.join(traits)}"


def _path_summary(answer: Answer, layout: _Layout) -> list[str]:
    """Return a line for each path that deserves one, and then the others grouped by status."""
    lines = []
    others_by_status: dict[str, list[str]] = {}
    for verdict in answer.verdicts:
        if _deserves_a_line(verdict):
            label = f"{verdict.path:<{_PATH_NAME_WIDTH}} {_status(verdict)}"
            reason = "" if verdict.runs else verdict.reasons[0].text
            wrapped = _wrapped(label, reason, _PATH_REASON_INDENT, layout.lines_per_reason)
            lines += wrapped or [label]
        else:
            others_by_status.setdefault(_status(verdict), []).append(verdict.path)
    return lines + _grouped_paths(others_by_status, layout)


def _deserves_a_line(verdict: PathVerdict) -> bool:
    """Say whether this is a main path, or one whose own package is installed and broken."""
    if verdict.path in _MAIN_PATHS:
        return True
    if verdict.status is not PathStatus.BROKEN or paths()[verdict.path].comes_with_torch:
        return False
    return not verdict.reasons[0].in_transformers


def _grouped_paths(paths_by_status: dict[str, list[str]], layout: _Layout) -> list[str]:
    """Return the paths that run by name, and then the refused ones by name or as counts."""
    running = [status for status in paths_by_status if status.startswith(PathStatus.RUNS.value)]
    refused = [status for status in paths_by_status if status not in running]
    lines = []
    for status in running + refused if layout.names_refused_paths else running:
        names = ", ".join(paths_by_status[status])
        lines += _wrapped(f"Also {status}: ", names, _PATH_GROUP_INDENT)
    if not layout.names_refused_paths:
        counts = ", ".join(f"{len(paths_by_status[status])} {status}" for status in refused)
        lines += _wrapped("The others:", counts, _PATH_GROUP_INDENT)
    return lines


def _verdict_in_full(verdict: PathVerdict) -> list[str]:
    lines = [f"{verdict.path}: {_status(verdict)}"]
    for reason in verdict.reasons:
        lines += _wrapped("  -", reason.text, _BULLET_INDENT)
    if verdict.fix:
        lines.append(f"    fix: {verdict.fix}")
    return lines


def _status(verdict: PathVerdict) -> str:
    """Return the verdict's status, with a star if it was measured and not predicted."""
    return f"{verdict.status}*" if verdict.evidence == "measured" else str(verdict.status)


def _finding_lines(finding: Finding, shown_install: str | None, max_lines: int | None) -> list[str]:
    """Return a finding and its fix, without repeating the command that heads the screen."""
    lines = _wrapped(f"{finding.severity}:", finding.message, _FINDING_INDENT, max_lines)
    if finding.fix == shown_install:
        return lines
    fix = finding.fix.removesuffix(f", or: {shown_install}")
    if "pip " in fix:  # a command has to stay on one line
        return [*lines, f"    fix: {fix}"]
    return lines + _wrapped("    fix:", fix, _FINDING_INDENT, max_lines)


def _kernel_lines(snapshot: Snapshot) -> list[str]:
    """Return the GPU architectures that torch and each compiled package were built for."""
    lines = []
    for package, build in {"torch": snapshot.torch, **snapshot.extensions}.items():
        if build and build.kernels:
            lines += _wrapped("Kernels", f"{package}: {', '.join(build.kernels)}", _FINDING_INDENT)
    return lines


def _evidence_note(checkup: Checkup) -> str:
    for answer in checkup.answers:
        if any(verdict.evidence == "measured" for verdict in answer.verdicts):
            return "* Measured: the kernel ran, on tiny tensors. The rest is predicted."
    return "All predicted: nothing ran."


def _environment_lines(snapshot: Snapshot) -> list[str]:
    """Describe the machine with the labels that `compat doctor --from` reads back."""
    facts = {
        "Platform": " ".join(filter(None, [snapshot.system, snapshot.machine])),
        "Libc version": f"glibc-{snapshot.glibc}" if snapshot.glibc else None,
        "Python version": snapshot.python,
        "Driver Version": snapshot.driver.version,
        "CUDA Version": snapshot.driver.cuda,
    }
    for index, gpu in enumerate(snapshot.driver.gpus):
        facts[f"GPU {index}"] = _describe_gpu(gpu)
    lines = [f"{label}: {value}" for label, value in facts.items() if value]
    pins = [f"{name}=={version}" for name, version in snapshot.packages.items() if is_ml(name)]
    return lines + pins


def _wrapped(label: str, text: str, indent: int, max_lines: int | None = None) -> list[str]:
    """Return text wrapped to the right of its label. Empty text gives no lines at all."""
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * indent,
        max_lines=max_lines,
        placeholder=" ...",
        break_on_hyphens=False,
    )


def _screen_rows(lines: list[str]) -> int:
    """Return how many rows the lines fill, counting those that the terminal itself wraps."""
    return sum(max(math.ceil(len(line) / WIDTH), 1) for line in lines)


def _fenced(lines: list[str]) -> str:
    """Return the lines as a Markdown code block, whose fence no text inside it can close."""
    text = "\n".join(lines)
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}text\n{text}\n{fence}"
