"""The noxfile of `compat run`: one session, whose plan is the first line of stdin."""

import os
import sys
import threading
from pathlib import Path

import nox
from pydantic import TypeAdapter

from compat.sweep.plan import SessionPlan
from compat.sweep.run import processes, session
from compat.sweep.run import registration as sessions
from compat.sweep.workspace import Workspace

planned = TypeAdapter(SessionPlan).validate_json(sys.stdin.buffer.readline())


def _end_with_the_sweep() -> None:
    """The sweep holds our stdin open. However it dies, that closes."""
    os.read(0, 1)
    processes.kill_group(os.getpid())


def body(nox_session: nox.Session) -> None:
    # nox moves to the noxfile's folder; uv's settings are found from the user's.
    nox_session.chdir(nox_session.invoked_from)
    session.run(planned, Workspace(Path(sys.argv[-1])), nox_session.log)


threading.Thread(target=_end_with_the_sweep, daemon=True).start()
sessions.register(planned, body)
