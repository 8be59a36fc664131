"""Genetic algorithms that train neural networks, as tensor code on PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gaevo.directions import maximise, minimise
from gaevo.errors import GaevoError

if TYPE_CHECKING:
    from gaevo.api import Result, evolve, resume
    from gaevo.ask_tell import AskTell
    from gaevo.champions.exporting import export
    from gaevo.champions.loading import load
    from gaevo.champions.predicting import evaluate, predict
    from gaevo.problems.control.environment import Environment
    from gaevo.sweeps.page import report
    from gaevo.sweeps.running import sweep

__all__ = [
    "AskTell",
    "Environment",
    "GaevoError",
    "Result",
    "evaluate",
    "evolve",
    "export",
    "load",
    "maximise",
    "minimise",
    "predict",
    "report",
    "resume",
    "sweep",
]
_HOMES = {
    "AskTell": "ask_tell",
    "Environment": "problems.control.environment",
    "Result": "api",
    "evaluate": "champions.predicting",
    "evolve": "api",
    "export": "champions.exporting",
    "load": "champions.loading",
    "predict": "champions.predicting",
    "report": "sweeps.page",
    "resume": "api",
    "sweep": "sweeps.running",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that help and a mistyped setting are answered before torch loads.
    if name in _HOMES:
        return getattr(import_module(f"gaevo.{_HOMES[name]}"), name)
    hint = f". It is spelt {name[:-2]}se" if name in ("maximize", "minimize") else ""
    raise AttributeError(f"module 'gaevo' has no attribute {name!r}{hint}")


def __dir__() -> list[str]:
    return __all__
