# SPDX-License-Identifier: MIT
"""The states of random generators, as plain values."""

from __future__ import annotations

import importlib
import random
import sys
from typing import Any, Callable

import torch


def _without_arrays(state: Any) -> Any:
    """Replaces arrays by lists, which NumPy also accepts as a state."""
    if isinstance(state, dict):
        return {key: _without_arrays(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


class Generator:
    """Gives a random generator state_dict and load_state_dict."""

    def __init__(self, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        self.get, self.put = get, put

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.get()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.put(saved["state"])


def stateful(thing: Any) -> Any:
    """Wraps a generator of Python, NumPy or PyTorch, and returns anything else as it is."""
    if isinstance(thing, random.Random):
        return Generator(thing.getstate, thing.setstate)
    if isinstance(thing, torch.Generator):
        return Generator(thing.get_state, thing.set_state)
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random and isinstance(thing, numpy_random.Generator):
        return Generator(lambda: _without_arrays(thing.bit_generator.state),
                         lambda state: setattr(thing.bit_generator, "state", state))
    if numpy_random and isinstance(thing, numpy_random.RandomState):
        return Generator(lambda: _without_arrays(thing.get_state(legacy=False)), thing.set_state)
    return thing


def global_states() -> dict[str, Any]:
    states: dict[str, Any] = {"python_random": random.getstate()}
    if "numpy.random" in sys.modules:
        states["numpy_random"] = _without_arrays(
            sys.modules["numpy.random"].get_state(legacy=False))
    return states


def set_global_states(states: dict[str, Any]) -> None:
    if "python_random" in states:
        random.setstate(states["python_random"])
    if "numpy_random" in states:
        importlib.import_module("numpy.random").set_state(states["numpy_random"])
