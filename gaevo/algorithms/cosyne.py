"""CoSyNE (Gomez et al., 2008): each gene's column is a subpopulation, and shuffling it tries new partners.

Who survives follows EvoTorch: the best among the children and the shuffled population.
"""

import math

import torch
from torch import Generator, Tensor

from gaevo.algorithms.base import PopulationAlgorithm
from gaevo.core.offspring import Offspring, as_offspring, pick
from gaevo.core.space import Space
from gaevo.operators.crossover import one_point, shuffle_columns
from gaevo.operators.mutation import gaussian
from gaevo.operators.noise import Noise
from gaevo.settings.kinds import Count, NonNegative, Share


class CoSyNE(PopulationAlgorithm):
    @staticmethod
    def default_size(genes: int) -> int:
        return 128

    def __init__(
        self,
        space: Space,
        population: int,
        generator: Generator,
        *,
        tournament_size: Count,
        sigma: NonNegative,
        mutation_rate: Share,
    ) -> None:
        super().__init__(space, population, copies=6)
        self.generator, self.noise = generator, Noise(space.size, space.device, generator)
        self.tournament_size, self.sigma, self.mutation_rate = tournament_size, sigma, mutation_rate
        # The worse an individual, the likelier its genes are to move. The best is left whole.
        self.probabilities = 1 - torch.linspace(1, 0, self.size, device=space.device) ** (1 / space.size)

    def ask(self) -> Offspring:
        self._entrants = self._next_generation() if self.generation else self.space.initialise(self.size)
        return as_offspring(self._entrants)

    def tell(self, costs: Tensor) -> None:
        self.costs, order = costs.topk(self.size, largest=False)  # From best to worst.
        self.genomes = self._entrants[order]
        self.generation += 1

    def mutation_strength(self) -> Tensor:
        return self.costs.new_full((), self.sigma * math.sqrt(self.mutation_rate))

    def _next_generation(self) -> Tensor:
        pairs, units = math.ceil(self.size / 4), self.space.units
        # The population is in order, so the lowest index wins a tournament among the best quarter.
        entrants = torch.randint(pairs, (2, pairs, self.tournament_size), generator=self.generator, device=units.device)
        mothers, fathers = (pick(self.genomes, winners) for winners in entrants.amin(2))
        first = one_point(mothers, fathers, per="genome", space=self.space, generator=self.generator)[:]
        crossed = as_offspring(torch.cat([first, torch.where(first == mothers[:], fathers[:], mothers[:])]))
        mutated = gaussian(
            Offspring(lambda genes: genes.div_(units), crossed),
            sigma=self.sigma,
            rate=self.mutation_rate,
            noise=self.noise,
        )
        children = self.space.repair(mutated[:].mul_(units))
        return torch.cat([shuffle_columns(self.genomes.clone(), self.generator, self.probabilities), children])
