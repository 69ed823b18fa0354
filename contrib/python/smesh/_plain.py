# SPDX-License-Identifier: MIT
"""Pickles that hold only plain values and small tensors, so that loading one runs no code."""

from __future__ import annotations

import io
import pickle
from collections import Counter, OrderedDict
from typing import Any

import torch

from ._library import refusal


# Checkpoints name this function, so it keeps its name and module.
def _tensor(values: Any, element: str, device: str) -> Any:
    return torch.tensor(values, dtype=vars(torch)[element], device=device)


MAKERS: list[Any] = [_tensor, Counter, OrderedDict, bool, complex, float, int, range]
ALLOWED = {(maker.__module__, maker.__name__): maker for maker in MAKERS}


class Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if torch.is_tensor(value):
            return _tensor, (value.tolist(), str(value.dtype).split(".")[-1], value.device.type)
        if type(value).__module__ == "numpy" and value.shape == ():
            return type(value.item()), (value.item(),)
        return NotImplemented


class Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(f"{module}.{name} is not a plain value")
        return ALLOWED[module, name]


def load(name: str, pickled: bytes) -> Any:
    try:
        return Reader(io.BytesIO(pickled)).load()
    except pickle.UnpicklingError as reason:
        raise refusal(f"'{name}' cannot be restored: {reason}") from None


def dump(name: str, value: object) -> bytes:
    """Also loads the pickle, so that a bad value fails now and not at the restore."""
    out = io.BytesIO()
    Writer(out, protocol=4).dump(value)
    load(name, out.getvalue())
    return out.getvalue()
