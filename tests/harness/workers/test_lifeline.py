"""The pipe that ties a process to its parent is out of everyone else's reach."""

import subprocess
import sys

from tests.support.real_stack import ROOT

WORKER = """
import os, stat, subprocess, sys, time
from compat_harness.workers import lifeline
lifeline.when_parent_ends(lambda: os._exit(7))

LOOK = "import os, stat; print('pipe' if stat.S_ISFIFO(os.fstat(0).st_mode) else 'no pipe')"
exec(LOOK)  # numpy's Fortran runtime looks at stdin like this as it loads
subprocess.run([sys.executable, "-c", LOOK], close_fds=False)
# With one stream redirected, Windows passes on the standard handle in place of descriptor 0.
subprocess.run([sys.executable, "-c", LOOK], stderr=subprocess.DEVNULL)
time.sleep(99)
"""


def test_neither_the_process_nor_its_children_see_the_pipe_and_closing_it_ends_the_process():
    command = [sys.executable, "-u", "-c", WORKER]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as worker:
        seen = [worker.stdout.readline().strip() for _ in range(3)]
        assert worker.poll() is None
        worker.stdin.close()
    assert seen == ["no pipe"] * 3
    assert worker.returncode == 7
