"""The makers of GPUs that compat knows.

General code never compares architectures itself. It asks the GPU's vendor, as in
`vendor_named(gpu.vendor).has_bfloat16(gpu.capability)`. To add a vendor, write a module that
answers the `Vendor` protocol, list it in `VENDORS`, and give its GPUs rows in gpus.toml. Its GPUs
then get eager and sdpa. Any other path is "unknown" there until attention.toml names the vendor.
Reading such GPUs from a real machine is the job of compat/machine/gpus.py.
"""

from compat.errors import InputError, unknown
from compat.facts.vendors.amd import Amd
from compat.facts.vendors.apple import Apple
from compat.facts.vendors.nvidia import Nvidia
from compat.facts.vendors.protocol import Vendor

__all__ = ["DEFAULT_VENDOR", "VENDORS", "Vendor", "vendor_named"]

# The vendor of a GPU, or of a row in a table, that names none.
DEFAULT_VENDOR: Vendor = Nvidia()
VENDORS: dict[str, Vendor] = {vendor.name: vendor for vendor in (DEFAULT_VENDOR, Amd(), Apple())}


def vendor_named(name: str) -> Vendor:
    """Return the vendor that a GPU's `vendor` field names, such as "nvidia"."""
    if name not in VENDORS:  # a pasted report can name any
        raise InputError(unknown("GPU vendor", name, VENDORS))
    return VENDORS[name]
