"""MAP-Elites (Mouret and Clune, 2015), with the line mutation of Vassiliades and Mouret (2018)."""

import math
from typing import Literal

import torch
from torch import Tensor

from gaevo.algorithms.auto import Task
from gaevo.algorithms.base import State
from gaevo.algorithms.diversity.base import QualityDiversity
from gaevo.algorithms.diversity.grid import filled_cells, weighted_cells
from gaevo.core.draws import Draws
from gaevo.core.noise import Noise
from gaevo.settings.kinds import GridAxis, NonNegative, Number

USUAL_SIGMA = 0.05  # For `sigma=auto`, in a gene's own units...
USUAL_SHARE = 0.2  # ...and this much less for a gene whose unit is its whole range.
HEAVIEST = 2.0**30  # A cell's weight is a whole number, since a GPU adds those up the same each time.


class MapElites(QualityDiversity):
    """A child is an elite, moved along the line to another one, and then a little in every gene.

    With `parents=fresh`, a cell is a parent with a chance of 1 / `tries`². Those count the children that have come
    from it or landed in it since it last improved, so effort goes to the edge of what is known.
    """

    @staticmethod
    def default_size(genes: int) -> int:
        return 512

    def __init__(
        self,
        task: Task,
        population: int,
        *,
        grid: list[GridAxis] | None,
        baseline: Number | None,
        parents: Literal["fresh", "uniform"],
        sigma: NonNegative | Literal["auto"],
        line: NonNegative,
    ) -> None:
        super().__init__(task, population, 0, grid, baseline)
        self.prefers_fresh, self.sigma, self.line = parents == "fresh", sigma, line

    def breed(self, state: State, draws: Draws) -> tuple[Tensor, State]:
        costs, genomes = state["elites.costs"], state["elites.genomes"]
        pointers = draws.pointers(self.grid.cells, 2, self.size)
        if self.prefers_fresh:
            weights = (HEAVIEST / state["tries"].square()).ceil_().long() * (costs < math.inf)
            parents, mates = weighted_cells(weights, pointers[0]), filled_cells(costs, pointers[1])
        else:
            parents, mates = filled_cells(costs, pointers.flatten()).split(self.size)
        lengths = draws.normal(self.size, 1).mul_(self.line)
        children = genomes.index_select(0, parents).lerp_(genomes.index_select(0, mates), lengths)
        return self._mutated(children, draws), {"parents": parents}

    def learn(self, state: State, after: State, cells: Tensor, costs: Tensor) -> State:
        if not self.prefers_fresh:
            return {}
        if "first" in state:
            return {"tries": torch.ones_like(after["elites.costs"], dtype=torch.float32)}
        tried = torch.cat([state["parents"], cells])
        tries = state["tries"].index_add(0, tried, state["tries"].new_ones(len(tried)))
        return {"tries": tries.masked_fill_(after["elites.costs"] < state["elites.costs"], 1)}

    def _mutated(self, children: Tensor, draws: Draws) -> Tensor:
        """With `auto`, each child has its own size of step, and a few of its genes move much further than the rest."""
        space, noise = self.space, Noise(self.space.size, draws)
        if isinstance(self.sigma, str):
            sigmas = draws.normal(self.size, 1).exp_().mul_(USUAL_SIGMA)
            steps = noise.normal(self.size, lambda x: x * x * x / 3)
        else:
            sigmas, steps = children.new_ones(self.size, 1) * self.sigma, noise.normal(self.size)
        if not space.bounded:
            return children.addcmul_(sigmas, steps)
        units = (USUAL_SHARE * space.units).where(space.is_bounded, 1) if self.sigma == "auto" else space.units
        children = children.addcmul_(sigmas * units, steps)
        # Rounded by chance, or short steps would never change an integer.
        return space.repair((children + noise.uniform(self.size)).floor().where(space.is_integer, children))
