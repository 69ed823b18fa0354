# SPDX-License-Identifier: MIT
"""Loads libsmesh, and declares the functions of smesh.h."""

from __future__ import annotations

import ctypes
import errno
import operator
import os
import shutil
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

SONAME = "libsmesh.so.1"

# The result, and then the arguments.
SIGNATURES: dict[str, list[Any]] = {
    "error": [c_char_p],
    "rank": [c_int],
    "size": [c_int],
    "attempt": [c_int],
    "role": [c_char_p],
    "coordinate": [c_int, c_char_p],
    "ready": [c_int],
    "progress": [c_int, c_char_p],
    "barrier": [c_int],
    "minimum": [c_int, POINTER(c_int64)],
    "abort": [None, c_int, c_char_p],
    "checkpoint_open": [c_void_p, c_char_p, c_char_p],
    "checkpoint_keep": [c_int, c_void_p, c_int],
    "checkpoint_add": [c_int, c_void_p, c_char_p, c_void_p, c_size_t, c_size_t, c_char_p],
    "checkpoint_move": [c_int, c_void_p, c_char_p, c_void_p, c_size_t],
    "checkpoint_restore": [c_int64, c_void_p],
    "checkpoint_save": [c_int, c_void_p, c_int64],
    "checkpoint_commit": [c_int, c_void_p],
    "checkpoint_abandon": [None, c_void_p],
}


class Error(OSError):
    """A call was refused, or failed. `errno` is as smesh.h gives it."""

    __module__ = "smesh"

    def __str__(self) -> str:
        return str(self.strerror)


def _candidates() -> list[str]:
    chosen = os.environ.get("SMESH_LIBRARY")
    if chosen:
        return [chosen]
    places = [str(Path(__file__).with_name(SONAME)), SONAME]
    command = shutil.which("smesh")
    if command:
        prefix = Path(command).resolve().parent.parent
        places += [str(prefix / folder / SONAME) for folder in ("lib", "lib64")]
    return places


def _load() -> ctypes.CDLL:
    reasons = []
    for place in _candidates():
        try:
            loaded = ctypes.CDLL(place, use_errno=True)
        except OSError as reason:
            reasons.append(str(reason))
            continue
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(loaded, "smesh_" + name)
            function.restype, function.argtypes = result, arguments
        return loaded
    raise ImportError(f"cannot load {SONAME} ({reasons[0]}): install slurm-mesh, or set "
                      "SMESH_LIBRARY to the library's path")


library = _load()


def check(result: int | None) -> int:
    """Raises the library's error if `result` is its -1 or NULL."""
    if result is None or result < 0:
        raise Error(ctypes.get_errno(), str(library.smesh_error(), errors="replace"))
    return result


def refusal(message: str) -> Error:
    return Error(errno.EINVAL, message)


def encode(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise refusal(f"{text!r:.80} has a NUL in it")
    return encoded


def integer(what: str, value: int, bits: int = 64) -> int:
    """Checks the range, since ctypes silently drops the bits that do not fit."""
    value = operator.index(value)
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise refusal(f"{what}, {value}, overflows {bits} bits")
    return value
