"""Findings about a model that the snapshot's release of transformers cannot load."""

from collections.abc import Iterator

from compat.doctor import transformers_support
from compat.doctor.model import Finding, Severity
from compat.facts import model_support
from compat.facts.models import Model
from compat.machine.snapshot import Snapshot
from compat_harness.versions import minor, release


def findings(snapshot: Snapshot, model: Model | None) -> Iterator[Finding]:
    """Yield a finding if transformers rejects the model's config, or is known to lack its type."""
    if model is None:
        return
    refusal = transformers_support.config_refusal(snapshot, model)
    if refusal:
        yield Finding("model-unknown", Severity.ERROR, refusal)
    elif transformers_support.knows(snapshot, model) is False:
        yield _unknown_type(model, transformers_support.version_of(snapshot))


def _unknown_type(model: Model, transformers: str) -> Finding:
    model_type = model.model_types[0]  # any later ones are of the models inside it
    problem = f"transformers {transformers} does not know the model type {model_type}"
    if model.remote_code:  # the checkpoint brings its own modelling code
        fix = "read the model's own code, and if you trust it pass trust_remote_code=True"
        return Finding("model-needs-remote-code", Severity.WARNING, problem, fix)

    releases = model_support.releases_with(model_type)
    if not releases:
        oldest, newest = minor(model_support.releases()[0]), model_support.newest_release()
        message = f"{problem}, nor does any release from {oldest} to {newest}"
        fix = "try a newer transformers, or the library that the model's page names"
        return Finding("model-unknown", Severity.ERROR, message, fix)

    later = [version for version in releases if release(version) > release(transformers)]
    where = f"{minor(later[0])} added it" if later else f"{releases[-1]} is the last with it"
    return Finding("model-unknown", Severity.ERROR, f"{problem}; {where}")
