"""An evolution strategy for large networks, after EGGROLL (Sarkar et al., 2025).

An individual is the centre plus a change of low rank to each layer. Summed over a population the changes have full
rank, so the search loses little, and nobody's weights are ever written out.
"""

from functools import partial
from typing import Literal

import torch
from torch import Tensor

from gaevo.algorithms.base import State
from gaevo.algorithms.pgpe import PGPE
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import LowRank, factor_sizes, split_factors, sum_of_changes
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring, join
from gaevo.core.scales import layer_sigmas, spread
from gaevo.core.space import LARGE, Space
from gaevo.operators.optimisers import has_auto_rate
from gaevo.settings.kinds import Count, Part, Positive

PLAIN_SIGMA = 0.05  # What `auto` is where the genes are no network's.
CENTRING, FEW_INPUTS = 0.7, 16
HALF_LIFE = 600  # What `auto` is, where the learning rate is `auto` too.


class LowRankES(PGPE):
    """Its state has one `sigma` for each segment."""

    def __init__(
        self,
        space: Space,
        population: int,
        *,
        optimiser: Part,
        sigma: Positive | Literal["auto"],
        sigma_scale: Positive,
        step_scale: Positive,
        rank: Count,
        half_life: Count | Literal["auto"] | None,
        restart_every: Count | None,
    ) -> None:
        if step_scale != 1 and not has_auto_rate(optimiser):
            raise GaevoError("algorithm.step_scale is for a learning rate of auto. Leave out one of the two.")
        self.follows_layers = isinstance(sigma, str) and space.is_network
        sigma = sigma_scale * (PLAIN_SIGMA if isinstance(sigma, str) else sigma)
        if isinstance(half_life, str):
            half_life = HALF_LIFE if has_auto_rate(optimiser) and space.is_network else None
        schedule = {"half_life": half_life, "restart_every": restart_every}
        super().__init__(
            space, population, optimiser=optimiser, sigma=sigma, sigma_rate=0, shared_noise=True, **schedule
        )
        self.sigma_scale, self.step_scale = sigma_scale, step_scale
        self.rank, sizes = rank, factor_sizes(space, rank)
        self.row_size = sum(sizes)
        advice = "Lower population or algorithm.rank."
        require_memory(2 * self.pairs * self.row_size, space.device, "the population's factors", advice)
        self.sizes = [left + right for left, right in zip(sizes[::2], sizes[1::2])]
        self.is_left = spread(torch.arange(len(sizes), device=space.device) % 2 == 0, sizes)
        shares = [rank**-0.5 if right else 1.0 for right in sizes[1::2]]  # Whatever the rank, a weight varies by sigma.
        self.shares = torch.tensor(shares, dtype=space.dtype).to(space.device)
        self.multipliers = None if self.follows_layers else self._multipliers(self.shares * sigma)

    @staticmethod
    def default_size(genes: int) -> int:
        return 64 if genes > LARGE else 256

    def first_sigmas(self, centre: Tensor) -> Tensor:
        if self.follows_layers:
            return layer_sigmas(self.space, centre) * self.sigma_scale
        return centre.new_full((len(self.sizes),), self.first_sigma)

    def sample(self, state: State, noise: Noise) -> tuple[Offspring, State]:
        individuals = partial(LowRank, self.space, self.rank, state["centre"], products={})
        normals = self._centred(noise.normal(self.pairs)) if self.follows_layers else noise.normal(self.pairs)
        factors = self._factors(state, normals)
        if self.space.bounded:  # Bounds apply gene by gene.
            return Offspring(lambda rows: individuals(rows).written_out(), factors), {"normals": normals}
        return Offspring(individuals, factors), {"normals": normals}

    def gradient(self, state: State, differences: Tensor) -> Tensor:
        normals = state["normals"].contiguous()
        if self.rank > 1:
            normals = normals * self._multipliers(self.shares)[0]
        return sum_of_changes(self.space, self.rank, normals, differences)

    def in_sigmas(self, state: State, step: Tensor) -> Tensor:
        sigmas = state["sigma"] * self.step_scale
        if not self.space.is_large:
            return step * spread(sigmas, self.space.sizes)
        for piece, sigma in zip(step.split_with_sizes(self.space.sizes), sigmas):
            piece.mul_(sigma)
        return step

    def population(self, state: State, draws: Draws) -> Tensor:
        """The factors: for each segment the left one, and for a matrix then the right one.

        Where they would be as many as the genes, and could be taken for them, it is the genomes.
        """
        if self.row_size == self.space.size:
            return super().population(state, draws)
        return self._factors(state, self.ask(state, draws).notes["normals"])[:]

    def _centred(self, normals: Tensor) -> Tensor:
        """With most of each right factor's mean taken out.

        A layer's inputs have much in common where they are pixels or come from a ReLU. A change along that one
        direction moves the score so far that it drowns the others. A first layer's inputs may be of any kind.
        """
        pieces, matrices = [], 0
        for segment, (left, right) in zip(self.space.segments, split_factors(self.space, self.rank, normals)):
            pieces.append(left.flatten(1))
            if right is not None:
                is_centred = right.shape[2] >= FEW_INPUTS and (matrices or len(segment.shape) > 2)
                pieces.append((right - CENTRING * right.mean(2, keepdim=True) if is_centred else right).flatten(1))
                matrices += 1
        return torch.cat(pieces, 1)

    def _multipliers(self, sigmas: Tensor) -> tuple[Tensor, Tensor]:
        """Left factors carry the size of the change and its sign; a mirror image keeps the right ones."""
        each = spread(sigmas, self.sizes)
        return each.where(self.is_left, 1.0), (-each).where(self.is_left, 1.0)

    def _factors(self, state: State, normals: Tensor) -> Offspring:
        ahead, behind = self.multipliers or self._multipliers(self.shares * state["sigma"])
        mirrored = normals[: self.size // 2]
        return join(Offspring(lambda rows: rows * ahead, normals), Offspring(lambda rows: rows * behind, mirrored))
