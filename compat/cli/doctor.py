"""`compat doctor`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from compat.errors import ExitCode, InputError

if TYPE_CHECKING:
    from compat.doctor.model import Diagnosis, Workload
    from compat.facts.attention import Call
    from compat.machine.snapshot import Gpu


def doctor(
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="Read this environment, not the active one.")
    ] = None,
    pasted: Annotated[
        str | None,
        typer.Option("--from", metavar="FILE", help="Read another machine's output; - is stdin."),
    ] = None,
    gpu: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Answer for this GPU: t4, sm_120, ...")
    ] = None,
    pins: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="PKG==V", help="Answer as if this were installed."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="ID|PATH|FAMILY", help="Only its config is read.")
    ] = None,
    dtype: Annotated[str | None, typer.Option(metavar="D", help="Default: the best here.")] = None,
    head_dim: Annotated[int | None, typer.Option(metavar="N", min=1, max=65536)] = None,
    feature: Annotated[
        list[str] | None, typer.Option(metavar="F", help="Also needed: softcap, alibi, ...")
    ] = None,
    train: Annotated[bool, typer.Option("--train", help="Gradients are needed.")] = False,
    probe: Annotated[bool, typer.Option("--probe", help="Run each path on tiny tensors.")] = False,
    require: Annotated[
        str | None, typer.Option(metavar="PATH", help="Exit 1 unless this attention path runs.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every reason.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Write a bug-report form.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON.")] = False,
) -> None:
    """Say which attention paths this GPU can run for a model, and what to type."""
    from compat.doctor import request
    from compat.doctor.model import Severity
    from compat.facts.attention import Standing

    if pasted is not None and python is not None:
        raise InputError("--from and --python each name an environment; give one")
    if probe and (pasted is not None or gpu or pins):
        raise InputError("--probe runs what is really here, so not with --from, --gpu or --with")
    if as_json and markdown:
        raise InputError("--json and --markdown are two formats; give one")
    required = None if require is None else request.path_named(require)
    workload = request.workload(model, dtype, head_dim, feature or (), train=train)
    diagnosis = _examine(workload, python, pasted, gpu or [], pins or [], probe=probe)
    _show(
        diagnosis, "json" if as_json else "markdown" if markdown else "verbose" if verbose else ""
    )
    if required is None:
        failed = any(finding.severity is Severity.ERROR for finding in diagnosis.findings)
    else:
        verdicts = (answer.verdict(required) for answer in diagnosis.answers)
        refused = next((each for each in verdicts if each.status is not Standing.RUNS), None)
        if failed := refused is not None:
            print(f"{required} is required, but is {refused.status}", file=sys.stderr)
    raise typer.Exit(ExitCode.PROBLEM_FOUND if failed else ExitCode.FINE)


def _examine(
    workload: "Workload",
    python: str | None,
    pasted: str | None,
    gpus: list[str],
    pins: list[str],
    *,
    probe: bool,
) -> "Diagnosis":
    from dataclasses import replace

    from compat.doctor import diagnosis, whatif
    from compat.files import publishable
    from compat.machine import interpreter, local, nvml
    from compat.machine import probe as probing
    from compat.machine.snapshot import Driver

    absent, supposed = [whatif.absent_gpu(name) for name in gpus], whatif.parse_pins(pins)
    if pasted is not None:
        from compat.machine import pasted as pasting

        snapshot = whatif.apply_overrides(pasting.read(pasted), absent, supposed)
        return diagnosis.diagnose(snapshot, workload)
    environment = interpreter.inspect(interpreter.users_python() if python is None else python)
    driver, selectors = (Driver(), ()) if absent else nvml.read()
    snapshot = local.read(environment, workload.model.model_types if workload.model else (), driver)
    snapshot = replace(snapshot, origin=publishable(snapshot.origin))
    selector_of = dict(zip(reversed(driver.gpus), reversed(selectors), strict=True))

    def observe(gpu: "Gpu | None", path: str, call: "Call") -> "probing.Observation":
        print(f"Probing {path}", file=sys.stderr)
        return probing.observe(
            environment.executable, selector_of[gpu] if gpu else None, path, call
        )

    return diagnosis.diagnose(
        whatif.apply_overrides(snapshot, absent, supposed),
        workload,
        None if environment.is_the_shells else publishable(str(environment.executable)),
        observe if probe else None,
    )


def _show(diagnosis: "Diagnosis", form: str) -> None:
    import json

    from compat.report.formats import doctor_json
    from compat.report.text import doctor as doctor_text
    from compat.report.text.wording import printable
    from compat.results.privacy import scrubber

    if form == "json":
        print(json.dumps({"schema": 1, **doctor_json.document(diagnosis)}, indent=2))
    elif form == "markdown":
        origin = diagnosis.snapshot.origin
        scrub = scrubber({origin: "<environment>"} if diagnosis.snapshot.on_disk else {})
        print(printable(scrub(doctor_text.markdown(diagnosis))))
    else:
        lines = doctor_text.verbose(diagnosis) if form else doctor_text.brief(diagnosis)
        print(printable("\n".join(lines)))
