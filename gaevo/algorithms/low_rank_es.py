"""An evolution strategy for large networks, after EGGROLL (Sarkar et al., 2025).

An individual is the centre plus a rank-one change to each layer. Summed over a population the changes have full
rank, so the search loses little, and nobody's weights are ever written out.
"""

from functools import partial

import torch
from torch import Tensor

from gaevo.algorithms.base import State
from gaevo.algorithms.pgpe import PGPE
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.low_rank import LowRank, factor_sizes, split_factors
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring, join
from gaevo.core.space import Space
from gaevo.settings.kinds import Count, Part, Positive


class LowRankES(PGPE):
    def __init__(
        self,
        space: Space,
        population: int,
        *,
        optimiser: Part,
        sigma: Positive,
        half_life: Count | None,
        restart_every: Count | None,
    ) -> None:
        schedule = {"half_life": half_life, "restart_every": restart_every}
        super().__init__(
            space, population, optimiser=optimiser, sigma=sigma, sigma_rate=0, shared_noise=True, **schedule
        )
        sizes = [factor_sizes(segment) for segment in space.segments]
        self.row_size = sum(map(sum, sizes))
        require_memory(self.pairs * self.row_size, space.device, "the population's factors", "Lower population.")
        # Left factors carry the size of the change and its sign; a mirror image keeps the right ones.
        is_left = torch.cat([torch.arange(left + right, device=space.device) < left for left, right in sizes])
        self.ahead, self.behind = torch.where(is_left, sigma, 1.0), torch.where(is_left, -sigma, 1.0)

    def sample(self, state: State, noise: Noise) -> tuple[Offspring, State]:
        individuals, normals = partial(LowRank, self.space, state["centre"], products={}), noise.normal(self.pairs)
        if self.space.bounded:  # Bounds apply gene by gene.
            return Offspring(lambda rows: individuals(rows).written_out(), self._factors(normals)), {"normals": normals}
        return Offspring(individuals, self._factors(normals)), {"normals": normals}

    def gradient(self, state: State, differences: Tensor) -> Tensor:
        pieces = [
            differences @ left if right is None else ((left.T * differences) @ right).flatten()
            for left, right in split_factors(self.space, state["normals"].contiguous())
        ]
        return torch.cat(pieces)

    def population(self, state: State, draws: Draws) -> Tensor:
        """The factors: for each segment the left one, and for a matrix then the right one.

        Where they would be as many as the genes, and could be taken for them, it is the genomes.
        """
        if self.row_size == self.space.size:
            return super().population(state, draws)
        return self._factors(self.ask(state, draws).notes["normals"])[:]

    def _factors(self, normals: Tensor) -> Offspring:
        ahead, behind, mirrored = self.ahead, self.behind, normals[: self.size // 2]
        return join(Offspring(lambda rows: rows * ahead, normals), Offspring(lambda rows: rows * behind, mirrored))
