# SPDX-License-Identifier: MIT
"""States for PyTorch. Tensors are looked up afresh for each save, since PyTorch replaces them."""

from __future__ import annotations

import copy
import ctypes
from collections import Counter, defaultdict
from functools import partial
from typing import Any, Iterator, Sequence

import torch

from . import _plain, _random
from ._library import refusal
from ._references import Reference, refer
from ._states import State
from ._tensors import TensorState

# The size of the pickle that holds everything but the tensors of the model and the optimizer.
SMALL_ROOM = 128 << 10
SMALL_ROOM_PER_PARAMETER = 256


def _is_scheduler(thing: Any) -> bool:
    return hasattr(thing, "optimizer") and any(
        kind.__module__ == "torch.optim.lr_scheduler" for kind in type(thing).__mro__)


def _describe(other: Any) -> str | None:
    """None for an object that may be only an adapter for state that is held elsewhere."""
    if _is_scheduler(other):
        return "the scheduler"
    if isinstance(other, torch.optim.Optimizer):
        return "the optimizer"
    return "the random generator" if _random.stateful(other) is not other else None


def _is_in_use(module: Reference, known: Counter[int]) -> bool:
    """A container module is in use if the program still refers to everything in it."""
    parameters = [refer(parameter) for parameter in module.value.parameters(recurse=False)]
    children = [refer(child) for child in module.value.children()]
    return (all(parameter.is_named(known[id(parameter.value)]) for parameter in parameters)
            and all(child.is_named(known[id(child.value)]) or _is_in_use(child, known)
                    for child in children))


def _unwrapped(optimizer: Any) -> Any:
    """Accelerate and Lightning wrap an optimizer, and a copy of the wrapper would act on it."""
    for inner in vars(optimizer).values():
        if not isinstance(inner, torch.optim.Optimizer) or inner is optimizer:
            continue
        if inner.state is not optimizer.state:
            raise refusal(f"{type(optimizer).__name__} has an optimizer inside whose state would "
                          "be lost: give that one to add_torch")
        return _unwrapped(inner)
    return optimizer


def _first_step_state(optimizer: Any, group: dict[str, Any], parameter: Any) -> dict[str, Any]:
    """An optimizer creates its state in its first step, so step a copy of it on a dummy."""
    dummy = torch.nn.Parameter(torch.zeros_like(parameter))
    dummy.grad = torch.zeros_like(parameter)
    trial = copy.copy(optimizer)
    for key, value in vars(optimizer).items():
        if not callable(value):
            vars(trial).setdefault(key, value)
    trial.state, trial.param_groups = defaultdict(dict), [{**group, "params": [dummy]}]
    trial.state[dummy] = copy.deepcopy(optimizer.state.get(parameter, {}))
    try:
        trial.step()
    except Exception as reason:
        raise refusal(f"cannot tell what state {type(optimizer).__name__} keeps ({reason}): add "
                      "its tensors one by one") from reason
    return {key: value for key, value in trial.state[dummy].items() if torch.is_tensor(value)}


class Training(State):
    """A pickle of the small values, and of which of the optimizer's tensors exist yet."""

    IN_PLACE = "as load_state_dict and seeding do"

    def __init__(self, name: str, sources: Sequence[Reference]) -> None:
        self.name, self.sources = name, sources
        for other in self.others:
            if not (hasattr(other, "state_dict") and hasattr(other, "load_state_dict")):
                raise refusal(f"add_torch cannot save a {type(other).__name__}, which lacks "
                              "state_dict or load_state_dict: keep such values in an array, and "
                              "add that")
        self.parameters = self._parameters()
        self.weights = self.model.state_dict(keep_vars=True)
        self.first_names: dict[str, str] = {}
        self.in_model = self._names_of_parameters()
        self.moments: dict[tuple[int, str], tuple[TensorState, Any]] = {}
        room = SMALL_ROOM + SMALL_ROOM_PER_PARAMETER * len(self.parameters)
        self.bytes = ctypes.create_string_buffer(room)
        kinds = [type(source.value).__name__ for source in sources[1:] if source.value is not None]
        super().__init__(ctypes.addressof(self.bytes), room,
                         f"pickle({','.join(kinds)[:200]};groups={len(self._groups())})")

    @property
    def model(self) -> Any:
        return self.sources[0].value

    @property
    def optimizer(self) -> Any:
        return self.sources[1].value

    @property
    def others(self) -> list[Any]:
        return [_random.stateful(source.value) for source in self.sources[2:]]

    def _names_of_parameters(self) -> dict[int, str]:
        """The model's name for each parameter of the optimizer that it has, by index."""
        names = {id(tensor): key for key, tensor in self.weights.items()}
        return {index: names[id(parameter)] for index, parameter in enumerate(self.parameters)
                if id(parameter) in names}

    def _known_references(self) -> Counter[int]:
        """Counts the references to modules and parameters from us, the model and the optimizer."""
        held = [*self.weights.values(), *self.parameters, *self._parameters(),
                *getattr(self.optimizer, "state", ())]
        for module in self.model.modules():
            held += [*module._modules.values(), *module._parameters.values()]
        return Counter(map(id, held))

    def stale_object(self) -> str | None:
        model, optimizer, *others = self.sources
        schedulers = [other for other in others if _is_scheduler(other.value)]
        if isinstance(model.value, torch.nn.Module) and not model.is_named():
            if not _is_in_use(model, self._known_references()):
                return "the model"
        if isinstance(optimizer.value, torch.optim.Optimizer) and not optimizer.is_named(
                sum(other.value.optimizer is optimizer.value for other in schedulers)):
            return "the optimizer"
        nouns = (_describe(other.value) for other in others if not other.is_named())
        return next(filter(None, nouns), None)

    def check_all_saved(self, states: Sequence[State]) -> None:
        """An optimizer may also train tensors that the model does not have."""
        modules = [source.value for source in self.sources
                   if isinstance(source.value, torch.nn.Module)]
        tensors = [*(parameter for module in modules for parameter in module.parameters()),
                   *(state.find() for state in states if isinstance(state, TensorState))]
        starts = {tensor.data_ptr() for tensor in tensors if tensor is not None}
        for index, parameter in enumerate(self.parameters):
            start = parameter.data_ptr()
            if parameter.requires_grad and parameter.numel() and start not in starts and not any(
                    0 <= start - state.address < state.size for state in states):
                raise refusal(f"parameter {index} of the optimizer of '{self.name}', of shape "
                              f"{list(parameter.shape)}, is not the model's and would be lost: "
                              "add it, or its module")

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
        """A tied weight is saved under its first name."""
        seen: dict[int, str] = {}
        for key, tensor in self.weights.items():
            if torch.is_tensor(tensor) and seen.setdefault(id(tensor), key) == key:
                yield TensorState(f"{self.name}.model.{key}", partial(self._weight, key))
            elif torch.is_tensor(tensor):
                self.first_names[key] = seen[id(tensor)]

    def optimizer_states(self) -> Iterator[TensorState]:
        pairs = [(group, parameter) for group in self._groups() for parameter in group["params"]]
        for index, (group, parameter) in enumerate(pairs):
            first = _first_step_state(_unwrapped(self.optimizer), group, parameter)
            for key, like in first.items():
                state = TensorState(f"{self.name}.optimizer.{index}.{key}",
                                    partial(self._moment, index, key), like)
                self.moments[index, key] = state, like.device
                yield state

    def _check_same_tensors(self, weights: Any) -> None:
        """A weight that was replaced is saved, unless a tie or the optimizer has the old one."""
        for key in sorted(weights.keys() ^ self.weights.keys())[:1]:
            raise refusal(f"state '{self.name}.model.{key}' has come or gone since add_torch: "
                          "call it once the model is complete")
        for key, first in self.first_names.items():
            if weights[key].data_ptr() != weights[first].data_ptr():
                raise refusal(f"state '{self.name}.model.{key}' was tied to '{first}', and one of "
                              "them has been replaced: call add_torch after that")
        parameters = self._parameters()
        if len(parameters) != len(self.parameters):
            raise refusal(f"the optimizer of '{self.name}' has {len(parameters)} parameters, and "
                          f"had {len(self.parameters)} at add_torch: give it all of them first")
        for index, parameter in enumerate(parameters):
            key = self.in_model.get(index)
            if parameter is not self.parameters[index] or (key and weights[key] is not parameter):
                state = f"model.{key}" if key else f"optimizer.{index}"
                raise refusal(f"state '{self.name}.{state}' has been replaced since add_torch: "
                              "change it in place, or make the optimizer and call add_torch after "
                              "that")

    def before_restore(self) -> None:
        weights = self.model.state_dict(keep_vars=True)
        self._check_same_tensors(weights)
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
            **_random.global_states(),
        })
        if len(small) > self.size:
            raise refusal(f"the small values of '{self.name}' take {len(small)} bytes, and the "
                          f"limit is {self.size}: add the large ones as states of their own, and "
                          "a second model with add_torch(model, name=...)")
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
        _random.set_global_states(small)


def training_states(name: str, sources: list[Reference]) -> dict[str, State]:
    """`sources` are the model, the optimizer and the others. The first of the states looks up the
    tensors that the rest then use."""
    wrappers = torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel
    if isinstance(sources[0].value, wrappers):
        sources = [refer(sources[0].value.module), *sources[1:]]
    training = Training(name, sources)
    tensors = [*training.weight_states(), *training.optimizer_states()]
    return {name: training, **{state.name: state for state in tensors}}
