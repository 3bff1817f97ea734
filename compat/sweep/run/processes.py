"""A session's nox process: its start, its log, and the end of all that it started."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from compat.results.privacy import secret_remover
from compat.sweep.plan import SessionPlan
from compat.sweep.workspace import Workspace

_NOXFILE = Path(__file__).with_name("_noxfile.py")
# Not `-m nox`, which would let a compat.py or nox.py in the user's folder shadow ours.
_NOX = (
    "import gc, sys; gc.disable(); sys.path[:] = filter(None, sys.path); "
    "from nox.__main__ import main; main()"
)
_LONGEST_LINE = 2**20


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
        else:
            os.killpg(leader, signal.SIGKILL)


class SessionProcess:
    """`ended` is set when it exits."""

    def __init__(
        self,
        plan: SessionPlan,
        workspace: Workspace,
        log: Path,
        threads: int,
        ended: threading.Event,
    ) -> None:
        self.plan, self.workspace = plan, workspace
        self.ran_out_of_room = False
        # The user's NOX* variables are meant for their own noxfile.
        variables = {key: value for key, value in os.environ.items() if not key.startswith("NOX")}
        variables.setdefault("OMP_NUM_THREADS", str(threads))
        is_resumed = workspace.journal.size() > 0
        workspace.folder.mkdir(parents=True, exist_ok=True)
        self._log = log.open("ab" if is_resumed else "wb", buffering=0)
        nox = ["--noxfile", str(_NOXFILE), "--nocolor", "--sessions", plan.name]
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-c", _NOX, *nox, "--", workspace.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=variables,
            start_new_session=True,
        )
        self._copier = threading.Thread(target=self._copy_output, daemon=True)
        self._copier.start()
        threading.Thread(target=self._attend, args=[ended], daemon=True).start()

    def _attend(self, ended: threading.Event) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # the plan can hold tokens, so it is never in a file
            self._process.stdin.write(TypeAdapter(SessionPlan).dump_json(self.plan) + b"\n")
            self._process.stdin.flush()
        self._process.wait()
        ended.set()

    def _copy_output(self) -> None:
        remove_secrets, output = secret_remover(self.plan.settings), self._process.stdout
        with self._log:
            while output and (line := output.readline(_LONGEST_LINE)):
                self.ran_out_of_room |= b"No space left on device" in line
                with suppress(OSError):  # a full disk must not block the session
                    self._log.write(remove_secrets(line.decode(errors="replace")).encode())

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    def stop(self) -> None:
        """Also ends whatever a project's tests left running."""
        kill_group(self._process.pid)
        self._process.wait()
        self._copier.join(2)
        with suppress(OSError):
            if self._process.stdin:
                self._process.stdin.close()
