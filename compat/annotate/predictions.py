"""The doctor's predictions for a sweep's GPUs, and where a measurement contradicts one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from compat.doctor import whatif
from compat.doctor.model import Workload
from compat.doctor.situation import Situation
from compat.facts import gpus
from compat.facts.attention import Standing, paths
from compat.facts.models import Model
from compat.machine import model_config
from compat.machine.snapshot import Snapshot
from compat.results.model import Cell, Environment, Prediction, Results
from compat.sweep.plan import SessionPlan
from compat_harness.cells import Status
from compat_harness.versions import public

# A prediction is about inference, so training and offloading cannot contradict it.
_INFERENCE = ("forward", "golden", "parity", "generate", "padding")


def added_to(results: Results, plans: Sequence[SessionPlan]) -> Results:
    models = {
        name: model_config.for_family(name, each.family.config)
        for plan in plans[:1]
        for name, each in plan.checkpoints.items()
        if each.family
    }
    predictions: list[Prediction] = []
    for plan, environment in zip(plans, results.environments, strict=True):
        subjects = dict.fromkeys((c.family, c.attention) for c in plan.cases if c.family)
        predictions += predict(environment, plan.gpus, subjects, models)
    return replace(results, predictions=tuple(predictions))


def predict(
    environment: Environment,
    gpu_names: Sequence[str],
    subjects: Iterable[tuple[str, str]],
    models: Mapping[str, Model],
) -> Iterator[Prediction]:
    """For each family and path of `subjects`, on the default build of the environment's torch."""
    versions = {**environment.packages, **environment.pins}
    stack = {name: public(versions[name]) for name in ("torch", "transformers") if name in versions}
    for family, attention in subjects:
        path = paths()[attention]
        pins = {path.package: public(versions.get(path.package, path.usual))} | stack
        for name in gpu_names if family in models else ():
            gpu = whatif.absent_gpu(name)
            snapshot = whatif.apply_overrides(Snapshot("sweep"), [gpu], pins)
            verdict = Situation(snapshot, Workload(models[family]), gpu).verdict(attention)
            yield Prediction(
                environment.pins, name, family, attention, verdict.status, verdict.reason
            )


@dataclass(frozen=True)
class Outlook:
    """A prediction, with the cells that really ran on that GPU, if any did."""

    prediction: Prediction
    measured: list[Cell]

    @property
    def worst(self) -> Cell | None:
        return min(
            self.measured, key=lambda c: (not c.status.is_red, not c.status.ran), default=None
        )

    @property
    def is_contradicted(self) -> bool:
        worst, predicted = self.worst, self.prediction.status
        if worst is None or predicted is Standing.UNKNOWN:
            return False
        if worst.status is not Status.PASS:
            return predicted is Standing.RUNS
        compared = any(cell.check in ("golden", "parity") for cell in self.measured)
        return predicted is not Standing.RUNS and (
            compared or predicted is not Standing.WRONG_OUTPUT
        )


def outlooks(results: Results) -> list[Outlook]:
    measured: dict[object, list[Cell]] = {}
    for cell in results.cells:
        # A prediction assumes that the path's package is there.
        refused = cell.status is Status.UNSUPPORTED and not cell.detail.endswith("is not installed")
        told = cell.status.ran or refused
        if (
            told
            and cell.device != "cpu"
            and cell.evidence == "measured"
            and cell.check in _INFERENCE
        ):
            capability = gpus.identify(cell.device)[1] or ""
            for gpu in {cell.device, f"sm_{capability.replace('.', '')}"}:
                key = (frozenset(cell.pins.items()), gpu, cell.family, cell.attention)
                measured.setdefault(key, []).append(cell)
    return [Outlook(each, measured.get(each.key, [])) for each in results.predictions]
