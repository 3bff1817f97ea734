"""The part of compat that runs inside the environment under test.

Only this package imports torch and transformers, and only once it is asked to run something.
It needs nothing installed beside them, and runs on Python 3.8 and later.
"""

from pathlib import Path

# The script that compat starts, by path, in another environment's interpreter.
LAUNCHER = Path(__file__).with_name("__main__.py")
