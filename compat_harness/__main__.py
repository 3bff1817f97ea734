"""Runs one job in any interpreter, with nothing installed: `python path/to/__main__.py JOB.json`.

The job file is a JSON object. Its `task` names a module of this package (such as `worker` or
`probe`), whose `main` function gets the other keys. With `-` for the file, the job is the first
line of stdin.
"""

import importlib.util
import json
import sys
from pathlib import Path


def _register_package() -> None:
    """Make this package importable, without exposing the packages that are installed beside it."""
    folder = Path(__file__).resolve().parent
    # Python puts a script's folder first on the path, where our modules would shadow others.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location("compat_harness", folder / "__init__.py")
    assert spec is not None
    sys.modules["compat_harness"] = importlib.util.module_from_spec(spec)


def _read_job(source: str) -> bytes:
    return sys.stdin.buffer.readline() if source == "-" else Path(source).read_bytes()


if __name__ == "__main__":
    _register_package()
    job = json.loads(_read_job(sys.argv[1]))
    module = importlib.import_module(f"compat_harness.{job.pop('task')}")
    module.main(job)
