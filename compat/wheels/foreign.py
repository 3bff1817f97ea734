"""Knows the attributes of the common base classes that lie outside the package being read.

Nearly every model inherits from `torch.nn.Module`, whose source we do not have. Without the list in
compat/facts/bases.toml, no attribute of a model could ever be called missing.
"""

import abc
import builtins
import collections
import enum

from compat.facts import table
from compat.wheels.model import symbol_of

_STANDARD_BASES: dict[str, type] = {
    "abc.ABC": abc.ABC,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.UserDict": collections.UserDict,
    "enum.Enum": enum.Enum,
    "typing.Generic": object,
}
# Instances of `Enum` and `UserDict` have these, though `dir` of the class does not show them.
_INSTANCE_ATTRIBUTES = ("name", "value", "data")


def attributes_of(target: str | None) -> list[str] | None:
    """Return the attributes of a class such as `torch:nn.Module`, or None if they are not known."""
    # `torch.nn.modules.module.Module` is the long name of `torch.nn.Module`.
    symbol = symbol_of(target or "").replace("modules.module.", "")
    if row := table("bases").get(symbol):
        return str(row["attributes"]).split()
    standard = _STANDARD_BASES.get(symbol) or vars(builtins).get(symbol.removeprefix("builtins."))
    return [*dir(standard), *_INSTANCE_ATTRIBUTES] if standard else None
