"""What all problems of control share: a policy, between layers that scale its observations and bound its actions."""

from abc import abstractmethod
from collections import abc
from copy import deepcopy

import torch
from PIL.Image import Image
from torch import Generator, Tensor, nn

from gaevo.core import devices
from gaevo.core.evaluation import Measure
from gaevo.models.base import Model
from gaevo.models.layers import Clamp, Rescale
from gaevo.problems.base import Problem, Report, mean_and_error

Frames = abc.Generator[Image, None, None]

MOST_FRAMES = 250
UNBOUNDED = 1e18  # Simulators often give the largest float32 or int64 for infinity.


class Control(Problem):
    model: Model
    fitness = objective = Measure("return", maximise=True)
    noisy = True

    def __init__(self, model: Model, observations: int, device: torch.device, generator: Generator) -> None:
        self.model, self.device, self.space, self.notices = model, device, model.space, model.notices
        self.metadata = {"input_shape": [observations], "sizes": model.sizes}
        self.generator = devices.make_generator(device)
        self.validation_seed, self.test_seed = torch.randint(2**62, (2,), generator=generator).tolist()
        self.opening: list[nn.Module] = []
        self.closing: list[nn.Module] = []

    @abstractmethod
    def frames(self, champion: nn.Module, seed: int) -> Frames:
        """About `MOST_FRAMES` pictures of one episode at most; none, if the environment cannot draw itself."""

    def champion(self, genome: Tensor) -> nn.Sequential:
        return self.wrapped(genome, deepcopy(self.opening), deepcopy(self.closing))

    def wrapped(self, genome: Tensor, opening: list[nn.Module], closing: list[nn.Module]) -> nn.Sequential:
        network = self.model.module(genome)
        return type(network)(*opening, *network, *closing).eval()


def bounding(low: abc.Sequence[float], high: abc.Sequence[float]) -> list[nn.Module]:
    """Layers that squash actions between their bounds; or if some bound is open, cut them off at the others."""
    lowest, highest = bounds = torch.tensor([low, high], dtype=torch.float32)
    if (bounds.abs() < UNBOUNDED).all():
        return [nn.Tanh(), Rescale((highest - lowest) / 2, (highest + lowest) / 2)]
    return [Clamp(lowest, highest)] if (bounds.abs() < UNBOUNDED).any() else []


def report(returns: Tensor) -> Report:
    """From the returns of the test episodes."""
    returns = returns.cpu()
    return Report(*mean_and_error(returns), {"worst": returns.min().item(), "best": returns.max().item()}, returns)
