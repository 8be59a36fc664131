"""Augmented random search (Mania et al., 2018): mirrored pairs, of which the best give the step.

This is their V1-t. A problem that normalises its observations, as `gym` does, makes it V2-t.
"""

import math

import torch
from torch import Tensor

from gaevo.algorithms.base import Initial, State
from gaevo.algorithms.strategy import Strategy, descended, mirrored, sizes_or_ranks
from gaevo.core.errors import GaevoError
from gaevo.core.noise import Noise, weighted_sum
from gaevo.core.offspring import Offspring, join
from gaevo.core.space import Space
from gaevo.operators import optimisers
from gaevo.settings.kinds import Count, Fraction, Part, Positive


class ARS(Strategy):
    """A generation's rows are its directions, and then their mirror images. An odd one ends in the centre."""

    def __init__(
        self,
        space: Space,
        population: int,
        *,
        optimiser: Part,
        sigma: Positive,
        top: Fraction,
        half_life: Count | None,
    ) -> None:
        super().__init__(space, population, 8 * space.size, sigma, shared_noise=False)
        if optimiser.func is optimisers.auto and optimiser.keywords["learning_rate"] == "auto":
            raise GaevoError("ars has no learning rate of auto. Set algorithm.optimiser.learning_rate.")
        self.optimiser, self.half_life = optimiser, half_life
        self.pairs = self.size // 2
        self.kept = math.ceil(top * self.pairs)

    @staticmethod
    def default_size(genes: int) -> int:
        return 32

    def init(self, initial: Initial) -> State:
        state = super().init(initial)
        return state | {"memory": state["centre"].new_zeros(2, self.space.size), "average": state["centre"]}

    def sample(self, state: State, noise: Noise) -> tuple[Offspring, State]:
        normals, middle = noise.normal(self.pairs), Offspring(torch.clone, state["centre"][None][: self.size % 2])
        return join(mirrored(state, normals, self.pairs), middle), {"normals": normals}

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        pairs = sizes_or_ranks(costs)[: 2 * self.pairs].view(2, self.pairs)
        best = pairs.amin(0).argsort(stable=True)[: self.kept]
        ahead, behind = chosen = pairs[:, best]
        spread = (chosen - chosen.mean()).square().mean().sqrt()
        weights = ((ahead - behind) / (self.kept * spread).clamp(min=1e-300)).to(self.space.dtype)
        gradient, age = weighted_sum(weights, state["normals"][best]), state["age"] + 1
        step, memory = self.optimiser(gradient, state["centre"], state["memory"], age)
        return descended(state, step, age, self.half_life) | {"sigma": state["sigma"], "memory": memory}
