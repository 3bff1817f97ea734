"""The work of one session: get the weights and the environment, run the cases, record them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from compat.errors import CompatError
from compat.machine import interpreter, nvml
from compat.machine.interpreter import Interpreter
from compat.sweep import checkpoints, devices, environments, supervisor
from compat.sweep.installer import UnresolvableError
from compat.sweep.plan import SessionPlan
from compat.sweep.record import Workspace
from compat_harness.cells import Outcome, Status

CUDA_DOWNLOAD = (
    "There is no NVIDIA GPU here, but this torch brings several GB of CUDA libraries. To get the "
    'CPU build instead, set UV_TORCH_BACKEND=cpu, or torch_backend = "cpu" under [install].'
)


def with_weights(plans: list[SessionPlan]) -> list[SessionPlan]:
    """Fetch each family once, so that every session sees the same revision."""
    wanted = {case.family: plan.checkpoints[case.family] for plan in plans for case in plan.cases}
    fetched = {name: checkpoints.fetch(checkpoint) for name, checkpoint in wanted.items()}
    return [replace(plan, checkpoints=fetched) for plan in plans]


def run(plan: SessionPlan, workspace: Workspace, log: Callable[[str], None]) -> None:
    journal = workspace.journal
    for case in plan.cases:
        if problem := plan.checkpoints[case.family].problem:
            journal.finish(case, Outcome(Status.NOT_RUN, problem))
    driver, gpus = nvml.read()

    def before_build(lock: environments.Lock) -> None:
        cuda = any(name.startswith("nvidia-cu") for name in lock.downloads)
        if cuda and not gpus:
            log(CUDA_DOWNLOAD)
            workspace.notify(CUDA_DOWNLOAD)

    provided: AbstractContextManager[Interpreter]
    try:
        if plan.existing:
            provided = nullcontext(interpreter.inspect(plan.existing))
        else:
            provided = environments.provide(plan.recipe, log, before_build)
        with provided as environment:
            packages = environment.versions()
            workspace.describe(environment, packages, driver.version)
            can_use_gpu = not packages.get("torch", "").endswith("+cpu")
            with devices.lease(gpus if can_use_gpu else ()) as gpu:
                log(f"running {len(plan.cases)} cells, each within {plan.timeout:g} s")
                variables = {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
                supervisor.supervise(plan, environment, journal, variables)
    except (CompatError, OSError) as error:
        log(str(error))
        status = Status.UNRESOLVABLE if isinstance(error, UnresolvableError) else Status.NOT_RUN
        finished = journal.read().outcomes
        for case in plan.cases:
            if case not in finished:
                journal.finish(case, Outcome(status, str(error)))
