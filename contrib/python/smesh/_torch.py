# SPDX-License-Identifier: MIT
"""States for PyTorch. Tensors are looked up afresh for each save, since PyTorch replaces them."""

from __future__ import annotations

import copy
import ctypes
from collections import defaultdict
from functools import partial
from typing import Any, Callable, Iterator, Sequence

import torch

from . import _plain
from ._library import refusal
from ._states import State

# The room for what is not a tensor of the model or the optimizer.
SMALL_ROOM = 128 << 10
SMALL_ROOM_PER_PARAMETER = 256


def _is_plain_memory(tensor: Any) -> bool:
    return bool(tensor.device.type == "cpu" and tensor.is_contiguous() and not tensor.is_conj()
                and not tensor.is_neg())


class TensorState(State):
    """A tensor's own memory, or a mirror on the host if it is on a GPU or not contiguous."""

    def __init__(self, name: str, find: Callable[[], Any], like: Any = None) -> None:
        like = find() if like is None else like
        plain = type(like) in (torch.Tensor, torch.nn.Parameter)
        if like.layout != torch.strided or like.is_quantized or not (plain or like.data_ptr()):
            raise refusal(f"state '{name}' is not a dense tensor: add its local, dense parts")
        element = "bytes" if like.dtype == torch.uint8 else str(like.dtype).split(".")[-1]
        super().__init__(None, 0, like.numel() * like.element_size(), element, like.shape)
        self.name, self.find, self.dtype = name, find, like.dtype
        self.mirror: Any = None
        self._bind()

    def _bind(self) -> Any:
        """Returns the tensor if it has to be copied to or from the mirror."""
        tensor = self.find()
        if tensor is not None and (tuple(tensor.shape), tensor.dtype) != (self.shape, self.dtype):
            raise refusal(f"state '{self.name}' has changed its shape or type since it was added")
        if tensor is not None and tensor.device.type == "meta":
            raise refusal(f"state '{self.name}' is on the meta device, and has no bytes")
        if tensor is not None and _is_plain_memory(tensor):
            self.mirror, self.owner, self.address = None, tensor.detach(), tensor.data_ptr()
            return None
        if self.mirror is None:
            self.mirror = torch.zeros(self.shape, dtype=self.dtype, device="cpu")
        self.owner, self.address = self.mirror, self.mirror.data_ptr()
        return tensor

    def before_save(self) -> None:
        tensor = self._bind()
        if tensor is not None:
            self.mirror.copy_(tensor.detach())

    # The mirror is filled too, since a restore leaves the end of a growing state as it is.
    before_restore = before_save

    def after_restore(self) -> None:
        tensor = self.find()
        if tensor is not None and self.mirror is not None:
            tensor.detach().copy_(self.mirror)


def _first_step_state(optimizer: Any, group: dict[str, Any], parameter: Any) -> dict[str, Any]:
    """An optimizer makes its state in its first step. So a copy takes one, on a stand-in."""
    stand_in = torch.nn.Parameter(torch.zeros_like(parameter))
    stand_in.grad = torch.zeros_like(parameter)
    trial = copy.copy(optimizer)
    for key, value in vars(optimizer).items():
        if not callable(value):
            vars(trial).setdefault(key, value)
    trial.state, trial.param_groups = defaultdict(dict), [{**group, "params": [stand_in]}]
    trial.state[stand_in] = copy.deepcopy(optimizer.state.get(parameter, {}))
    try:
        trial.step()
    except Exception as reason:
        raise refusal(f"cannot tell what state {type(optimizer).__name__} keeps ({reason}): add "
                      "its tensors one by one") from reason
    return {key: value for key, value in trial.state[stand_in].items() if torch.is_tensor(value)}


class Training(State):
    """All that is small or is no tensor, and which of the optimizer's tensors exist yet."""

    def __init__(self, name: str, model: Any, optimizer: Any, others: Sequence[Any]) -> None:
        self.name, self.model, self.optimizer, self.others = name, model, optimizer, others
        self.parameters = self._parameters()
        self.weights = model.state_dict(keep_vars=True)
        self.moments: dict[tuple[int, str], tuple[TensorState, Any]] = {}
        room = SMALL_ROOM + SMALL_ROOM_PER_PARAMETER * len(self.parameters)
        self.bytes = ctypes.create_string_buffer(room)
        sources = [type(source).__name__ for source in (optimizer, *others) if source is not None]
        super().__init__(self.bytes, ctypes.addressof(self.bytes), room,
                         f"pickle({','.join(sources)[:200]};groups={len(self._groups())})")

    def _groups(self) -> Any:
        return self.optimizer.param_groups if self.optimizer else []

    def _parameters(self) -> list[Any]:
        return [parameter for group in self._groups() for parameter in group["params"]]

    def _state_of(self, index: int) -> Any:
        return self.optimizer.state.get(self.parameters[index], {})

    def _moment(self, index: int, key: str) -> Any:
        return self._state_of(index).get(key)

    def _weight(self, key: str) -> Any:
        return self.weights[key]

    def weight_states(self) -> Iterator[TensorState]:
        seen = set()
        for key, tensor in self.weights.items():
            if torch.is_tensor(tensor) and id(tensor) not in seen:
                seen.add(id(tensor))
                yield TensorState(f"{self.name}.model.{key}", partial(self._weight, key))

    def moment_states(self) -> Iterator[TensorState]:
        pairs = [(group, parameter) for group in self._groups() for parameter in group["params"]]
        for index, (group, parameter) in enumerate(pairs):
            for key, like in _first_step_state(self.optimizer, group, parameter).items():
                state = TensorState(f"{self.name}.optimizer.{index}.{key}",
                                    partial(self._moment, index, key), like)
                self.moments[index, key] = state, like.device
                yield state

    def before_restore(self) -> None:
        weights = self.model.state_dict(keep_vars=True)
        if (weights.keys() != self.weights.keys()
                or list(map(id, self._parameters())) != list(map(id, self.parameters))):
            raise refusal(f"'{self.name}' has other parameters than when it was added")
        self.weights = weights

    def before_save(self) -> None:
        self.before_restore()
        small = _plain.dump(self.name, {
            "weights": {k: v for k, v in self.weights.items() if not torch.is_tensor(v)},
            "groups": [{k: v for k, v in group.items() if k != "params"}
                       for group in self._groups()],
            "states": [{k: None if (index, k) in self.moments and v is not None else [v]
                        for k, v in self._state_of(index).items()}
                       for index in range(len(self.parameters))],
            "others": [{k: v for k, v in other.state_dict().items() if not callable(v)}
                       for other in self.others],
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
        })
        if len(small) > self.size:
            raise refusal(f"the small values of '{self.name}' take {len(small)} bytes, and the "
                          f"limit is {self.size}: add the large ones as states of their own")
        self.bytes.raw = small.ljust(self.size, b"\0")

    def _restored(self, index: int, key: str) -> Any:
        state, device = self.moments[index, key]
        existing = state.find()
        return state.mirror.to(device) if existing is None else existing

    def after_restore(self) -> None:
        small = _plain.load(self.name, self.bytes.raw)
        if small["weights"]:
            self.model.load_state_dict(small["weights"], strict=False)
        for group, saved in zip(self._groups(), small["groups"]):
            group.update(saved)
        for index, saved in enumerate(small["states"]):
            state = {key: value[0] if value else self._restored(index, key)
                     for key, value in saved.items()}
            self.optimizer.state.pop(self.parameters[index], None)
            if state:
                self.optimizer.state[self.parameters[index]] = state
        for other, saved in zip(self.others, small["others"]):
            other.load_state_dict(saved)
        torch.set_rng_state(small["random"])
        if small["cuda_random"] is not None and torch.cuda.is_available():
            torch.cuda.set_rng_state(small["cuda_random"])


def training_states(name: str, model: Any, optimizer: Any,
                    others: Sequence[Any]) -> dict[str, State]:
    """The first of them looks up the tensors that the rest then use."""
    if isinstance(model, (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)):
        model = model.module
    training = Training(name, model, optimizer, others)
    tensors = [*training.weight_states(), *training.moment_states()]
    return {name: training, **{state.name: state for state in tensors}}
