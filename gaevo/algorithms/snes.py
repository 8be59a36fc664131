"""Separable natural evolution strategy (Schaul et al., 2011): a mean and a standard deviation for each gene."""

import math

import torch
from torch import Generator, Tensor

from gaevo.algorithms.strategy import WIDEST, Strategy, by_rank, hansen_size
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.operators.noise import weighted_sum
from gaevo.settings.kinds import Positive


class SNES(Strategy):
    default_size = staticmethod(hansen_size)

    def __init__(
        self,
        space: Space,
        population: int,
        generator: Generator,
        *,
        sigma: Positive,
        learning_rate: Positive,
        sigma_rate: Positive | None,
        shared_noise: bool,
    ) -> None:
        n = space.size
        super().__init__(space, population, 16 * n, generator, shared_noise)
        self.first_sigma, self.learning_rate = sigma, learning_rate
        self.sigma_rate = sigma_rate or (3 + math.log(n)) / (5 * math.sqrt(n))
        ranks = torch.arange(1, self.size + 1, dtype=torch.float64, device=space.device)
        weights = ((self.size / 2 + 1) / ranks).log().clamp(min=0)
        self.utilities = weights / weights.sum() - 1 / self.size
        self.start()

    def starting_state(self) -> dict[str, Tensor]:
        state = super().starting_state()
        return state | {"sigma": torch.full_like(state["centre"], self.first_sigma)}

    def sample(self) -> Offspring:
        centre, sigma, self._draws = self.centre, self.sigma, self.noise.normal(self.size)
        return Offspring(lambda draws: torch.addcmul(centre, sigma, draws), self._draws)

    def update(self, costs: Tensor) -> None:
        utilities = by_rank(self.utilities, costs).float()
        self.centre = torch.addcmul(
            self.centre, self.sigma, weighted_sum(utilities, self._draws), value=self.learning_rate
        )
        # The paper has draws² - 1, but the utilities sum to zero.
        sigma = self.sigma * (self.sigma_rate / 2 * weighted_sum(utilities, self._draws, power=2)).exp()
        # The sigma of a gene that the score ignores is a random walk. One that has far to go is still free to grow.
        self.sigma = sigma.minimum(self.centre.abs().div_(4).clamp_(min=WIDEST * self.first_sigma))
