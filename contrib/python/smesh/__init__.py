# SPDX-License-Identifier: MIT
"""Identity, progress, collectives and checkpoints for the ranks of a Slurm mesh, or one process."""

import ctypes
from typing import Callable, NoReturn

from ._checkpoint import Checkpoint
from ._library import Error, check, encode, integer, library

__all__ = [
    "Checkpoint", "Error", "abort", "attempt", "barrier", "beat", "coordinate", "minimum",
    "progress", "rank", "ready", "role", "size",
]


def rank() -> int:
    """This process's rank, from 0."""
    return int(library.smesh_rank())


def size() -> int:
    """The number of ranks."""
    return int(library.smesh_size())


def attempt() -> int:
    """0, and one more after each restart."""
    return int(library.smesh_attempt())


def role() -> str:
    """The role of this rank's bundle, or ""."""
    return str(library.smesh_role(), errors="replace")


def coordinate(dimension: str) -> int:
    """This rank's place along a dimension of --mesh-shape."""
    return check(library.smesh_coordinate(encode(dimension)))


def ready() -> None:
    """Ends this rank's start-up, for --mesh-ready."""
    check(library.smesh_ready())


# The C function itself, called with the GIL held: a wrapper would triple the cost.
beat: Callable[[], None] = ctypes.PYFUNCTYPE(None)(("smesh_beat", library))
beat.__name__ = "beat"
beat.__doc__ = "Shows progress to --mesh-watchdog and --mesh-hang. It never waits."


def progress(text: str) -> None:
    """Sets the line that `smesh status --long` shows for this rank."""
    check(library.smesh_progress(encode(text)))


def barrier() -> None:
    """Waits for all ranks. Raises Error once one has ended or aborted."""
    check(library.smesh_barrier())


def minimum(value: int) -> int:
    """A barrier that returns the least of all ranks' values."""
    least = ctypes.c_int64(integer("the value", value))
    check(library.smesh_minimum(ctypes.byref(least)))
    return least.value


def abort(exit_code: int, message: str) -> NoReturn:
    """Stops all ranks; srun prints `message` and returns `exit_code`. Raises SystemExit."""
    exit_code = exit_code if 1 <= exit_code <= 255 else 1
    library.smesh_abort(exit_code, encode(message.replace("\0", "?")))
    raise SystemExit(exit_code)
