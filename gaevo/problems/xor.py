"""Exclusive or."""

from torch import Tensor

from gaevo.core.evaluation import Measure
from gaevo.models.base import ModelFactory
from gaevo.problems.metrics import mse
from gaevo.problems.supervised import TruthTable


class Xor(TruthTable):
    fitness = objective = Measure("mean squared error", maximise=False)

    def __init__(self, model: ModelFactory) -> None:
        super().__init__(model, [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return mse(outputs, targets)
