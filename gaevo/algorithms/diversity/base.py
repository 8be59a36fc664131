"""What the algorithms that fill a grid share. They differ in how they make children."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from gaevo.algorithms.auto import Task
from gaevo.algorithms.base import Algorithm, Initial, Proposal, State
from gaevo.algorithms.diversity.grid import Entries, Grid, entries_in
from gaevo.algorithms.diversity.retrials import admitted, retrials, trials_in
from gaevo.algorithms.walls import LEADERS
from gaevo.core.constraints import INFEASIBLE
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.tracing import is_readable

USUAL_CELLS = 400
GRID_COPIES = 4  # A stretch's own, the checkpoint's, and those that saving makes.
OUTLYING = 10  # A first cost that lies this many times as far above the median as the best lies below is no baseline.
NO_DESCRIPTORS = (
    "this algorithm sorts individuals by their descriptors, and there are none. Let the fitness return "
    "gaevo.Evaluation(score, descriptors=...), give the environment descriptors, or for gym set "
    "problem.descriptors."
)


class QualityDiversity(Algorithm):
    """Its state has the `elites` and the `baseline` cost. The `first` genomes are scored before any are bred."""

    reads_descriptors = True
    overwrites = ("elites.genomes",)

    def __init__(self, task: Task, size: int, floats: int, axes: list[list[float]] | None, baseline: float | None):
        space = task.space
        if not axes and not task.descriptors:
            raise GaevoError(
                "algorithm.grid is not set. Give [low, high, cells] for each descriptor, as in [[0,1,20],[-5,5,20]]."
            )
        each = max(2, round(USUAL_CELLS ** (1 / max(1, len(task.descriptors)))))
        axes = axes or [[low, high, each] for low, high in task.descriptors.values()]
        cells = math.prod(int(axis[2]) for axis in axes)
        table = cells * (GRID_COPIES * space.size * space.dtype.itemsize // 4 + 8 * len(axes) + 16)  # In float32's.
        require_memory(table, space.device, f"a grid of {cells:,} cells", "Give algorithm.grid fewer cells.")
        super().__init__(space, size, floats + table + 6 * size * space.size)
        self.grid, self.first_size = Grid(axes, space.device), max(size, task.starts)
        self.baseline = None if baseline is None else task.fitness.flip(float(baseline))
        self.retried, self.seats = max(1, size // 4), max(1, size // 2)

    @abstractmethod
    def breed(self, state: State, draws: Draws) -> tuple[Tensor, State]:
        """`size` children, and notes for `learn`."""

    @abstractmethod
    def learn(self, state: State, after: State, cells: Tensor, costs: Tensor) -> State:
        """Its own part of the next state, from the rest of that and from the children's `cells` and `costs`."""

    def init(self, initial: Initial) -> State:
        first = initial(self.first_size)
        baseline = first.new_full((), math.inf, dtype=torch.float64)
        return self.grid.empty(first[0]).as_state("elites") | {"first": first, "baseline": baseline}

    def relocate(self, state: State, initial: Initial) -> State:
        return state | {"first": initial(self.size)}

    def ask(self, state: State, draws: Draws) -> Proposal:
        children, notes = (state["first"], {}) if "first" in state else self.breed(state, draws)
        if not self.noisy or "first" in state:
            return Proposal(children, notes)
        again, retried = retrials(state, self.retried, draws)
        return Proposal(torch.cat([children, again]), notes | retried)

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        scored = Entries(genomes, costs.double(), self._descriptors(state, costs))
        cells, elites = self.grid.cells_of(scored.descriptors), entries_in(state, "elites")
        if "retried" in state:
            after = admitted(self.grid, state, scored, self.seats, self.may_overwrite)
        else:
            wins = self.grid.winners(elites, cells, scored.costs)
            after = self.grid.placed(elites, cells, scored, wins, self.may_overwrite).as_state("elites")
        after["baseline"] = self._baseline(state["baseline"], scored.costs)
        return after | self.learn(state, after, cells[: self.size], scored.costs[: self.size])

    def with_part(self, state: State, genomes: Tensor, costs: Tensor, descriptors: Tensor | None) -> State:
        """The elites, with part of a generation that was cut short. Under noise those only fill empty cells."""
        notes = {} if descriptors is None else {"descriptors": descriptors}
        scored, elites = Entries(genomes, costs.double(), self._descriptors(notes, costs)), entries_in(state, "elites")
        cells = self.grid.cells_of(scored.descriptors)
        is_barred = (elites.costs[cells] < math.inf) & self.noisy
        wins = self.grid.winners(elites, cells, scored.costs.masked_fill(is_barred, math.inf))
        books = {
            "elites.trials": trials_in(state).index_fill(0, cells[wins], 0),
            "baseline": self._baseline(state["baseline"], scored.costs),
        }
        return self.grid.placed(elites, cells, scored, wins, in_place=False).as_state("elites") | books

    def candidates(self, state: State) -> Tensor:
        costs = state["elites.costs"]
        return state["elites.genomes"][costs.topk(min(LEADERS if self.noisy else 1, len(costs)), largest=False).indices]

    def most_rows(self, state: State) -> int:
        return len(state["first"]) if "first" in state else self.size + self.noisy * (self.retried + self.seats)

    def population_costs(self, state: State, costs: Tensor) -> Tensor:
        return costs[: self.size]

    def progress(self, state: State) -> dict[str, Tensor]:
        """The share of cells with a feasible elite, and the sum of what those gain on the baseline."""
        costs = state["elites.costs"]
        gains = (state["baseline"] - costs).clamp_(min=0).nan_to_num_(0, 0)
        return {"coverage": (costs < INFEASIBLE).count_nonzero().double() / self.grid.cells, "qd_score": gains.sum()}

    def _baseline(self, known: Tensor, costs: Tensor) -> Tensor:
        """Unless it is given, it follows from the first feasible scores: 0 if all beat that, or about their worst."""
        if is_readable(known) and known.item() < math.inf:
            return known
        if self.baseline is not None:
            return torch.zeros_like(known) + self.baseline
        costs = costs.where(costs < INFEASIBLE, math.nan)
        median, best = costs.nanmedian(), costs.nan_to_num(math.inf).min()
        is_outlying = (costs > median + OUTLYING * (median - best)) & (median > best)
        worst = costs.masked_fill(is_outlying | costs.isnan(), -math.inf).max()
        return known.where((known < math.inf) | (worst == -math.inf), worst.clamp(min=0))

    def _descriptors(self, state: State, costs: Tensor) -> Tensor:
        axes = len(self.grid.shape)
        if "descriptors" not in state:  # A function that has failed need give none.
            if (costs < INFEASIBLE).any():
                raise GaevoError(NO_DESCRIPTORS)
            return costs.new_full((len(costs), axes), math.nan, dtype=torch.float64)
        if (count := state["descriptors"].shape[1]) != axes:
            raise GaevoError(
                f"there are {count} descriptors, but algorithm.grid has {axes}. It takes [low, high, cells] for each."
            )
        return state["descriptors"].double().nan_to_num(math.nan, math.nan, math.nan)
