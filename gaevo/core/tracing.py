"""Whether code is running on ordinary tensors, or is being compiled or batched over runs."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Literal

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

_TRANSFORMS: ContextVar[tuple[str, ...]] = ContextVar("transforms", default=())


@contextmanager
def transforming(how: Literal["compiling", "batching"]) -> Iterator[None]:
    token = _TRANSFORMS.set((*_TRANSFORMS.get(), how))
    try:
        yield
    finally:
        _TRANSFORMS.reset(token)


def is_compiling() -> bool:
    return torch.compiler.is_compiling() or "compiling" in _TRANSFORMS.get()


def is_transformed() -> bool:
    return torch.compiler.is_compiling() or bool(_TRANSFORMS.get())


def materialised(tensor: Tensor) -> Tensor:
    """Keeps the compiler from working the tensor out anew for each gene that it is used with."""
    return (copy := tensor.clone()).as_strided(copy.shape, copy.stride()) if is_compiling() else tensor


@contextmanager
def untraced() -> Iterator[None]:
    """For making a tensor that is kept. One that a trace had made would be a placeholder, with no values."""
    with _disable_current_modes() if "compiling" in _TRANSFORMS.get() else nullcontext():
        yield


def is_readable(tensor: Tensor) -> bool:
    """Whether the host can look at its values at no cost. That may only be used to skip work that changes nothing."""
    return tensor.is_cpu and not is_transformed()
