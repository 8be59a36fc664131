"""NSGA-II (Deb et al., 2002): parents and children compete by front, and within a front for room."""

import torch
from torch import Tensor

from gaevo.algorithms.base import Proposal, State
from gaevo.algorithms.population import PopulationAlgorithm
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.offspring import Offspring, as_offspring, pick
from gaevo.core.space import Space
from gaevo.operators.calling import Operator
from gaevo.operators.pareto import survivors
from gaevo.settings.kinds import Part
from gaevo.settings.parts import wants


class NSGA2(PopulationAlgorithm):
    """The population is kept in order. A generation's rows are the children, then the parents."""

    @staticmethod
    def default_size(genes: int) -> int:
        return 128

    def __init__(
        self, space: Space, population: int, objectives: int, *, selection: Part, crossover: Part, mutation: Part
    ) -> None:
        # A front may rightly range over any sizes, so it has no walls.
        super().__init__(space, population, copies=6, has_walls=wants(mutation, "select") and objectives == 1)
        if objectives > 2:
            require_memory(3 * self.size**2, space.device, "sorting into fronts", "Lower population.")
        if wants(mutation, "strengths"):
            raise GaevoError("algorithm=nsga2 hands down no mutation strengths. Choose another algorithm/mutation.")
        self.objectives, self.compiles = objectives, objectives == 1
        self.selection = Operator("algorithm.selection", selection, space)
        self.crossover = Operator("algorithm.crossover", crossover, space)
        self.mutation = Operator("algorithm.mutation", mutation, space)
        self.places = torch.arange(self.size, dtype=torch.float32, device=space.device)

    def breed(self, state: State, draws: Draws) -> Proposal:
        def select(count: int) -> Offspring:
            return pick(state["genomes"], self.selection(self.places, count, draws=draws))

        crossed = as_offspring(self.crossover(select(self.size), select(self.size), draws=draws))
        children = self.contained(state, as_offspring(self.mutation(crossed, draws=draws, select=select)))
        return Proposal(torch.cat([children[:], state["genomes"]]), {}, 0 if self.noisy else self.size)

    def survive(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        costs = costs.view(len(costs), -1)
        costs = costs if len(costs) == len(genomes) else torch.cat([costs, state["all_costs"]])
        if self.objectives > 1:
            kept, ranks = survivors(costs, self.size)
        else:
            kept = costs[:, 0].topk(self.size, largest=False).indices
        after = {"genomes": genomes[kept], "all_costs": costs[kept], "costs": costs[kept, 0]}
        return after | {"ranks": ranks} if self.objectives > 1 else after

    def candidates(self, state: State) -> Tensor:
        return state["genomes"][state["ranks"] == 0] if self.objectives > 1 else super().candidates(state)

    def front(self, state: State) -> list[tuple[Tensor, Tensor]]:
        return [(self.candidates(state), state["all_costs"][state["ranks"] == 0])]
