"""Builds the logs that the tests of `compat explain` share, and asks for their diagnoses."""

from compat.explain.ranking import explain
from compat.explain.timeline import Libraries

SITE = "/env/lib/python3.11/site-packages"

# A frame is a path, a function and a line of source.
OWN_FRAME = ("/home/u/run.py", "main", "go()")
TRAINER_FRAME = (
    f"{SITE}/transformers/trainer.py",
    "step",
    "return self.compute_loss(batch, count=1)",
)


def traceback(*frames, error):
    """Return a traceback as Python prints it."""
    lines = [f'  File "{path}", line 7, in {name}\n    {code}' for path, name, code in frames]
    return "\n".join(["Traceback (most recent call last):", *lines, error, ""])


STALE_OVERRIDE = traceback(
    OWN_FRAME,
    TRAINER_FRAME,
    error="TypeError: Mine.compute_loss() got an unexpected keyword argument 'count'",
)
OUT_OF_MEMORY = traceback(
    OWN_FRAME,
    TRAINER_FRAME,
    error="torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB",
)


def best_diagnosis(log):
    """Return the likeliest diagnosis of a log, or None if it has none."""
    diagnoses = explain(log, Libraries(print)).diagnoses
    return diagnoses[0] if diagnoses else None


def assert_diagnosed(log, culprit, words):
    """Check whom the likeliest diagnosis blames, and that its cause or its fix has some words."""
    diagnosis = best_diagnosis(log)
    assert diagnosis.culprit == culprit
    assert words in f"{diagnosis.cause} {diagnosis.fix}"
