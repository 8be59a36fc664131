"""Genetic algorithms that train neural networks, as tensor code on PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gaevo.core.directions import maximise, maximize, minimise, minimize
from gaevo.core.errors import GaevoError

if TYPE_CHECKING:
    from gaevo.algorithms.base import Algorithm
    from gaevo.api.ask_tell import AskTell
    from gaevo.api.exporting import export
    from gaevo.api.loading import load
    from gaevo.api.predicting import evaluate, predict
    from gaevo.api.result import Result
    from gaevo.api.running import evolve, resume
    from gaevo.core.answer import Evaluation
    from gaevo.core.draws import Draws
    from gaevo.core.evaluation import Measure
    from gaevo.models.graph_layer import GraphLayer
    from gaevo.problems.base import Problem, Report
    from gaevo.problems.control.environment import Environment
    from gaevo.problems.genes import space_of_genes
    from gaevo.sweeps.page import report
    from gaevo.sweeps.running import sweep

__all__ = [
    "Algorithm",
    "AskTell",
    "Draws",
    "Environment",
    "Evaluation",
    "GaevoError",
    "GraphLayer",
    "Measure",
    "Problem",
    "Report",
    "Result",
    "evaluate",
    "evolve",
    "export",
    "load",
    "maximise",
    "maximize",
    "minimise",
    "minimize",
    "predict",
    "report",
    "resume",
    "space_of_genes",
    "sweep",
]
_HOMES = {
    "Algorithm": "algorithms.base",
    "AskTell": "api.ask_tell",
    "Draws": "core.draws",
    "Environment": "problems.control.environment",
    "Evaluation": "core.answer",
    "GraphLayer": "models.graph_layer",
    "Measure": "core.evaluation",
    "Problem": "problems.base",
    "Report": "problems.base",
    "Result": "api.result",
    "evaluate": "api.predicting",
    "evolve": "api.running",
    "export": "api.exporting",
    "load": "api.loading",
    "predict": "api.predicting",
    "report": "sweeps.page",
    "resume": "api.running",
    "space_of_genes": "problems.genes",
    "sweep": "sweeps.running",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that help is given before torch loads.
    if name in _HOMES:
        return getattr(import_module(f"gaevo.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gaevo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
