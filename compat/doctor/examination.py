"""Reads a machine, real or pasted, and has it diagnosed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from compat.advice.fix_check import FixChecker
from compat.doctor import whatif
from compat.doctor.diagnosis import Probe, diagnose
from compat.doctor.model import Checkup, PathVerdict, Workload
from compat.doctor.reasons.candidate import Candidate
from compat.files import publishable, read_output
from compat.machine import gpus, interpreter, local
from compat.machine.snapshot import Driver, Gpu


def examine_pasted(
    source: str,
    workload: Workload,
    gpu_names: Sequence[str],
    pins: Sequence[str],
    *,
    offline: bool = False,
) -> Checkup:
    """Diagnose what a report or a project's file describes. "-" is standard input.

    `gpu_names` and `pins` are the values of `--gpu` and `--with`.
    """
    # Imported late, to keep the usual run quick.
    from compat.doctor import declared
    from compat.machine import pasted

    absent_gpus = [whatif.absent_gpu(name) for name in gpu_names]
    versions = whatif.parse_pins(pins)
    text, origin = read_output(Path(source), pasted.LIMIT_MB), pasted.origin_of(source)
    declaration = declared.read(source, text)
    if declaration:
        snapshot = declared.snapshot_of(declaration, origin, offline=offline)
    else:
        snapshot = pasted.parse(text, origin)
    snapshot = whatif.apply_overrides(snapshot, absent_gpus, versions)
    return diagnose(snapshot, workload, checker=FixChecker(snapshot, offline=offline))


def examine_environment(
    python: str | None,
    workload: Workload,
    gpu_names: Sequence[str],
    pins: Sequence[str],
    *,
    probe: bool,
    on_probe: Callable[[str], None],
    offline: bool = False,
) -> Checkup:
    """Diagnose an environment on this machine: that of `python`, or else the active one.

    With `probe`, each installed attention path is also run. `on_probe` is told its name first.
    """
    absent_gpus = [whatif.absent_gpu(name) for name in gpu_names]
    versions = whatif.parse_pins(pins)
    environment = interpreter.inspect(interpreter.users_python() if python is None else python)
    # The real GPUs do not matter when the question is about others.
    driver, selectors = (Driver(), ()) if absent_gpus else gpus.read()
    snapshot = local.read(environment, workload.model_types, driver)
    snapshot = replace(snapshot, origin=publishable(snapshot.origin))  # hides the home folder
    snapshot = whatif.apply_overrides(snapshot, absent_gpus, versions)

    run_probe: Probe | None = None
    if probe:
        selector_of = _first_selectors(driver.gpus, selectors)
        run_probe = partial(_probed_verdict, environment, selector_of, on_probe)
    # Install commands name the interpreter, unless a plain `pip` already installs there.
    named_python = None if environment.is_the_shells else publishable(str(environment.executable))
    checker = FixChecker(snapshot, environment, offline=offline)
    return diagnose(snapshot, workload, named_python, run_probe, checker)


def _first_selectors(present: Sequence[Gpu], selectors: Sequence[str]) -> dict[Gpu, str]:
    """Return the id that confines a process to each GPU. Of identical GPUs, the first is used."""
    selector_of: dict[Gpu, str] = {}
    for gpu, selector in zip(present, selectors, strict=True):
        selector_of.setdefault(gpu, selector)
    return selector_of


def _probed_verdict(
    environment: interpreter.Interpreter,
    selector_of: Mapping[Gpu, str],
    on_probe: Callable[[str], None],
    candidate: Candidate,
    predicted: PathVerdict,
) -> PathVerdict:
    """Run the path's kernel in a child process, and correct the prediction by what happened."""
    # Imported late, to keep a run without --probe quick.
    from compat.doctor import probe
    from compat.doctor.probe_verdicts import merged

    if not _can_be_probed(candidate):
        return predicted
    on_probe(candidate.path.name)
    selector = selector_of[candidate.gpu] if candidate.gpu else None
    seen = probe.observe(environment, selector, candidate.path.name, candidate.call)
    return merged(predicted, seen, candidate.call)


def _can_be_probed(candidate: Candidate) -> bool:
    if candidate.snapshot.torch is None or not candidate.installed_version:
        return False
    # Even with no GPU, a separate package can show whether it imports.
    if candidate.gpu and candidate.gpu.vendor == "apple":
        return False  # the probe knows only the CPU and torch's "cuda" device
    return candidate.suits_device or not candidate.path.comes_with_torch
