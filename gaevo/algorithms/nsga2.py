"""NSGA-II (Deb et al., 2002): parents and children compete by front, and within a front for room."""

import torch
from torch import Generator, Tensor

from gaevo.algorithms.base import PopulationAlgorithm
from gaevo.core.devices import require_memory
from gaevo.core.errors import GaevoError
from gaevo.core.offspring import Offspring, as_offspring, pick
from gaevo.core.space import Space
from gaevo.operators.calling import operator
from gaevo.operators.noise import Noise
from gaevo.operators.pareto import survivors
from gaevo.settings.kinds import Part
from gaevo.settings.parts import wants


class NSGA2(PopulationAlgorithm):
    """The population is kept in order. A generation's rows are the children, then the parents if cases have changed."""

    remembered = (*PopulationAlgorithm.remembered, "all_costs", "ranks")

    @staticmethod
    def default_size(genes: int) -> int:
        return 128

    def __init__(
        self,
        space: Space,
        population: int,
        generator: Generator,
        noisy: bool,
        objectives: int,
        *,
        selection: Part,
        crossover: Part,
        mutation: Part,
    ) -> None:
        super().__init__(space, population, copies=6)
        if objectives > 2:
            require_memory(3 * self.size**2, space.device, "sorting into fronts", "Lower population.")
        if wants(mutation, "strengths"):
            raise GaevoError("algorithm=nsga2 hands down no mutation strengths. Choose another algorithm/mutation.")
        self.noisy, self.objectives = noisy, objectives
        noise = Noise(space.size, space.device, generator)
        context = {"space": space, "generator": generator, "noise": noise}
        self.selection = operator("algorithm.selection", selection, context)
        self.crossover = operator("algorithm.crossover", crossover, context)
        self.mutation = operator("algorithm.mutation", mutation, context)
        self.selects_for_mutation = wants(mutation, "select")
        self.has_walls = self.selects_for_mutation and objectives == 1  # A front may rightly range over any sizes.
        self.places = torch.arange(self.size, dtype=torch.float32, device=space.device)
        self.all_costs = self.ranks = self.costs

    def ask(self) -> Offspring:
        if not self.generation:
            self._entrants = self.space.initialise(self.size)
            return as_offspring(self._entrants)
        crossed = as_offspring(self.crossover(self._select(self.size), self._select(self.size)))
        children = as_offspring(self.mutation(crossed, **{"select": self._select} if self.selects_for_mutation else {}))
        if self.has_walls:
            children = self.walls.reflect(children)
        self._entrants = torch.cat([self.repaired(children)[:], self.genomes])
        return as_offspring(self._entrants if self.noisy else self._entrants[: self.size])

    def tell(self, costs: Tensor) -> None:
        costs = costs.view(len(costs), -1)
        costs = costs if len(costs) == len(self._entrants) else torch.cat([costs, self.all_costs])
        if self.objectives > 1:
            kept, self.ranks = survivors(costs, self.size)
        else:
            kept = costs[:, 0].topk(self.size, largest=False).indices
        self.genomes, self.all_costs, self.costs = self._entrants[kept], costs[kept], costs[kept, 0]
        if self.has_walls:
            self.walls.follow(self.genomes, self.costs, self.generation, self.noisy)
        self.generation += 1

    def candidates(self) -> Tensor:
        return self.genomes[self.ranks == 0] if self.objectives > 1 else super().candidates()

    def front(self) -> list[tuple[Tensor, Tensor]]:
        return [(self.candidates(), self.all_costs[self.ranks == 0])]

    def _select(self, count: int) -> Offspring:
        return pick(self.genomes, self.selection(self.places, count))
