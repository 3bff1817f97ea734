"""The checks, as they run inside the environment under test.

Importing this package imports neither torch nor transformers. It runs on Python 3.8 and up.
"""

from pathlib import Path

LAUNCHER = Path(__file__).with_name("__main__.py")
