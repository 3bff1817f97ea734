"""Makes fresh copies of a loaded tiny model, in a twentieth of the time that loading takes.

Pickling is used because it is stricter than `copy.deepcopy`. It refuses a closure, which in a copy
would still point to the original. A model that is refused is loaded anew for each check.
"""

from __future__ import annotations

import io
import pickle
from typing import Any

import torch
from torch import Tensor


class ModelCopier:
    """A freshly loaded model, kept in memory as a pickle of its structure and its tensors apart."""

    def __init__(self, structure: bytes, tensors: dict[int, Tensor]) -> None:
        self._structure = structure
        self._tensors = tensors

    @classmethod
    def of(cls, model: Any) -> ModelCopier | None:
        """Return a copier for a model, or None if a copy might not behave as the model does."""
        structure = io.BytesIO()
        pickler = _PicklerWithoutTensors(structure)
        try:
            pickler.dump(model)
        except Exception:  # each kind of object that cannot be pickled raises its own error
            return None
        if not _are_plain_and_separate(list(pickler.tensors.values())):
            return None
        tensors = {key: _clone(tensor) for key, tensor in pickler.tensors.items()}
        return cls(structure.getvalue(), tensors)

    def copy(self) -> Any:
        """Return a new model that shares nothing with any other."""
        clones = {key: _clone(tensor) for key, tensor in self._tensors.items()}
        return _UnpicklerWithTensors(io.BytesIO(self._structure), clones).load()


class _PicklerWithoutTensors(pickle.Pickler):
    """Writes a key in place of each tensor. A tied weight is one object, and so has one key."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tensors: dict[int, Tensor] = {}

    def persistent_id(self, obj: Any) -> int | None:
        if not isinstance(obj, Tensor):
            return None
        self.tensors[id(obj)] = obj
        return id(obj)


class _UnpicklerWithTensors(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, tensors: dict[int, Tensor]) -> None:
        super().__init__(file)
        self._tensors = tensors

    def persistent_load(self, pid: Any) -> Tensor:
        return self._tensors[pid]


def _are_plain_and_separate(tensors: list[Tensor]) -> bool:
    """Say whether cloning each tensor alone loses nothing: no subclass, history or shared data."""
    is_plain = all(
        type(tensor) in (Tensor, torch.nn.Parameter) and tensor.is_leaf and not tensor.is_sparse
        for tensor in tensors
    )
    if not is_plain:
        return False
    addresses = [tensor.data_ptr() for tensor in tensors if tensor.numel()]
    return len(set(addresses)) == len(addresses)


def _clone(tensor: Tensor) -> Tensor:
    clone = tensor.detach().clone()
    if isinstance(tensor, torch.nn.Parameter):
        clone = torch.nn.Parameter(clone, requires_grad=tensor.requires_grad)
    vars(clone).update(vars(tensor))  # the marks that transformers leaves on a weight
    return clone
