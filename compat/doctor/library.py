"""What transformers itself does with a path, for one model."""

from collections.abc import Iterator

from compat.doctor.model import Reason
from compat.facts import model_support, table
from compat.facts.attention import Standing
from compat.facts.model_support import Support
from compat.facts.models import Model
from compat.machine.snapshot import Snapshot
from compat_harness.cells import Status
from compat_harness.known import shipped_defects
from compat_harness.versions import minor, within

# For each `attn_implementation`: the model flag that allows it, and the release that added it.
IMPLEMENTATIONS = {
    "eager": (None, "0"),
    "sdpa": ("sdpa", "4.36"),
    "flex_attention": ("flex", "4.47"),
    "flash_attention_2": ("flash", "4.34"),
    "flash_attention_3": ("flash", "4.53"),
    "flash_attention_4": ("flash", "5.4"),
}


def version_of(snapshot: Snapshot) -> str:
    """The installed transformers, else the newest that the tables know."""
    return snapshot.packages.get("transformers") or model_support.releases()[-1]


def support(snapshot: Snapshot, model_type: str) -> Support | None:
    """The installed source has the last word; the table speaks for releases that are not here."""
    read = snapshot.model_support.get(model_type)
    return read or model_support.support(model_type, version_of(snapshot))


def knows(snapshot: Snapshot, model: Model) -> bool | None:
    found = support(snapshot, model.model_types[0])
    return found.known if found else None


def config_refusal(snapshot: Snapshot, model: Model) -> str | None:
    """Why a release that knows the model type still cannot read this config."""
    version = version_of(snapshot)
    first = table("models")["rope_types"].get(model.rope_type)
    if first and model.family == "llama" and not model.remote_code and within(version, f"<{first}"):
        return f"transformers {version} rejects {model.rope_type} rope scaling, which {first} added"
    return None


def selection_refusals(snapshot: Snapshot, name: str) -> Iterator[str]:
    """Why this release cannot select the path for any model."""
    version, first = version_of(snapshot), IMPLEMENTATIONS[name][1]
    if within(version, f"<{first}"):
        yield f"transformers can select it only from {first}"
    for row in table("pairs")["path_floor"]:
        found = snapshot.packages.get(row["package"])
        applies = row["path"] == name and within(version, row["transformers"])
        if applies and found and within(found, row["too_old"]):
            yield f"transformers {minor(version)} needs {row['package']} {row['floor']} for it"


def reasons(snapshot: Snapshot, path: str, model: Model, needs: frozenset[str]) -> Iterator[Reason]:
    name = "sdpa" if path.startswith("sdpa") else path
    if name in IMPLEMENTATIONS:
        for standing, text in _judge(snapshot, name, model, needs):
            yield Reason(standing, text, in_transformers=True)
    else:
        yield Reason(Standing.RUNS, "transformers cannot select it, so this is for a direct call")


def _judge(
    snapshot: Snapshot, name: str, model: Model, needs: frozenset[str]
) -> Iterator[tuple[Standing, str]]:
    version, kind, known = version_of(snapshot), model.model_types[0], knows(snapshot, model)
    if not known and model.remote_code:
        doubted = name != "eager"
        text = "the model's own code, which was not read, decides whether it takes this path"
        yield Standing.UNKNOWN if doubted else Standing.RUNS, text
        return
    if known is None:
        yield Standing.UNKNOWN, f"whether transformers {version} has {kind} is not known"
    elif not known:
        yield Standing.UNSUPPORTED, f"transformers {version} does not know the model type {kind}"
        return
    if refusal := config_refusal(snapshot, model):
        yield Standing.UNSUPPORTED, refusal
    refusals = list(selection_refusals(snapshot, name))
    yield from ((Standing.UNSUPPORTED, text) for text in refusals)
    if (flag := IMPLEMENTATIONS[name][0]) and known and not refusals:
        found = (support(snapshot, each) for each in model.model_types)
        flags = [getattr(each, flag) for each in found if each and each.known]
        # A wrapper whose flag is computed takes it from its text model.
        if False in flags:
            yield Standing.UNSUPPORTED, f"transformers {version} does not allow it for {kind}"
        elif True not in flags:
            yield Standing.UNKNOWN, f"transformers' source does not settle whether {kind} takes it"
    if flag == "flash" and "alibi" in needs:
        yield Standing.UNSUPPORTED, "transformers passes no ALiBi slopes to flash-attn"
    if flag == "flash" and "sliding_window" in needs and within(version, ">=4.34,<4.56"):
        # window_size=(w, w) keeps w + 1 tokens: transformers issue 39408.
        yield Standing.WRONG_OUTPUT, f"transformers {version} makes the window one token too wide"
    for defect in shipped_defects():
        silent = Status.MISMATCH.value in defect.status and not defect.detail
        if (
            silent
            and defect.check != ("packing",)
            and needs.issuperset(defect.features)
            and defect.concerns({**snapshot.packages, "transformers": version}, model.family, name)
        ):
            yield Standing.WRONG_OUTPUT, f"known defect of transformers {version}: {defect.reason}"
