"""Separable natural evolution strategy (Schaul et al., 2011): a mean and a standard deviation for each gene."""

import math

import torch
from torch import Tensor

from gaevo.algorithms.base import State
from gaevo.algorithms.strategy import WIDEST, Strategy, by_rank, hansen_size
from gaevo.core.noise import Noise, weighted_sum
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.settings.kinds import Positive


class SNES(Strategy):
    default_size = staticmethod(hansen_size)

    def __init__(
        self,
        space: Space,
        population: int,
        *,
        sigma: Positive,
        learning_rate: Positive,
        sigma_rate: Positive | None,
        shared_noise: bool,
    ) -> None:
        n = space.size
        super().__init__(space, population, 16 * n, sigma, shared_noise)
        self.learning_rate, self.sigma_rate = learning_rate, sigma_rate or (3 + math.log(n)) / (5 * math.sqrt(n))
        ranks = torch.arange(1, self.size + 1, dtype=torch.float64, device=space.device)
        weights = ((self.size / 2 + 1) / ranks).log().clamp(min=0)
        self.utilities = weights / weights.sum() - 1 / self.size

    def sample(self, state: State, noise: Noise) -> tuple[Offspring, State]:
        centre, sigma, normals = state["centre"], state["sigma"], noise.normal(self.size)
        return Offspring(lambda rows: torch.addcmul(centre, sigma, rows), normals), {"normals": normals}

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        sigma, normals = state["sigma"], state["normals"]
        utilities = by_rank(self.utilities, costs).to(self.space.dtype)
        centre = torch.addcmul(state["centre"], self.learning_rate * sigma, weighted_sum(utilities, normals))
        # The paper has normals² - 1, but the utilities sum to zero.
        sigma = sigma * (self.sigma_rate / 2 * weighted_sum(utilities, normals, power=2)).exp()
        # The sigma of a gene that the score ignores is a random walk. One that has far to go is still free to grow.
        sigma = sigma.minimum(centre.abs().div_(4).clamp_(min=WIDEST * self.first_sigma))
        return {"centre": centre, "sigma": sigma, "age": state["age"] + 1}
