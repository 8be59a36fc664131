"""PGPE (Sehnke et al., 2010): mirrored pairs estimate a gradient, and an optimiser follows it.

With `sigma_rate` at 0 this is the evolution strategy of Salimans et al. (2017).
"""

import math
from functools import partial

import torch
from torch import Tensor

from gaevo.algorithms.base import Initial, State
from gaevo.algorithms.strategy import Strategy, by_rank
from gaevo.core.noise import Noise, weighted_sum
from gaevo.core.offspring import Offspring, join
from gaevo.core.space import Space
from gaevo.operators.optimisers import auto_rate, has_auto_rate, needs_memory
from gaevo.settings.kinds import Count, NonNegative, Part, Positive

MOST_CHANGE = 0.2  # Of a standard deviation, in one generation.
AVERAGED_SHARE = 0.1  # The average centre covers about this last share of the search.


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
        self.memory_rows = 2 if needs_memory(optimiser, space) else 0
        copies = 3 + 4 * self.memory_rows + 4 * bool(sigma_rate) if space.is_large else 24
        super().__init__(space, population, copies * space.size, sigma, shared_noise)
        self.steps_in_sigmas = has_auto_rate(optimiser)
        self.optimiser = (
            partial(optimiser, learning_rate=auto_rate(population, space)) if self.steps_in_sigmas else optimiser
        )
        self.sigma_rate = sigma_rate
        self.half_life, self.review_every = half_life, restart_every
        self.pairs = math.ceil(self.size / 2)
        self.centred_ranks = torch.linspace(-0.5, 0.5, self.size, dtype=torch.float64, device=space.device)

    def init(self, initial: Initial) -> State:
        state = super().init(initial)
        state["memory"] = state["centre"].new_zeros(self.memory_rows, self.space.size)
        return state if self.space.is_large else state | {"average": state["centre"]}

    def sample(self, state: State, noise: Noise) -> tuple[Offspring, State]:
        centre, sigma, normals = state["centre"], state["sigma"], noise.normal(self.pairs)
        ahead = Offspring(lambda rows: torch.addcmul(centre, sigma, rows), normals)
        behind = Offspring(lambda rows: torch.addcmul(centre, sigma, rows, value=-1), normals[: self.size // 2])
        return join(ahead, behind), {"normals": normals}

    def gradient(self, state: State, differences: Tensor) -> Tensor:
        """From how much higher each draw ranked than its mirror image."""
        return state["sigma"] * weighted_sum(differences, state["normals"])

    def in_sigmas(self, state: State, step: Tensor) -> Tensor:
        """The `step`, which may be overwritten, times each gene's sigma."""
        return step * state["sigma"]

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        sigma, age = state["sigma"], state["age"] + 1
        ranks = by_rank(self.centred_ranks, costs).to(self.space.dtype) / self.size
        ahead, behind = ranks[: self.pairs], torch.nn.functional.pad(ranks[self.pairs :], (0, self.size % 2))
        step, memory = self.optimiser(self.gradient(state, ahead - behind), state["centre"], state["memory"], age)
        step = self.in_sigmas(state, step) if self.steps_in_sigmas else step
        if self.memory_rows:
            centre = state["centre"] - (step / (1 + age / self.half_life) if self.half_life else step)
        else:  # The gradient has become the step, and now becomes the centre.
            centre = step.div_(-1 - age / (self.half_life or math.inf)).add_(state["centre"])
        if self.sigma_rate:
            change = self.sigma_rate * weighted_sum(ahead + behind, state["normals"], power=2)
            sigma = sigma * (1 - change.clamp_(-MOST_CHANGE, MOST_CHANGE))
        after = {"centre": centre, "sigma": sigma, "age": age, "memory": memory}
        if "average" in state:
            after["average"] = state["average"].lerp(centre, 1 / (1 + AVERAGED_SHARE * (age - 1)))
        return after

    def review(self, state: State) -> tuple[State, bool]:
        return state, True

    def candidates(self, state: State) -> Tensor:
        """The centre, and its recent average, in which the noise of the steps cancels."""
        return self.space.fold(torch.stack([state["centre"], state["average"]]))

    def favourites(self, state: State) -> Tensor:
        """A large network has no average, and its centre is not copied."""
        return super().favourites(state) if "average" in state else state["centre"][None]
