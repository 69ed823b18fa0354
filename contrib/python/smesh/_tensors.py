# SPDX-License-Identifier: MIT
"""The memory behind a tensor, and whether the program can still reach it."""

from __future__ import annotations

import ctypes
import sys
import weakref
import zlib
from typing import Any, Callable

import torch

from ._library import refusal
from ._references import Reference, refer
from ._states import State

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def _storage_of(tensor: Any) -> Any:
    if hasattr(tensor, "untyped_storage"):
        return tensor.untyped_storage()
    return tensor.storage().untyped()


def _uses(thing: Any) -> int:
    """C++'s references to a tensor or a storage."""
    if hasattr(torch.Tensor, "_use_count"):
        count = thing._use_count() if torch.is_tensor(thing) else torch._C._storage_Use_Count(
            thing._cdata)
        return int(count)
    # Releases without those calls all have the count in the word after the vtable's address.
    return ctypes.c_size_t.from_address(thing._cdata + ctypes.sizeof(ctypes.c_void_p)).value


def _is_borrowed(tensor: Any) -> bool:
    """Whether the memory is also a NumPy array's, a file's or another process's."""
    if tensor.device.type != "cpu":
        return False
    storage = _storage_of(tensor)
    if storage.is_shared() or hasattr(storage, "resizable"):
        return bool(storage.is_shared() or not storage.resizable())
    # PyTorch 1.13 shows this only in its error message for an impossible resize.
    try:
        storage.resize_(1 << 62)
    except RuntimeError as reason:
        return "not resizable" in str(reason)
    return False


def _references_from_cpp() -> int:
    """Newer releases hold a reference to the Python object while C++ code uses its tensor."""
    tensor = torch.zeros(1, device="cpu")
    before = sys.getrefcount(tensor)
    views = [tensor.view(1)]
    return (sys.getrefcount(tensor) - before) // len(views)


with torch.inference_mode(False):
    REFERENCES_FROM_CPP = _references_from_cpp()


class TensorReference(Reference):
    """Also checks C++'s own counts: a view refers to its base, and each tensor to its storage."""

    by_storage: weakref.WeakValueDictionary[int, weakref.WeakSet[TensorReference]]
    by_storage = weakref.WeakValueDictionary()

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.tensor_views: weakref.WeakSet[Reference] = weakref.WeakSet()
        if value.layout == torch.strided and type(value) in PLAIN_TYPES:
            self._join(_storage_of(value)._cdata)
        if value._base is not None:
            self.base = refer(value._base)
            assert isinstance(self.base, TensorReference)
            self.base.tensor_views.add(self)

    def count(self) -> int:
        return super().count() - (REFERENCES_FROM_CPP if _uses(self.value) > 1 else 0)

    def is_reachable(self) -> bool:
        # Views that autograd tracks share a graph node, which uses the base once more.
        ours = 1 + len(self.tensor_views) + any(
            view.value.requires_grad for view in self.tensor_views)
        if self.is_named() or _uses(self.value) > ours:
            return True
        return self.shares_storage() or bool(self.base and self.base.is_reachable())

    def shares_storage(self) -> bool:
        """Whether a tensor that is not one of ours has the same storage."""
        storage = _storage_of(self.value)
        peers = self.by_storage.get(storage._cdata)
        if peers is None or self not in peers:
            peers = self._join(storage._cdata)
        tensors = _uses(storage) - 1
        return tensors > len(peers) or tensors > sum(
            _storage_of(peer.value)._cdata == storage._cdata for peer in peers)

    def _join(self, storage: int) -> weakref.WeakSet[TensorReference]:
        self.peers = self.by_storage.setdefault(storage, weakref.WeakSet())
        self.peers.add(self)
        return self.peers


def _is_plain_memory(tensor: Any) -> bool:
    return bool(tensor.device.type == "cpu" and tensor.is_contiguous() and not tensor.is_conj()
                and not tensor.is_neg())


class TensorState(State):
    """A tensor's own memory, or a mirror on the host if it is on a GPU or not contiguous."""

    def __init__(self, name: str, find: Callable[[], Any], like: Any = None) -> None:
        like = find() if like is None else like
        plain = type(like) in PLAIN_TYPES
        if like.layout != torch.strided or like.is_quantized or not (plain or like.data_ptr()):
            raise refusal(f"state '{name}' is not a dense tensor: add its local, dense parts")
        element = "bytes" if like.dtype == torch.uint8 else str(like.dtype).split(".")[-1]
        super().__init__(0, like.numel() * like.element_size(), element, like.shape)
        self.name, self.find, self.dtype = name, find, like.dtype
        self.mirror: Any = None
        self._bind()

    def _bind(self) -> Any:
        """Returns the tensor if it has to be copied to or from the mirror."""
        tensor = self.find()
        if tensor is not None and (tuple(tensor.shape), tensor.dtype) != (self.shape, self.dtype):
            raise refusal(f"state '{self.name}' has changed its shape or type since it was added: "
                          "add it after that, such as after a first batch")
        if tensor is not None and tensor.device.type == "meta":
            raise refusal(f"state '{self.name}' is on the meta device, and has no bytes")
        if tensor is not None and _is_plain_memory(tensor):
            self.mirror, self.address = None, tensor.data_ptr()
            return None
        if self.mirror is None:
            self.mirror = torch.zeros(self.shape, dtype=self.dtype, device="cpu")
        self.address = self.mirror.data_ptr()
        return tensor

    def before_save(self) -> None:
        tensor = self._bind()
        if tensor is not None:
            self.mirror.copy_(tensor.detach())

    def before_restore(self) -> None:
        # The mirror is filled too, since a restore leaves the end of a growing state as it is.
        self.before_save()

    def after_restore(self) -> None:
        tensor = self.find()
        if tensor is not None and self.mirror is not None:
            tensor.detach().copy_(self.mirror)


class AddedTensor(TensorState):
    """A tensor that was given to `add`, and so cannot be looked up again by name."""

    def __init__(self, name: str, reference: Reference) -> None:
        assert isinstance(reference, TensorReference)
        super().__init__(name, lambda: reference.value)
        self.reference = reference
        self.references = [reference]
        self.was_named = reference.is_named()
        self.is_borrowed = _is_borrowed(reference.value)
        self.first_version = self.saved_version = self._version()
        self.first_checksum = self._checksum()

    def _version(self) -> int:
        """A counter of the in-place changes made through the tensor or its views."""
        tensor = self.find()
        return 0 if tensor.is_inference() else int(tensor._version)

    def _checksum(self) -> int | None:
        if not (self.is_borrowed and self.was_named and self.size):
            return None
        super().before_save()
        return zlib.crc32((ctypes.c_char * self.size).from_address(self.address))

    def _is_left_to_autograd(self) -> bool:
        """After `w = w - rate * w.grad`, the graph of the last loss still uses the old tensor."""
        tensor = self.find()
        return (self.was_named and tensor.requires_grad and tensor._base is None
                and self.saved_version == self._version() and not self.reference.shares_storage())

    def _has_other_writer(self) -> bool:
        """Whether the owner of borrowed memory writes to it. The only sign is a change of the
        bytes that was not made through the tensor."""
        if not self.was_named:
            return True
        if self.first_version != self._version():
            return False
        if self.first_checksum is not None and self.first_checksum != self._checksum():
            self.first_checksum = None
        return self.first_checksum is None

    def is_stale(self) -> bool:
        if self.reference.is_named():
            return False
        if self._is_left_to_autograd():
            return True
        return super().is_stale() and not (self.is_borrowed and self._has_other_writer())

    def before_save(self) -> None:
        super().before_save()
        self.saved_version = self._version()

    def before_restore(self) -> None:
        super().before_restore()
        self.first_version = self._version()

    def after_restore(self) -> None:
        super().after_restore()
        self.first_version = self.saved_version = self._version()
        self.first_checksum = self._checksum()
