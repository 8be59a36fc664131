"""One neuron that must copy its first input. The third input is always 1, and acts as the bias."""

from torch import Tensor

from gaevo.core.evaluation import Measure
from gaevo.models.base import ModelFactory
from gaevo.problems.supervised import TruthTable

ROWS = [[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1], [1, 0, 1], [0, 0, 1], [0, 1, 1]]


class Perceptron(TruthTable):
    fitness = objective = Measure("total absolute error", maximise=False)

    def __init__(self, model: ModelFactory) -> None:
        super().__init__(model, ROWS, [row[0] for row in ROWS])

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return outputs[:, 0].sub_(targets).abs_().sum(1)

    def sample(self, genome: Tensor, turn: int) -> str:
        shown = super().sample(genome, turn)
        if len(genome) > len(ROWS[0]):
            return shown
        return f"{shown}, by weights {' '.join(f'{weight:.4g}' for weight in genome.tolist())}"
