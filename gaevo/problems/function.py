"""The standard test functions. Each has its minimum, 0, at the origin; Rosenbrock's is at (1, ..., 1)."""

import math
from typing import Literal

import torch
from torch import Generator, Tensor

from gaevo.core.draws import Draws
from gaevo.core.evaluation import Measure
from gaevo.core.space import Segment, Space
from gaevo.problems.base import Cases, Problem, Report, Workload, mean_and_error
from gaevo.settings.kinds import Count, NonNegative

REPEATS = 256  # Noisy measurements behind a validation score, and as many others behind the test score.


def sphere(x: Tensor) -> Tensor:
    return x.square().sum(1)


def ellipsoid(x: Tensor) -> Tensor:
    return x.square() @ torch.logspace(0, 6, x.shape[1], dtype=x.dtype, device=x.device)


def rosenbrock(x: Tensor) -> Tensor:
    return (100 * (x[:, 1:] - x[:, :-1].square()).square() + (1 - x[:, :-1]).square()).sum(1)


def rastrigin(x: Tensor) -> Tensor:
    # 10 - 10 cos 2πx, in a form that does not cancel near the minimum.
    return (x.square() + 20 * (math.pi * x).sin().square()).sum(1)


def ackley(x: Tensor) -> Tensor:
    bowl, ripples = -0.2 * x.square().mean(1).sqrt(), -2 * (math.pi * x).sin().square().mean(1)
    return -20 * bowl.expm1() - math.e * ripples.expm1()


FUNCTIONS = {function.__name__: function for function in (sphere, ellipsoid, rosenbrock, rastrigin, ackley)}


class Function(Problem):
    """With `noise`, each measurement has a normal error of its own."""

    fitness = objective = Measure("value", maximise=False)

    def __init__(
        self,
        device: torch.device,
        generator: Generator,
        *,
        function: Literal["sphere", "ellipsoid", "rosenbrock", "rastrigin", "ackley"],
        dimensions: Count,
        noise: NonNegative,
    ) -> None:
        self.function, self.noise = FUNCTIONS[function], noise
        self.noisy, self.workload = noise > 0, Workload(cases=1, validation_cases=1, own_cases=noise > 0)
        self.space = Space([Segment("x", (dimensions,))], device)
        validation_errors, self.test_errors = noise * torch.randn(2, REPEATS, generator=generator)
        self.validation_error = validation_errors.to(device).mean()

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        return (draws.normal(count),) if self.noisy else ()

    def score(self, genomes: Tensor, cases: Cases) -> Tensor:
        return self.function(genomes) + self.noise * cases[0] if cases else self.function(genomes)

    def validate(self, genomes: Tensor) -> Tensor:
        return self.function(genomes.double()) + self.validation_error

    def test(self, champion: Tensor) -> Report:
        value = self.function(champion.double()[None])
        if not self.noisy:
            return Report(value.item(), 0.0, {})
        return Report(*mean_and_error(value + self.test_errors), {"without_noise": value.item()})
