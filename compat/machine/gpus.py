"""The one entry point for reading this machine's GPUs, whoever made them.

To support another vendor, write a function that returns a `GpuReading`, and list it in `_readers`.
"""

from collections.abc import Callable

from compat.machine.nvidia.visibility import CUDA_VISIBLE_DEVICES
from compat.machine.snapshot import GpuReading

# Set this to one of a reading's selectors, and a child process sees that GPU alone. Set it to the
# empty string, and the child sees none.
VISIBILITY_VARIABLE = CUDA_VISIBLE_DEVICES


def read() -> GpuReading:
    """Return the driver, and a selector for each GPU that a process started here could use.

    The first vendor that has a GPU here is the answer. If none has, the first vendor's reading is
    returned, since its `driver.troubles` say why no GPU was found.
    """
    readings = []
    for read_vendor in _readers():
        reading = read_vendor()
        if reading.driver.gpus:
            return reading
        readings.append(reading)
    return readings[0]


def _readers() -> list[Callable[[], GpuReading]]:
    """Return each vendor's reader. They are imported late, as their libraries load slowly."""
    from compat.machine import amd, apple
    from compat.machine.nvidia import nvml

    return [nvml.read, amd.read, apple.read]
