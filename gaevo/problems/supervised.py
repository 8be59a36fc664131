"""Problems in which a network maps inputs to targets."""

import math
from abc import abstractmethod

import torch
from torch import Tensor, nn

from gaevo.core.answer import Evaluation
from gaevo.core.devices import block_floats
from gaevo.core.draws import Draws
from gaevo.models.base import Model, ModelFactory
from gaevo.problems.base import Cases, Problem, Report, Workload
from gaevo.problems.metrics import are_finite

MOST_ROWS = 2**13  # In one product. Longer ones fall out of the cache.


class Supervised(Problem):
    """Outputs are `[P, outputs, rows]`. Cases are inputs `[inputs, rows]` and targets `[rows]`."""

    model: Model
    noisy = False

    def __init__(self, model: Model, batch: int, validation: Cases) -> None:
        self.model, self.space = model, model.space
        self.notices = [*self.notices, *model.notices]
        self.metadata = {"input_shape": [len(validation[0])], "sizes": model.sizes, **self.metadata}
        footprint = max(model.footprint(min(batch, MOST_ROWS)), (model.sizes[1] or 1) * batch)
        self.workload = Workload(footprint, batch, validation[0].shape[1], takes_low_rank=model.takes_low_rank)
        self.validation = tuple(tensor.to(self.space.device) for tensor in validation)

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor, /) -> Tensor:
        """The fitness `[P]`. It may overwrite `outputs`."""

    def judge(self, outputs: Tensor, targets: Tensor, /) -> Tensor:
        """The objective `[P]`."""
        return self.loss(outputs, targets)

    def outputs(self, genomes: Tensor, inputs: Tensor) -> Tensor:
        return self.model(genomes, inputs)

    def score(self, genomes: Tensor, cases: Cases) -> Tensor | Evaluation:
        return self.loss(self._in_pieces(genomes, cases[0], MOST_ROWS), *cases[1:])

    def validate(self, genomes: Tensor) -> Tensor:
        outputs = self.validation_outputs(genomes)
        is_whole = are_finite(outputs)  # Asked first, since judging may overwrite them.
        return self.judge(outputs, *self.validation[1:]).where(is_whole, math.nan)

    def validation_outputs(self, genomes: Tensor) -> Tensor:
        rows = max(64, block_floats(self.space.device) // (len(genomes) * self.model.width))
        return self._in_pieces(genomes, self.validation[0], rows)

    def _in_pieces(self, genomes: Tensor, inputs: Tensor, rows: int) -> Tensor:
        if inputs.shape[-1] <= rows:
            return self.outputs(genomes, inputs)
        pieces = inputs.tensor_split(math.ceil(inputs.shape[-1] / rows), -1)
        return torch.cat([self.outputs(genomes, piece) for piece in pieces], 2)

    def champion(self, genome: Tensor) -> nn.Sequential:
        return self.model.module(genome).eval()


class TruthTable(Supervised):
    """A few rows of bits, which are the training, validation and test cases alike."""

    def __init__(self, model: ModelFactory, inputs: list[list[int]], targets: list[int]) -> None:
        self.inputs, self.targets = torch.tensor(inputs).float(), torch.tensor(targets).float()
        super().__init__(model(len(inputs[0]), 1, raw=True), len(inputs), (self.inputs.T.contiguous(), self.targets))

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        return self.validation

    def test(self, champion: nn.Sequential) -> Report:
        outputs = champion(self.inputs)
        accuracy = (outputs[:, 0].round() == self.targets).double().mean().item()
        return Report(self.judge(outputs.T[None], self.targets).item(), 0.0, {"accuracy": accuracy})

    def sample(self, genome: Tensor, turn: int) -> str:
        outputs = self.model(genome[None], self.validation[0]).flatten().tolist()
        wanted = " ".join(f"{target:.0f}" for target in self.targets.tolist())
        return f"{' '.join(f'{output:.2f}' for output in outputs)} for {wanted}"
