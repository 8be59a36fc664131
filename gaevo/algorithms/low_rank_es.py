"""An evolution strategy for large networks, after EGGROLL (Sarkar et al., 2025).

An individual is the centre plus a change of low rank to each layer. Summed over a population the changes have full
rank, so the search loses little, and nobody's weights are ever written out.
"""

import math
from functools import partial
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from gaevo.algorithms.base import Initial, State
from gaevo.algorithms.pgpe import PGPE
from gaevo.algorithms.strategy import Strategy
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import LowRank, add_changes, factor_sizes, split_factors, summed_changes
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring, join
from gaevo.core.scales import layer_sigmas, spread
from gaevo.core.space import LARGE, Space
from gaevo.operators import optimisers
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
        self.follows_layers = isinstance(sigma, str) and space.is_network
        sigma = sigma_scale * (PLAIN_SIGMA if isinstance(sigma, str) else sigma)
        schedule = {"half_life": None if isinstance(half_life, str) else half_life, "restart_every": restart_every}
        super().__init__(
            space, population, optimiser=optimiser, sigma=sigma, sigma_rate=0, shared_noise=True, **schedule
        )
        if step_scale != 1 and not self.has_auto_rate:
            raise GaevoError("algorithm.step_scale is for a learning rate of auto. Leave out one of the two.")
        if isinstance(half_life, str) and self.has_auto_rate and space.is_network:
            self.half_life = HALF_LIFE
        self.steps_plainly = self.on_host = _steps_plainly(space, optimiser)
        self.compiles, self.overwrites = not self.steps_plainly, ("centre",) if self.steps_plainly else ()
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

    @staticmethod
    def copies(space: Space, optimiser: Part) -> int:
        return 1 if _steps_plainly(space, optimiser) else PGPE.copies(space, optimiser)

    def init(self, initial: Initial) -> State:
        return Strategy.init(self, initial) if self.steps_plainly else super().init(initial)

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
        normals = normals * self._multipliers(self.shares)[0] if self.rank > 1 else normals
        operands = summed_changes(self.space, self.rank, normals, differences)
        return torch.cat([(left @ right).flatten() for left, right in operands])

    def rate_units(self, state: State) -> Tensor:
        return spread(state["sigma"] * self.step_scale, self.space.sizes)

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        """A plain step is as long as Adam's would be, and is added to the centre layer by layer.

        The gradient is mostly noise, of one size in every gene, so Adam's memory of each gene would tell it little.
        """
        if not self.steps_plainly:
            return super().tell(state, genomes, costs)
        age, (ahead, behind), settings = state["age"] + 1, self.ranks(costs), self.optimiser.keywords
        rates = state["sigma"] * self.step_scale if self.has_auto_rate else torch.ones_like(self.shares)
        rates = rates * settings["learning_rate"] / (1 + age / (self.half_life or math.inf))
        centre = state["centre"] if self.may_overwrite else state["centre"].clone()
        for piece, rate in zip(centre.split(self.space.sizes), rates if settings["weight_decay"] else ()):
            piece.mul_(1 - rate * settings["weight_decay"])
        factors = state["normals"] * self._multipliers(rates * self.shares)[0]
        add_changes(self.space, self.rank, factors, F.normalize(behind - ahead, dim=0), centre)
        return {"centre": centre, "sigma": state["sigma"], "age": age}

    def candidates(self, state: State) -> Tensor:
        return state["centre"][None] if self.steps_plainly else super().candidates(state)

    def favourites(self, state: State) -> Tensor:
        """A large centre is not copied."""
        return self.candidates(state) if self.steps_plainly else super().favourites(state)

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


def _steps_plainly(space: Space, optimiser: Part) -> bool:
    """Adam's memory and the average of the centre would be three more copies of a large network."""
    return space.is_large and optimiser.func is optimisers.auto
