"""Prints the fingerprint of each type in MODEL_TYPES, with the hash of its checkpoint."""

import json
import os
from dataclasses import asdict

from compat_harness.measure import fingerprints, loading
from compat_harness.models.families import TypeFamily


def measured(model_type):
    family = TypeFamily(model_type, model_type)
    model = loading.load(family, "eager", "float32", "cpu")
    fingerprint = fingerprints.of(family.task.usual_outputs(model, "cpu"), family, "float32")
    return {"weights": family.weights_hash, "fingerprint": asdict(fingerprint)}


print(json.dumps({name: measured(name) for name in os.environ["MODEL_TYPES"].split()}))
