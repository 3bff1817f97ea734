"""Does the work of `compat diff` inside one environment.

One process records what a model does under the first release, and another replays the recorded
inputs under the second. compat imports only `protocol`, since the other modules need torch.
"""

from __future__ import annotations

import gc
import os
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from compat_harness.diff.probes import Raised, StopJob, attempt
from compat_harness.diff.protocol import Channel, DiffJob, Event, Stage
from compat_harness.workers import events

# transformers imports these only when they are first used, and they take most of its time.
_SLOW_IMPORTS = ("transformers.modeling_utils", "transformers.models.auto.processing_auto")
_SECONDS_BETWEEN_LOOKS = 0.02


def main(document: dict[str, Any], events_file: Path) -> None:
    """Carry out one job."""
    channel = Channel(partial(events.append, events_file))
    job = DiffJob.from_json(document)
    _import_ahead()
    while job.starts_with and not os.path.exists(job.starts_with):
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    run(job, channel)
    os._exit(0)  # tearing torch down takes a second, and all is reported


def _import_ahead() -> None:
    """Import the libraries, and hide what that leaves from the garbage collector."""
    gc.disable()
    for name in _SLOW_IMPORTS:
        with suppress(Exception):  # the stage that needs it will raise again, and report that
            import_module(name)
    gc.freeze()
    gc.enable()


def run(job: DiffJob, channel: Channel) -> None:
    """Record or replay, as the job asks."""
    try:
        work = attempt(import_module, f"{__name__}.{'replaying' if job.replay else 'recording'}")
        if not isinstance(work, Raised):
            work.run(job, channel)
        elif job.replay:
            channel.report(work.as_result(Stage.OUTPUTS, "importing"))
        else:
            channel.send(Event.CANNOT_RUN, f"importing raises {work.message}")
    except StopJob as stop:
        channel.send(stop.event, stop.text)
    channel.send(Event.DONE)
