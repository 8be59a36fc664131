"""What the algorithms that remember their individuals share."""

from abc import abstractmethod

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm, Initial, Proposal, State
from gaevo.algorithms.walls import LEADERS, Walls
from gaevo.core.draws import Draws
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space

PERSONAL = ("genomes", "costs", "all_costs", "strengths")  # The entries of a state that have a row for each individual.


class PopulationAlgorithm(Algorithm):
    """Its state has `genomes`, and their `costs` once they are scored. It needs memory for `copies` of them."""

    has_individuals = True

    def __init__(self, space: Space, size: int, copies: int, has_walls: bool = False) -> None:
        super().__init__(space, size, (copies * size + 8) * space.size)
        self.walls = Walls(space) if has_walls else None
        self.sample_size = min(256, max(8, 2**18 // space.size))  # Enough individuals for the dashboard.

    @abstractmethod
    def breed(self, state: State, draws: Draws) -> Proposal:
        """`ask`, for a population that has been scored."""

    @abstractmethod
    def survive(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        """Choose the next population. `tell` then moves the walls."""

    def init(self, initial: Initial) -> State:
        return {"genomes": initial(self.size)}

    def ask(self, state: State, draws: Draws) -> Proposal:
        proposal = self.breed(state, draws) if "costs" in state else Proposal(state["genomes"], {})
        return proposal._replace(notes=proposal.notes | {"generation": draws.generation})

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        after = self.survive(state, genomes, costs)
        return after | self.walls.follow(state, after["genomes"], after["costs"], self.noisy) if self.walls else after

    def with_migrants(self, state: State, neighbour: State, is_last: Tensor) -> State:
        """The neighbour's best takes the place of the worst here. The population is left in order."""
        staying = state["costs"].argsort(stable=True)[:-1]
        rows = torch.cat([staying, self.size + neighbour["costs"].argmin(0, keepdim=True)])
        rows = rows[torch.cat([state["costs"], neighbour["costs"]])[rows].argsort(stable=True)]
        return state | {name: torch.cat([state[name], neighbour[name]])[rows] for name in PERSONAL if name in state}

    def relocate(self, state: State, initial: Initial) -> State:
        """The new genomes are bred from at once, so that the operators have their say. They get new walls."""
        return {name: value for name, value in state.items() if not name.startswith("walls.")} | self.init(initial)

    def contained(self, state: State, children: Offspring) -> Offspring:
        """The `children`, within the walls and the bounds."""
        children = self.walls.reflect(state, children) if self.walls else children
        return Offspring(self.space.repair, children) if self.space.bounded else children

    def candidates(self, state: State) -> Tensor:
        if "costs" not in state:
            return state["genomes"][:LEADERS]
        return state["genomes"][state["costs"].topk(min(LEADERS, len(state["costs"])), largest=False).indices]

    def population(self, state: State, draws: Draws) -> Tensor:
        return state["genomes"]

    def population_costs(self, state: State, costs: Tensor) -> Tensor:
        return state["costs"]

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        sample = state["genomes"][:: max(1, len(state["genomes"]) // self.sample_size)]
        return {"diversity": root_mean_square(sample - sample.nanmean(0))}


def root_mean_square(values: Tensor) -> Tensor:
    return values.square().nanmean().sqrt()
