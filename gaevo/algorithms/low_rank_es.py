"""An evolution strategy for large networks, after EGGROLL (Sarkar et al., 2025).

An individual is the centre plus a rank-one change to each layer. Summed over a population the changes have full
rank, so the search loses little, and nobody's weights are ever written out.
"""

from dataclasses import replace
from functools import partial

import torch
from torch import Generator, Tensor

from gaevo.algorithms.pgpe import PGPE
from gaevo.core.devices import require_memory
from gaevo.core.low_rank import LowRank, as_genomes, factor_sizes, split_factors
from gaevo.core.offspring import Offspring, join
from gaevo.core.space import Space
from gaevo.settings.kinds import Count, Part, Positive


class LowRankES(PGPE):
    def __init__(
        self,
        space: Space,
        population: int,
        generator: Generator,
        *,
        optimiser: Part,
        sigma: Positive,
        half_life: Count | None,
        restart_every: Count | None,
    ) -> None:
        schedule = {"half_life": half_life, "restart_every": restart_every}
        super().__init__(
            space, population, generator, optimiser=optimiser, sigma=sigma, sigma_rate=0, shared_noise=True, **schedule
        )
        sizes = [factor_sizes(segment) for segment in space.segments]
        self.row_size = sum(map(sum, sizes))
        require_memory(self.pairs * self.row_size, space.device, "the population's factors", "Lower population.")
        self.noise = replace(self.noise, genes=self.row_size)
        # Left factors carry the size of the change and its sign; a mirror image keeps the right ones.
        is_left = torch.cat([torch.arange(left + right, device=space.device) < left for left, right in sizes])
        self.ahead, self.behind = torch.where(is_left, sigma, 1.0), torch.where(is_left, -sigma, 1.0)

    def sample(self) -> Offspring:
        individuals = partial(LowRank, self.space, self.centre, products={})
        if self.space.bounded:  # Bounds apply gene by gene.
            return Offspring(lambda factors: individuals(factors).written_out(), self._factors())
        return Offspring(individuals, self._factors())

    def gradient(self, differences: Tensor) -> Tensor:
        pieces = [
            differences @ left if right is None else ((left.T * differences) @ right).flatten()
            for left, right in split_factors(self.space, self._draws.contiguous())
        ]
        return torch.cat(pieces)

    def population(self) -> Tensor:
        """The factors: for each segment the left one, and for a matrix then the right one.

        Where they would be as many as the genes, and could be taken for them, it is the genomes.
        """
        return as_genomes(self.ask()[:]) if self.row_size == self.space.size else self._factors()[:]

    def _factors(self) -> Offspring:
        ahead, behind, self._draws = self.ahead, self.behind, self.noise.normal(self.pairs)
        return join(
            Offspring(lambda d: d * ahead, self._draws), Offspring(lambda d: d * behind, self._draws[: self.size // 2])
        )
