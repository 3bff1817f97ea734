"""Does the work of `compat diff` inside one environment.

One process *records* what a model does under the first release. Another *replays* that record
under the second: each stage gets the recorded input, and its result is compared with the recorded
one. compat imports only `protocol`. The other modules need torch.
"""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any

from compat_harness import lifeline
from compat_harness.diffing.probes import Failure, StopJob, attempt
from compat_harness.diffing.protocol import Channel, DiffJob, Event, Stage


def main(document: dict[str, Any]) -> None:
    """Carry out one job, and report on stdout."""
    lifeline.when_parent_ends(lambda: os._exit(1))
    channel = Channel.on_stdout()
    run(DiffJob.from_json(document), channel)
    os._exit(0)  # tearing torch down takes a second, and all is reported


def run(job: DiffJob, channel: Channel) -> None:
    """Record or replay, as the job asks."""
    try:
        work = attempt(import_module, f"{__name__}.{'replaying' if job.replay else 'recording'}")
        if not isinstance(work, Failure):
            work.run(job, channel)
        elif job.replay:
            channel.report(work.as_finding(Stage.OUTPUTS, "importing"))
        else:
            channel.send(Event.CANNOT_RUN, f"importing raises {work.message}")
    except StopJob as stop:
        channel.send(stop.event, stop.text)
    channel.send(Event.DONE)
