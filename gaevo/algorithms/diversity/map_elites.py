"""MAP-Elites (Mouret and Clune, 2015), with the line mutation of Vassiliades and Mouret (2018)."""

from typing import Literal

from torch import Tensor

from gaevo.algorithms.auto import Task
from gaevo.algorithms.base import State
from gaevo.algorithms.diversity.base import QualityDiversity
from gaevo.algorithms.diversity.grid import filled_cells
from gaevo.core.draws import Draws
from gaevo.core.noise import Noise
from gaevo.settings.kinds import GridAxis, NonNegative, Number

USUAL_SIGMA = 0.05


class MapElites(QualityDiversity):
    """A child is an elite, moved along the line to another one, and then a little in every gene."""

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
        sigma: NonNegative | Literal["auto"],
        line: NonNegative,
    ) -> None:
        super().__init__(task, population, 0, grid, baseline)
        self.sigma, self.line = sigma, line

    def breed(self, state: State, draws: Draws) -> tuple[Tensor, State]:
        space, count, noise = self.space, self.size, Noise(self.space.size, draws)
        cells = filled_cells(state["elites.costs"], draws.pointers(self.grid.cells, 2 * count))
        children, mates = state["elites.genomes"].index_select(0, cells).split(count)
        children = children.lerp_(mates, draws.normal(count, 1).mul_(self.line))
        if isinstance(self.sigma, str):
            sigmas, steps = draws.normal(count, 1).exp_().mul_(USUAL_SIGMA), noise.normal(count)
        else:
            sigmas, steps = children.new_ones(count, 1) * self.sigma, noise.normal(count)
        if not space.bounded:
            return children.addcmul_(sigmas, steps), {}
        children = children.addcmul_(sigmas * space.units, steps)
        # Rounded by chance, or short steps would never change an integer.
        return space.repair((children + noise.uniform(count)).floor().where(space.is_integer, children)), {}
