# SPDX-License-Identifier: MIT
"""Tells whether the program can still reach what it added, from reference counts.

After `w = w + 1` only the checkpoint has the old array. To see that, all checkpoints together keep
exactly one reference to each such object, so nothing else in this package may hold on to a `value`.
"""

from __future__ import annotations

import array
import gc
import sys
import weakref
from contextlib import contextmanager
from typing import Any, Iterator

# Before 3.11, a caller's stack keeps its own reference to each argument during the call.
CALLER_REFERENCES = int(sys.version_info < (3, 11))

MANAGED_BUFFER = type(gc.get_referents(memoryview(b""))[0])


class Reference:
    """The package's reference to an object, and to its base if the object is a view."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.views: weakref.WeakSet[Reference] = weakref.WeakSet()
        self.base: Reference | None = None
        self.in_calls = 0

    def count(self) -> int:
        """Python's references to the object, plus a constant."""
        return sys.getrefcount(self.value)

    def is_named(self, known: int = 0) -> bool:
        """Whether the object has references besides ours, our views' and `known` others."""
        return self.count() - _COUNT_ALONE > len(self.views) + self.in_calls + known

    def is_reachable(self) -> bool:
        """Whether the program can still write to its memory. True if in doubt."""
        if self.is_named():
            return True
        return self.base.is_reachable() if self.base else not _owns_memory(self.value)


_COUNT_ALONE = Reference(object()).count()
_all: weakref.WeakValueDictionary[int, Reference] = weakref.WeakValueDictionary()


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_array(value: object) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)


def _owns_memory(value: Any) -> bool:
    """Memory that a library or a mapping owns may be written without a Python reference."""
    if _is_array(value):
        return bool(value.flags.owndata)
    # NumPy writes to the bytes object that an array was unpickled from.
    return isinstance(value, (bytes, bytearray, array.array)) or bool(
        getattr(value, "_b_needsfree_", 0))


def _base_of(value: Any) -> object:
    if _is_array(value):
        return value.base
    if isinstance(value, (memoryview, MANAGED_BUFFER)):
        return next(iter(gc.get_referents(value)), None)
    return None


def refer(value: object) -> Reference:
    """Returns the one Reference to `value`."""
    reference = _all.get(id(value))
    if reference:
        return reference
    if is_tensor(value):
        from ._tensors import TensorReference

        reference = TensorReference(value)
    else:
        reference = Reference(value)
    _all[id(value)] = reference
    base = _base_of(value)
    if base is not None:
        reference.base = refer(base)
        reference.base.views.add(reference)
    return reference


@contextmanager
def as_arguments(*references: Reference) -> Iterator[None]:
    """Ignores references from the caller's stack. The function must `del` its parameters."""
    for reference in references:
        reference.in_calls += CALLER_REFERENCES
    try:
        yield
    finally:
        for reference in references:
            reference.in_calls -= CALLER_REFERENCES
