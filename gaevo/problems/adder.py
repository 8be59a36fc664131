"""Adding two whole numbers from 0 to 99."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from gaevo.core.draws import Draws
from gaevo.core.evaluation import Measure, exact_mean
from gaevo.models.base import ModelFactory
from gaevo.models.layers import Rescale
from gaevo.models.source import Source
from gaevo.problems.base import Cases, Report
from gaevo.problems.metrics import mse
from gaevo.problems.supervised import Supervised
from gaevo.settings.kinds import Count, Positive, Share

LARGEST = 99


class Adder(Supervised):
    """Trains on a few fresh pairs each generation. All 10,000 pairs are the validation and the test."""

    objective = Measure("accuracy", maximise=True)
    noisy = True

    def __init__(
        self,
        model: ModelFactory,
        source: Source | None = None,
        *,
        batch: Count,
        fitness: Literal["squared_error", "closeness"],
        scale: Positive,
        edges: Share,
        own_cases: bool,
    ) -> None:
        closing = source.layer(-1, Rescale) if source else None
        if closing and not math.isclose(earlier := closing.scale.max().item(), scale, rel_tol=1e-6):
            scale, self.notices = earlier, [f"problem.scale is {earlier:g}, as in the run that this one starts from."]
        self.batch, self.scale, self.edges = batch, scale, edges
        self.fitness = Measure(fitness.replace("_", " "), maximise=fitness == "closeness")
        self.pairs = torch.cartesian_prod(*[torch.arange(LARGEST + 1.0)] * 2)
        super().__init__(model(2, 1), batch, self._cases(self.pairs.T.contiguous()))
        self.workload = self.workload._replace(own_cases=own_cases)

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        shares = draws.uniform(count, 2, self.batch) if self.workload.own_cases else draws.uniform(2, self.batch)
        # Draws that fall in the margin at either end land on 0 or on 99.
        numbers = shares.sub_(self.edges / 2).mul_((LARGEST + 1) / max(1 - self.edges, 1e-9))
        return self._cases(numbers.floor_().clamp_(0, LARGEST))

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        answers = outputs.mul_(self.scale)
        if self.fitness.maximise:
            return answers[:, 0].sub_(targets).abs_().clamp_(min=1).reciprocal_().mean(1)
        return mse(answers, targets)

    def judge(self, outputs: Tensor, targets: Tensor) -> Tensor:
        answers = outputs[:, 0].mul_(self.scale)
        return exact_mean(answers.round_() == targets)

    def champion(self, genome: Tensor) -> nn.Sequential:
        return nn.Sequential(Rescale(1 / self.scale), *super().champion(genome), Rescale(self.scale)).eval()

    def test(self, champion: nn.Sequential) -> Report:
        answers, sums = (torch.cat([champion(pairs)[:, 0] for pairs in self.pairs.split(1000)]), self.pairs.sum(1))
        right, errors = int((answers.round() == sums).sum()), (answers - sums).abs()
        metrics = {"sums_right": right, "mean_error": errors.mean().item(), "worst_error": errors.max().item()}
        return Report(right / len(sums), 0.0, metrics)

    def sample(self, genome: Tensor, turn: int) -> str:
        row = (3741 + 7919 * turn) % len(self.pairs)  # A prime stride visits every pair.
        answer = self.model(genome[None], self.validation[0][:, row, None]).item() * self.scale
        return "{:.0f} + {:.0f} = {:.2f}".format(*self.pairs[row].tolist(), answer)

    def _cases(self, numbers: Tensor) -> Cases:
        return numbers * (1 / self.scale), numbers.sum(-2)
