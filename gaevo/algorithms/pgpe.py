"""PGPE (Sehnke et al., 2010): mirrored pairs estimate a gradient, and an optimiser follows it.

With `sigma_rate` at 0 this is the evolution strategy of Salimans et al. (2017).
"""

import math
from functools import partial

import torch
from torch import Tensor

from gaevo.algorithms.base import Initial, State
from gaevo.algorithms.strategy import Strategy, by_rank, descended, mirrored
from gaevo.core.noise import Noise, weighted_sum
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.operators import optimisers
from gaevo.settings.kinds import Count, NonNegative, Part, Positive

MOST_CHANGE = 0.2  # Of a standard deviation, in one generation.


class PGPE(Strategy):
    """A generation's rows are its draws, then their mirror images. In an odd one the last draw has none."""

    def __init__(
        self,
        space: Space,
        population: int,
        *,
        optimiser: Part,
        sigma: Positive,
        sigma_rate: NonNegative,
        half_life: Count | None,
        restart_every: Count | None,
        shared_noise: bool,
    ) -> None:
        super().__init__(space, population, self.copies(space, optimiser) * space.size, sigma, shared_noise)
        self.has_auto_rate = optimiser.func is optimisers.auto and optimiser.keywords["learning_rate"] == "auto"
        self.optimiser = (
            partial(optimiser, learning_rate=auto_rate(space, population)) if self.has_auto_rate else optimiser
        )
        self.sigma_rate = sigma_rate
        self.half_life, self.review_every = half_life, restart_every
        self.pairs = math.ceil(self.size / 2)
        self.centred_ranks = torch.linspace(-0.5, 0.5, self.size, dtype=torch.float64, device=space.device)

    @staticmethod
    def copies(space: Space, optimiser: Part) -> int:
        """How many genomes' worth of memory it needs."""
        return 24

    def init(self, initial: Initial) -> State:
        state = super().init(initial)
        return state | {"memory": state["centre"].new_zeros(2, self.space.size), "average": state["centre"]}

    def sample(self, state: State, noise: Noise) -> tuple[Offspring, State]:
        normals = noise.normal(self.pairs)
        return mirrored(state, normals, self.size // 2), {"normals": normals}

    def gradient(self, state: State, differences: Tensor) -> Tensor:
        """From how much higher each draw ranked than its mirror image."""
        return state["sigma"] * weighted_sum(differences, state["normals"])

    def rate_units(self, state: State) -> Tensor:
        """`[genes]`: what a learning rate of `auto` is a share of."""
        return state["sigma"]

    def ranks(self, costs: Tensor) -> tuple[Tensor, Tensor]:
        """The centred ranks of the draws, and of their mirror images."""
        ranks = by_rank(self.centred_ranks, costs).to(self.space.dtype) / self.size
        return ranks[: self.pairs], torch.nn.functional.pad(ranks[self.pairs :], (0, self.size % 2))

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        sigma, age, (ahead, behind) = state["sigma"], state["age"] + 1, self.ranks(costs)
        step, memory = self.optimiser(self.gradient(state, ahead - behind), state["centre"], state["memory"], age)
        step = step * self.rate_units(state) if self.has_auto_rate else step
        if self.sigma_rate:
            change = self.sigma_rate * weighted_sum(ahead + behind, state["normals"], power=2)
            sigma = sigma * (1 - change.clamp_(-MOST_CHANGE, MOST_CHANGE))
        return descended(state, step, age, self.half_life) | {"sigma": sigma, "memory": memory}

    def review(self, state: State) -> tuple[State, bool]:
        return state, True


def auto_rate(space: Space, population: int) -> float:
    """As a share of each gene's sigma. A larger population's gradient has less noise, and can be followed further."""
    return min(0.5, math.sqrt(population) / 50) if space.is_network else 0.4
