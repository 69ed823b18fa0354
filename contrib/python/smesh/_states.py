# SPDX-License-Identifier: MIT
"""The memory behind a state, for buffers and NumPy arrays."""

from __future__ import annotations

import ctypes
import hashlib
import sys
from typing import Any, Sequence

from ._library import refusal
from ._references import Reference, refer

KINDS = {"bhilqn": "int", "BHILQN": "uint", "efd": "float"}


class State:
    """Memory that the library may read and write for as long as this object lives."""

    IN_PLACE = "w += 1 or w[...] = new, and not w = w + 1"

    def __init__(self, address: int, size: int, element: str, shape: Sequence[int] = (),
                 owners: Sequence[object] = ()) -> None:
        self.references: list[Reference] = [refer(owner) for owner in owners]
        self.address = address
        self.size = size
        self.element = element
        self.shape = tuple(shape)

    def type_name(self, grows: bool) -> str:
        """Includes the shape of a matrix, but not the row count of a growing state."""
        if len(self.shape) < 2:
            return self.element
        sizes = ["*" if grows else str(self.shape[0]), *map(str, self.shape[1:])]
        return f"{self.element}[{','.join(sizes)}]"

    def is_stale(self) -> bool:
        """Whether the program certainly has no reference left to the memory."""
        return bool(self.size and self.references) and not any(
            reference.is_reachable() for reference in self.references)

    def stale_object(self) -> str | None:
        """Names the object to which the program has no reference left, if there is one."""
        return "the memory" if self.is_stale() else None

    def check_all_saved(self, states: Sequence[State]) -> None:
        """Raises Error if this state depends on memory that none of `states` saves."""

    def before_save(self) -> None:
        """Brings the bytes, and `address`, up to date."""

    def before_restore(self) -> None:
        """Brings `address` up to date."""

    def after_restore(self) -> None:
        """Copies the restored bytes to where the program uses them."""


def _of_array(name: str, array: Any, grows: bool) -> State:
    if array.dtype.hasobject:
        raise refusal(f"state '{name}' holds Python objects, which are not in its bytes")
    if "numpy.ma" in sys.modules and isinstance(array, sys.modules["numpy.ma"].MaskedArray):
        raise refusal(f"state '{name}' has a mask, which is not in its bytes: add its data and its "
                      "mask as two plain arrays")
    if not array.flags.writeable:
        raise refusal(f"state '{name}' is read-only, so it cannot be restored")
    by_rows = array.flags.c_contiguous
    if not by_rows and (grows or not array.flags.f_contiguous):
        raise refusal(f"state '{name}' is not contiguous: add the array that it is a view of")
    element = "bytes" if array.dtype == "uint8" else str(array.dtype)
    if len(element) > 128:
        element = "record-" + hashlib.sha256(element.encode()).hexdigest()[:16]
    return State(array.ctypes.data, array.nbytes,
                 element if by_rows else "column-major " + element, array.shape, [array])


def _element_of(view: memoryview) -> str:
    code = view.format.lstrip("@=<")
    if code in ("B", "c"):
        return "bytes"
    for codes, kind in KINDS.items():
        if len(code) == 1 and code in codes:
            return f"{kind}{8 * view.itemsize}"
    return view.format[:128]


def of_buffer(name: str, buffer: Any, grows: bool) -> State:
    if hasattr(buffer, "__array_interface__") and hasattr(buffer, "flags"):
        return _of_array(name, buffer, grows)
    try:
        view = memoryview(buffer)
    except TypeError:
        raise refusal(f"state '{name}' is of type {type(buffer).__name__}: give a writable buffer, "
                      "such as a bytearray, an array or a tensor") from None
    if view.readonly:
        raise refusal(f"state '{name}' is read-only, so it cannot be restored")
    if not view.c_contiguous:
        raise refusal(f"state '{name}' is not contiguous: add the buffer that it is a view of")
    if view.format.lstrip("@=<") == "O":
        raise refusal(f"state '{name}' holds Python objects, which are not in its bytes")
    address = ctypes.addressof((ctypes.c_char * view.nbytes).from_buffer(view))
    # While the view lives, the buffer cannot be resized or closed.
    return State(address, view.nbytes, _element_of(view), view.shape or (), [buffer, view])
