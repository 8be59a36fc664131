"""Genetic algorithms that train neural networks, as tensor code on PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gaevo.errors import GaevoError

if TYPE_CHECKING:
    from gaevo.api import Result, evolve, load, resume

__all__ = ["GaevoError", "Result", "evolve", "load", "resume"]


def __getattr__(name: str) -> Any:
    # Lazy, so that help and a mistyped setting are answered before torch loads.
    if name in __all__:
        return getattr(import_module("gaevo.api"), name)
    raise AttributeError(f"module 'gaevo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
