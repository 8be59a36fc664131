"""PGPE (Sehnke et al., 2010): mirrored pairs estimate a gradient, and an optimiser follows it.

With `sigma_rate` at 0 this is the evolution strategy of Salimans et al. (2017).
"""

import math

import torch
from torch import Generator, Tensor

from gaevo.algorithms.strategy import Strategy, by_rank
from gaevo.core.offspring import Offspring, join
from gaevo.core.space import Space
from gaevo.operators.noise import weighted_sum
from gaevo.settings.kinds import Count, NonNegative, Part, Positive

MOST_CHANGE = 0.2  # Of a standard deviation, in one generation.
AVERAGED_SHARE = 0.1  # The average centre covers about this last share of the search.


class PGPE(Strategy):
    """A generation's rows are its draws, then their mirror images. In an odd one the last draw has none."""

    remembered = (*Strategy.remembered, "memory", "average")
    memory: Tensor
    average: Tensor

    def __init__(
        self,
        space: Space,
        population: int,
        generator: Generator,
        *,
        optimiser: Part,
        sigma: Positive,
        sigma_rate: NonNegative,
        half_life: Count | None,
        restart_every: Count | None,
        shared_noise: bool,
    ) -> None:
        super().__init__(space, population, 24 * space.size, generator, shared_noise)
        self.optimiser, self.first_sigma, self.sigma_rate = optimiser, sigma, sigma_rate
        self.half_life, self.restart_every = half_life, restart_every
        self.pairs = math.ceil(self.size / 2)
        self.centred_ranks = torch.linspace(-0.5, 0.5, self.size, dtype=torch.float64, device=space.device)
        self.start()

    def starting_state(self) -> dict[str, Tensor]:
        state = super().starting_state()
        centre = state["centre"]
        sigma = torch.full_like(centre, self.first_sigma)
        return state | {"sigma": sigma, "memory": centre.new_zeros(2, len(centre)), "average": centre}

    def sample(self) -> Offspring:
        centre, sigma, self._draws = self.centre, self.sigma, self.noise.normal(self.pairs)
        ahead = Offspring(lambda draws: torch.addcmul(centre, sigma, draws), self._draws)
        behind = Offspring(lambda draws: torch.addcmul(centre, sigma, draws, value=-1), self._draws[: self.size // 2])
        return join(ahead, behind)

    def gradient(self, differences: Tensor) -> Tensor:
        """From how much dearer each draw was than its mirror image."""
        return self.sigma * weighted_sum(differences, self._draws)

    def update(self, costs: Tensor) -> None:
        ranks = by_rank(self.centred_ranks, costs).float() / self.size
        ahead, behind = ranks[: self.pairs], torch.nn.functional.pad(ranks[self.pairs :], (0, self.size % 2))
        step, self.memory = self.optimiser(self.gradient(ahead - behind), self.centre, self.memory, self.age)
        self.centre = self.centre - (step / (1 + self.age / self.half_life) if self.half_life else step)
        self.average = self.average.lerp(self.centre, 1 / (1 + AVERAGED_SHARE * (self.age - 1)))
        if self.sigma_rate:
            change = self.sigma_rate * weighted_sum(ahead + behind, self._draws, power=2)
            self.sigma = self.sigma * (1 - change.clamp_(-MOST_CHANGE, MOST_CHANGE))
        if self.restart_every and self.generation and self.generation % self.restart_every == 0:
            self.start()

    def candidates(self) -> Tensor:
        """The centre, and its recent average, in which the noise of the steps cancels."""
        return self.space.fold(torch.stack([self.centre, self.average]))
