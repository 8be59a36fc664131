"""The border between gaevo's code and the user's, across which PyTorch's global state must not leak.

gaevo works in float32 with no gradients. The user's code gets the default dtype and the gradient mode that it would
have had alone, and global generators that are seeded for it and put back afterwards.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gaevo.core.seeding import seed_python_and_numpy


class Mode(NamedTuple):
    gradients: bool
    dtype: torch.dtype

    def call[T](self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
        before = _current_mode()
        self.apply()
        try:
            return function(*arguments, **keywords)
        finally:
            before.apply()

    def apply(self) -> None:
        torch.set_grad_enabled(self.gradients)
        if torch.get_default_dtype() != self.dtype:
            torch.set_default_dtype(self.dtype)

    def convert(self, value: Any) -> Any:
        """An ordinary tensor or module, in float64 if that is the default. A narrower one would change the genes."""
        if isinstance(value, Tensor) and value.is_inference():  # That could be neither changed nor differentiated.
            value = value.clone()
        is_real = isinstance(value, nn.Module) or (isinstance(value, Tensor) and value.is_floating_point())
        return value.double() if is_real and self.dtype == torch.float64 else value


GAEVO = Mode(False, torch.float32)


@dataclass
class _Caller:
    mode: Mode
    generators: tuple[Any, ...] | None = None
    """The states of the global generators, while gaevo has them seeded."""


_CALLER = ContextVar("caller", default=_Caller(Mode(True, torch.float32)))  # noqa: B039


@contextmanager
def gaevo_mode() -> Iterator[None]:
    """Goes around each public function, once."""
    caller = _Caller(_current_mode())
    token = _CALLER.set(caller)
    GAEVO.apply()
    try:
        yield
    finally:
        restore_global_generators()
        caller.mode.apply()
        _CALLER.reset(token)


def users_mode() -> Mode:
    """That of whoever called gaevo."""
    return _CALLER.get().mode


def as_alone[T](function: Callable[..., T]) -> Callable[..., T]:
    """`function`, run in the user's mode and given tensors of the user's dtype."""
    mode = users_mode()
    return lambda *arguments, **keywords: mode.call(function, *map(mode.convert, arguments), **keywords)


def import_as_alone(name: str) -> ModuleType:
    """On the command line, a module's top is where the user sets the default dtype, so that holds from then on."""
    caller = _CALLER.get()
    restore_global_generators()
    module, caller.mode = caller.mode.call(lambda: (import_module(name), _current_mode()))
    return module


def seed_global_generators(seed: int, device: torch.device) -> None:
    """Python's, NumPy's and PyTorch's. They stay gaevo's until `restore_global_generators`."""
    caller = _CALLER.get()
    if caller.generators is None:
        caller.generators = device, *global_generators(device)
    seed_python_and_numpy(seed)
    for generator in _torch_generators(device):
        generator.manual_seed(seed)


def restore_global_generators() -> None:
    caller = _CALLER.get()
    if caller.generators is not None:
        set_global_generators(*caller.generators)
        caller.generators = None


def set_global_generators(device: torch.device, python: Any, numpy: Any, states: list[Tensor]) -> None:
    random.setstate(python)
    np.random.set_state(numpy)
    for generator, state in zip(_torch_generators(device), states):
        generator.set_state(state)


def have_been_drawn_from(seed: int, device: torch.device) -> bool:
    """Whether any global generator has moved since they were given this `seed`."""

    def states() -> list[Any]:
        python, numpy, tensors = global_generators(device)
        return [python, numpy[1].tolist(), *numpy[2:], *(tensor.tolist() for tensor in tensors)]

    now = states()
    seed_global_generators(seed, device)
    return now != states()


def global_generators(device: torch.device) -> tuple[Any, Any, list[Tensor]]:
    """The states of Python's, NumPy's and PyTorch's."""
    return random.getstate(), np.random.get_state(), [g.get_state() for g in _torch_generators(device)]


def _torch_generators(device: torch.device) -> list[torch.Generator]:
    if device.type != "cuda":
        return [torch.default_generator]
    index = torch.cuda.current_device() if device.index is None else device.index
    torch.cuda.init()
    return [torch.default_generator, torch.cuda.default_generators[index]]


def _current_mode() -> Mode:
    return Mode(torch.is_grad_enabled(), torch.get_default_dtype())
