"""The work of one session: get the weights and the environment, run the cases, record them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from compat.environments import building, resolving
from compat.environments import flash as flash_attn
from compat.environments.building import DamagedBytecodeError
from compat.environments.flash import Flash
from compat.environments.installer import UnresolvableError
from compat.errors import CompatError
from compat.machine import interpreter, nvml
from compat.machine.interpreter import Interpreter
from compat.machine.snapshot import Gpu
from compat.sweep import checkpoints
from compat.sweep.plan import SessionPlan
from compat.sweep.run import devices
from compat.sweep.run.supervisor import Supervisor
from compat.sweep.workspace import Workspace
from compat_harness.cells import DAMAGED_BYTECODE, FLASH_2, PROJECT_TESTS, Outcome, Status

CUDA_DOWNLOAD = (
    "There is no NVIDIA GPU here, but this torch brings several GB of CUDA libraries. To get the "
    'CPU build instead, set UV_TORCH_BACKEND=cpu, or torch_backend = "cpu" under [install].'
)


def with_weights(plans: list[SessionPlan]) -> list[SessionPlan]:
    """Fetch each family once, so that every session sees the same revision."""
    wanted = {name: each for plan in plans for name, each in plan.checkpoints.items()}
    fetched = {name: checkpoints.fetch(checkpoint) for name, checkpoint in wanted.items()}
    return [replace(plan, checkpoints=fetched) for plan in plans]


def run(plan: SessionPlan, workspace: Workspace, log: Callable[[str], None]) -> None:
    journal = workspace.journal
    try:
        try:
            _attempt(plan, workspace, log)
        except DamagedBytecodeError as error:
            log(f"{error}; building it again")
            journal.reopen()
            _attempt(plan, workspace, log)
    except (CompatError, OSError) as error:
        log(str(error))
        status = Status.UNRESOLVABLE if isinstance(error, UnresolvableError) else Status.NOT_RUN
        finished = journal.read().outcomes
        for case in plan.cases:
            if case not in finished:
                journal.finish(case, Outcome(status, str(error)))
    workspace.close()


def _attempt(plan: SessionPlan, workspace: Workspace, log: Callable[[str], None]) -> None:
    journal = workspace.journal
    for case in plan.cases:
        if case.family and (problem := plan.checkpoints[case.family].problem):
            journal.finish(case, Outcome(Status.NOT_RUN, problem))
    driver, gpus = nvml.read()

    def before_build(lock: resolving.Lock) -> None:
        cuda = any(name.startswith("nvidia-cu") for name in lock.downloads)
        if cuda and not gpus:
            log(CUDA_DOWNLOAD)
            workspace.notify(CUDA_DOWNLOAD)

    provided: AbstractContextManager[Interpreter]
    if plan.existing:
        provided = nullcontext(interpreter.inspect(plan.existing))
    else:
        # A resumed session goes on with the versions that its finished cells had.
        preferred = plan.recipe.preferred | workspace.description().get("packages", {})
        provided = building.provide(replace(plan.recipe, preferred=preferred), log, before_build)
    with provided as environment:
        can_use_gpu = not environment.versions().get("torch", "").endswith("+cpu")
        flash = _flash(plan, environment, workspace, driver.gpus, log)
        workspace.describe(plan, environment, driver.version, bool(flash and flash.emulated))
        log(f"running {len(plan.cases)} cells, each within {plan.timeout:g} s")
        with devices.lease(gpus if can_use_gpu else ()) as gpu:
            Supervisor(plan, environment, journal, flash, gpu).run()
        Supervisor(plan, environment, journal, flash, emulate=True).run()
        if any(each.detail == DAMAGED_BYTECODE for each in journal.read().outcomes.values()):
            raise DamagedBytecodeError(DAMAGED_BYTECODE)


def _flash(
    plan: SessionPlan,
    environment: Interpreter,
    workspace: Workspace,
    gpus: Sequence[Gpu],
    log: Callable[[str], None],
) -> Flash | None:
    """A failure to get flash-attn costs only its own cells."""
    if not plan.recipe.keeps_flash_beside or plan.existing:
        return None
    wanting = [case for case in (*plan.cases, *plan.models) if case.attention == FLASH_2]
    try:
        return flash_attn.provide(plan.recipe, environment, gpus, log) if wanting else None
    except CompatError as error:
        log(str(error))
        failed = [replace(case, check=case.check or PROJECT_TESTS.check) for case in wanting]
        workspace.journal.collected([case for case in failed if case not in plan.cases])
        for case in failed:
            workspace.journal.finish(case, Outcome(Status.NOT_RUN, str(error)))
        return None
