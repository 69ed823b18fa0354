# SPDX-License-Identifier: MIT
"""smesh.Checkpoint: libsmesh's checkpoint calls, for Python objects."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

from ._library import check, encode, integer, library, refusal
from ._references import as_arguments, is_tensor, refer
from ._states import State, of_buffer


class Checkpoint:
    """A folder that all ranks share, and this rank's list of the memory that it saves there.

    Making one, restore, commit and close are collectives: when one fails, it raises Error on every
    rank. `label` is any text that must be the same for a restore to make sense, and `keep` is how
    many committed boundaries stay on disk. A `with` block closes it, or after an exception leaves
    without waiting for the other ranks.
    """

    __module__ = "smesh"

    def __init__(self, folder: str | os.PathLike[str], *, label: str = "", keep: int = 2) -> None:
        keep = integer("keep", keep, bits=32)
        self._handle = check(library.smesh_checkpoint_open(encode(folder), encode(label)))
        self._abandon = weakref.finalize(self, library.smesh_checkpoint_abandon, self._handle)
        self._lock = threading.RLock()
        self._states: dict[str, State] = {}
        self._addresses: dict[str, int] = {}
        self._temporaries: set[str] = set()
        self._begun = self._saved = False
        try:
            self._call("keep", keep)
        except OSError:
            self._abandon()
            raise

    def add(self, name: str, buffer: object, *, stride: int | None = None) -> None:
        """Adds a writable buffer, array or tensor. It is saved from and restored in place.

        Change it in place: a save is refused once the program has no reference to it.

        With a `stride` it grows: its first boundary * stride bytes are live, and must not change
        once they are saved.
        """
        if stride is not None and integer(f"the stride of state '{name}'", stride) < 1:
            raise refusal(f"the stride of state '{name}' must be 1 or more bytes, or None")
        reference = refer(buffer)
        del buffer
        with as_arguments(reference):
            if is_tensor(reference.value):
                from ._tensors import AddedTensor

                state: State = AddedTensor(name, reference)
            else:
                state = of_buffer(name, reference.value, stride is not None)
            self._add(name, state, stride or 0)

    def add_torch(self, model: Any, optimizer: Any = None, *others: Any,
                  name: str = "torch") -> None:
        """Adds a PyTorch model, its optimizer, and the random state of PyTorch, NumPy and Python.

        `others` are small things with state_dict and load_state_dict, such as a scheduler, or
        random generators. A second model needs a `name` of its own.
        """
        from ._torch import training_states

        sources = [refer(model), refer(optimizer),
                   *(refer(other) for other in others if other is not None)]
        del model, optimizer, others
        with as_arguments(*sources):
            for key, state in training_states(name, sources).items():
                self._add(key, state, 0)

    def restore(self) -> int:
        """Fills the states from the newest boundary that is intact on all ranks; 0 if none."""
        self._check_in_use(but=self._temporaries)
        for state in self._states.values():
            state.before_restore()
        self._follow_moves()
        boundary = self._call("restore")
        self._begun = True
        for state in self._states.values() if boundary else ():
            state.after_restore()
        return boundary

    def save(self, boundary: int) -> None:
        """Copies the live bytes and returns, while a thread writes them.

        If the previous write has failed, this raises its error and saves nothing.
        """
        boundary = integer("the boundary", boundary)
        # A temporary that was passed to `add` may be saved once, before any restore or save.
        self._check_in_use(but=set() if self._begun else self._temporaries)
        for state in self._states.values():
            state.before_save()
        states = [] if self._saved else list(self._states.values())
        for state in states:
            state.check_all_saved(states)
        self._follow_moves()
        self._call("save", boundary)
        self._begun = self._saved = True

    def commit(self) -> None:
        """Returns once the last save is durable on every rank."""
        self._call("commit")

    def close(self) -> None:
        """Commits, and releases the folder and the states. Closing twice is harmless."""
        try:
            if self._abandon.alive:
                self.commit()
        finally:
            self._release()

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, kind: object, value: object, traceback: object) -> None:
        if kind is None:
            self.close()
        else:
            self._release()

    def _release(self) -> None:
        with self._lock:
            self._abandon()
            self._states.clear()

    def _call(self, name: str, *arguments: object) -> int:
        with self._lock:
            if not self._abandon.alive:
                raise refusal("the checkpoint is closed")
            return check(getattr(library, "smesh_checkpoint_" + name)(self._handle, *arguments))

    def _add(self, name: str, state: State, stride: int) -> None:
        self._call("add", encode(name), state.address, state.size, stride,
                   encode(state.type_name(stride > 0)))
        self._states[name] = state
        self._addresses[name] = state.address
        if state.stale_object():
            self._temporaries.add(name)

    def _check_in_use(self, but: set[str]) -> None:
        stale = {name: state.stale_object() for name, state in self._states.items()}
        if not any(stale.values()):
            return
        shared = {self._states[name].address for name, what in stale.items() if not what}
        for name, what in stale.items():
            if not what or name in but or self._states[name].address in shared:
                continue
            if name in self._temporaries:
                raise refusal(f"state '{name}' is stale: {what} that was added is a copy to which "
                              "the program has no reference. Add the object that it updates")
            raise refusal(f"state '{name}' is stale: the program has no reference left to {what} "
                          f"that was added. Change it in place ({self._states[name].IN_PLACE}), or "
                          "add it after it is replaced")

    def _follow_moves(self) -> None:
        for name, state in self._states.items():
            if state.address != self._addresses[name]:
                self._call("move", encode(name), state.address, state.size)
                self._addresses[name] = state.address
