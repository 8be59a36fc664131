"""CoSyNE (Gomez et al., 2008): each gene's column is a subpopulation, and shuffling it tries new partners.

Who survives follows EvoTorch: the best among the children and the shuffled population.
"""

import math

import torch
from torch import Tensor

from gaevo.algorithms.base import Proposal, State
from gaevo.algorithms.population import PopulationAlgorithm
from gaevo.core.draws import Draws
from gaevo.core.noise import Noise
from gaevo.core.offspring import as_offspring, pick
from gaevo.core.space import Space
from gaevo.operators.crossover import one_point, shuffle_columns
from gaevo.operators.mutation import gaussian
from gaevo.settings.kinds import Count, NonNegative, Share


class CoSyNE(PopulationAlgorithm):
    """The population is kept in order, from best to worst."""

    @staticmethod
    def default_size(genes: int) -> int:
        return 128

    def __init__(
        self, space: Space, population: int, *, tournament_size: Count, sigma: NonNegative, mutation_rate: Share
    ) -> None:
        super().__init__(space, population, copies=6)
        self.tournament_size, self.sigma, self.mutation_rate = tournament_size, sigma, mutation_rate
        # The worse an individual, the likelier its genes are to move. The best is left whole.
        self.probabilities = 1 - torch.linspace(1, 0, self.size, device=space.device) ** (1 / space.size)

    def breed(self, state: State, draws: Draws) -> Proposal:
        genomes, pairs, units = state["genomes"], math.ceil(self.size / 4), self.space.units
        # The lowest index wins a tournament among the best quarter.
        winners = draws.integers(pairs, 2, pairs, self.tournament_size).amin(2)
        mothers, fathers = pick(genomes, winners[0]), pick(genomes, winners[1])
        first = one_point(mothers, fathers, per="genome", space=self.space, draws=draws)[:]
        crossed = torch.cat([first, torch.where(first == mothers[:], fathers[:], mothers[:])])
        noise = Noise(self.space.size, draws)
        mutated = gaussian(as_offspring(crossed / units), sigma=self.sigma, rate=self.mutation_rate, noise=noise)
        children = self.space.repair(mutated[:].mul_(units))
        shuffled = shuffle_columns(genomes.clone(), draws, self.probabilities)
        return Proposal(
            torch.cat([self.space.repair(shuffled) if self.space.is_permutation else shuffled, children]), {}
        )

    def survive(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        costs, order = costs.topk(self.size, largest=False)
        return {"genomes": genomes[order], "costs": costs}

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        strength = state["costs"].new_full((), self.sigma * math.sqrt(self.mutation_rate))
        return super().statistics(state, draws) | {"mutation_strength": strength}
