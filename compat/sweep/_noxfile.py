"""The noxfile of `compat run`: one session, already planned, in the folder named after `--`."""

import sys
from pathlib import Path

import nox

from compat.sweep import session, sessions
from compat.sweep.record import Workspace

workspace = Workspace(Path(sys.argv[-1]))
planned = workspace.read_plan()


def body(nox_session: nox.Session) -> None:
    # nox moves to the noxfile's folder; uv's settings are found from the user's.
    nox_session.chdir(nox_session.invoked_from)
    session.run(planned, workspace, nox_session.log)


sessions.register(planned, body)
