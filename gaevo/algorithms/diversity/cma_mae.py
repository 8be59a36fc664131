"""CMA-MAE (Fontaine and Nikolaidis, 2023): several CMA-ES, each of which seeks what would improve the grid most.

A child is ranked by how far it beats its cell's threshold. That starts at a floor, and creeps towards the costs of
those who beat it, so an emitter is drawn to a new cell, stays to improve it, and then moves on.
"""

import math
from typing import Literal

import torch
from torch import Tensor

from gaevo.algorithms.auto import Task
from gaevo.algorithms.base import State
from gaevo.algorithms.cma import CMA, factored, rates_for
from gaevo.algorithms.diversity.base import QualityDiversity
from gaevo.algorithms.diversity.grid import filled_cells
from gaevo.core.constraints import INFEASIBLE
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.offspring import as_offspring
from gaevo.core.run_axis import RunAxis, batched
from gaevo.core.tracing import is_readable
from gaevo.settings.kinds import Count, GridAxis, Number, Positive, Share

# With `emitters=auto`, each has at least as many children as there are genes, within these.
FEW_CHILDREN, MANY_CHILDREN = 32, 90
MOST_FULL = 200  # Genes, for which `diagonal=auto` learns the whole covariance.
MOST_STALE = 0.05  # A covariance of which less is renewed between two reviews is factored only then.


class CmaMae(QualityDiversity):
    """The state of each `emitter` lies along the run axis. One that is `spent` starts again at a random elite.

    A cell's threshold is the floor times its `floor_share`, plus its `learnt` part. So the floor is free to move.
    """

    has_run_axis = True
    review_every = 10

    @staticmethod
    def default_size(genes: int) -> int:
        return 540

    def __init__(
        self,
        task: Task,
        population: int,
        *,
        grid: list[GridAxis] | None,
        baseline: Number | None,
        sigma: Positive,
        emitters: Count | Literal["auto"],
        learning_rate: Share,
        diagonal: bool | Literal["auto"],
        restart_every: Count | None,
    ) -> None:
        if isinstance(emitters, str):
            least = min(max(task.space.size, FEW_CHILDREN), MANY_CHILDREN)
            emitters = max(n for n in range(1, max(1, population // least) + 1) if population % n == 0)
        if population % emitters or population < 4 * emitters:
            raise GaevoError(
                f"population is {population}, but it must be a multiple of algorithm.emitters, which is {emitters}, "
                "with at least 4 for each."
            )
        is_diagonal = task.space.size > MOST_FULL if diagonal == "auto" else diagonal
        self.emitter = CMA(
            task.space,
            population // emitters,
            sigma=sigma,
            restarts="plain",
            diagonal=is_diagonal,
            restart_every=restart_every,
        )
        self.emitter.noisy = True  # Thresholds move, so that its costs need never fall.
        super().__init__(task, population, emitters * self.emitter.floats, grid, baseline)
        self.emitters, self.learning_rate = emitters, learning_rate
        rates = rates_for(task.space.size, self.emitter.size, is_diagonal, task.space.device)
        self.factors_at_review = not is_diagonal and self.review_every * (rates.c_1 + rates.c_mu) < MOST_STALE
        self.axis = RunAxis(emitters, is_exact=False)

    def breed(self, state: State, draws: Draws) -> tuple[Tensor, State]:
        def ask(own: State, draws: Draws) -> tuple[Tensor, State]:
            proposal = self.emitter.ask(own, draws)
            return as_offspring(proposal.offspring).make(), own | proposal.notes | {
                "factor_is_due": not self.factors_at_review
            }

        emitters = self._restarted(state, draws)
        children, emitters = self.axis.over(ask, emitters, draws.shared_out(self.emitters).through(batched))
        return children.flatten(0, 1), _named(emitters)

    def learn(self, state: State, after: State, cells: Tensor, costs: Tensor) -> State:
        if "first" in state:
            shares, spent = torch.ones_like(state["elites.costs"]), costs.new_ones(self.emitters, dtype=torch.bool)
            return {"floor_share": shares, "learnt": torch.zeros_like(shares), "spent": spent}
        shares, learnt = state["floor_share"], state["learnt"]
        thresholds = shares.index_select(0, cells) * self._floor(after) + learnt.index_select(0, cells)
        shortfalls = (costs - thresholds).where(cells < self.grid.cells, math.inf)

        def total(values: Tensor) -> Tensor:
            """For each cell, over those who beat its threshold. Unlike `index_add`, a GPU sums this in one order."""
            return torch.zeros_like(learnt).index_put((cells,), values.where(shortfalls < 0, 0), accumulate=True)

        def tell(own: State, shortfalls: Tensor) -> State:
            no_genomes = shortfalls[:0]
            return self.emitter.tell(own, no_genomes, shortfalls)

        # The paper's rule for a batch: as if their mean had come as many times as they are.
        counts = total(torch.ones_like(costs))
        kept, means = (1 - self.learning_rate) ** counts, total(costs) / counts.clamp(min=1)
        emitters = _named(self.axis.over(tell, _emitters(state), shortfalls.view(self.emitters, -1)))
        spent = torch.zeros_like(state["spent"])
        return emitters | {"floor_share": shares * kept, "learnt": means.lerp(learnt, kept), "spent": spent}

    def review(self, state: State) -> tuple[State, Tensor | bool]:
        if not (emitters := _emitters(state)):
            return state, False
        emitters = self.axis.over(factored, emitters) if self.factors_at_review else emitters
        emitters, spent = self.axis.over(self.emitter.review, emitters)
        return state | _named(emitters) | {"spent": spent}, False

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        return {"mutation_strength": state["emitter.sigma"].mean()} if "emitter.sigma" in state else {}

    def _floor(self, state: State) -> Tensor:
        """A baseline that was only guessed gives way to the worst elite, or no worse cell would ever be sought."""
        costs, baseline = state["elites.costs"], state["baseline"].nan_to_num(0, 0)
        return (
            baseline if self.baseline is not None else costs.where(costs < INFEASIBLE, baseline).max().maximum(baseline)
        )

    def _restarted(self, state: State, draws: Draws) -> State:
        pointers, spent, emitters = draws.pointers(self.grid.cells, self.emitters), state["spent"], _emitters(state)
        if is_readable(spent) and not spent.any():
            return emitters
        elites = state["elites.genomes"].index_select(0, filled_cells(state["elites.costs"], pointers))
        fresh = self.axis.over(lambda elite: self.emitter.init(lambda _: elite[None]), elites)
        if not emitters:
            return fresh
        return {name: x.where(spent.view(-1, *[1] * (x.dim() - 1)), emitters[name]) for name, x in fresh.items()}


def _emitters(state: State) -> State:
    return {name.removeprefix("emitter."): x for name, x in state.items() if name.startswith("emitter.")}


def _named(emitters: State) -> State:
    return {f"emitter.{name}": x for name, x in emitters.items()}
