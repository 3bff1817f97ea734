"""Draws numbers that look random, and are the same bytes on every machine and in every release.

The weights of a tiny checkpoint and the pixels that it is fed come from here. A random generator
will not do, since neither torch nor numpy promises to keep its streams.
"""

from __future__ import annotations

import hashlib
import math
from typing import Any, Sequence

_LEVELS = 2**16
_UNIT_SPREAD = math.sqrt(12) / _LEVELS  # scales evenly spread levels to a standard deviation of 1


def noise(name: str, shape: Sequence[int], spread: float = 1.0, centre: float = 0.0) -> Any:
    """Return a float32 numpy array whose values depend only on these arguments.

    The values are evenly spread around `centre`, with a standard deviation of `spread`.
    """
    import numpy

    stream = hashlib.shake_128(name.encode()).digest(2 * math.prod(shape))
    levels = numpy.frombuffer(stream, dtype="<i2").astype(numpy.float32)
    # One product and one sum, each of which every processor rounds in the same way.
    values = levels * numpy.float32(spread * _UNIT_SPREAD) + numpy.float32(centre)
    return values.reshape(tuple(shape))
