"""Problems in which a network maps inputs to targets."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from gaevo.devices import block_floats
from gaevo.models.base import Model, ModelFactory
from gaevo.problems.base import Cases, Problem, Report


class Supervised(Problem):
    """Outputs are `[P, outputs, rows]`. Cases are inputs `[inputs, rows]` and targets `[rows]`."""

    remembered: ClassVar[tuple[str, ...]] = ("model",)

    def __init__(self, model: Model, batch: int, validation: Cases) -> None:
        self.model, self.space = model, model.space
        self.takes_low_rank = model.takes_low_rank
        self.notices = [*self.notices, *model.notices]
        self.about = {"input_shape": [len(validation[0])], "sizes": model.sizes, **self.about}
        self.footprint = model.width * batch
        self.validation = tuple(tensor.to(self.space.device) for tensor in validation)

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor, /) -> Tensor:
        """The fitness `[P]`. It may overwrite `outputs`."""

    def judge(self, outputs: Tensor, targets: Tensor, /) -> Tensor:
        """The objective `[P]`."""
        return self.loss(outputs, targets)

    def outputs(self, genomes: Tensor, inputs: Tensor) -> Tensor:
        return self.model(genomes, inputs)

    def score(self, genomes: Tensor, cases: Cases) -> Tensor:
        return self.loss(self.outputs(genomes, cases[0]), *cases[1:])

    def validate(self, genomes: Tensor) -> Tensor:
        inputs, *targets = self.validation
        rows = max(64, block_floats(self.space.device) // (len(genomes) * self.model.width))
        return self.judge(torch.cat([self.outputs(genomes, x) for x in inputs.split(rows, 1)], 2), *targets)

    def champion(self, genome: Tensor) -> nn.Sequential:
        return self.model.module(genome).eval()


class TruthTable(Supervised):
    """A few rows of bits, which are the training, validation and test cases alike."""

    def __init__(self, model: ModelFactory, inputs: list[list[int]], targets: list[int]) -> None:
        self.inputs, self.targets = torch.tensor(inputs).float(), torch.tensor(targets).float()
        super().__init__(model(len(inputs[0]), 1), len(inputs), (self.inputs.T.contiguous(), self.targets))

    def draw_cases(self, count: int, generator: torch.Generator) -> Cases:
        return self.validation

    def test(self, champion: nn.Sequential) -> Report:
        outputs = champion(self.inputs)
        accuracy = (outputs[:, 0].round() == self.targets).double().mean().item()
        return Report(self.judge(outputs.T[None], self.targets).item(), 0.0, {"accuracy": accuracy})

    def sample(self, genome: Tensor, turn: int) -> str:
        outputs = self.model(genome[None], self.validation[0]).flatten().tolist()
        wanted = " ".join(f"{target:.0f}" for target in self.targets.tolist())
        return f"{' '.join(f'{output:.2f}' for output in outputs)} for {wanted}"
