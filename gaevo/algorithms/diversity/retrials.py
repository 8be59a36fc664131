"""Under noise, no score holds a cell by luck. The idea is the adaptive sampling of Justesen et al. (2019).

A child that beats an elite first goes on the bench, and takes the cell only if it stays ahead over `TRIALS` more
generations. Elites are tried again too, mostly those with the fewest trials, and move if their mean descriptors do.
The score that got a child noticed counts in no mean.
"""

import math

import torch
from torch import Tensor

from gaevo.algorithms.base import State
from gaevo.algorithms.diversity.grid import Entries, Grid, entries_in
from gaevo.core.constraints import is_infeasible
from gaevo.core.draws import Draws

TRIALS = 4
MEMORY = 32  # Trials. Beyond these a mean forgets the earlier ones, so that even a wild score fades.


def retrials(state: State, count: int, draws: Draws) -> tuple[Tensor, State]:
    """The genomes to score again, which are those of `count` elites and of the bench; and notes for `admitted`."""
    elites = entries_in(state, "elites")
    trials = state.get("elites.trials", torch.zeros_like(elites.costs))
    turns = ((trials + 1) * (1 + draws.uniform(len(trials)))).where(elites.costs < math.inf, math.inf)
    turns, cells = turns.topk(min(count, len(turns)), largest=False)
    cells = cells.where(turns < math.inf, cells[0])  # While elites are few, one is repeated.
    bench = [state["bench.genomes"]] if "bench.genomes" in state else []
    return torch.cat([elites.genomes.index_select(0, cells), *bench]), {"retried": cells, "elites.trials": trials}


def admitted(grid: Grid, state: State, scored: Entries, seats: int, in_place: bool) -> State:
    """The elites, and a bench with that many `seats`. The rows of `scored` are children, and then the `retrials`."""
    elites, retried = entries_in(state, "elites"), state["retried"]
    known, trials = [elites.at(retried)], [state["elites.trials"].index_select(0, retried)]
    if "bench.genomes" in state:
        known, trials = [*known, entries_in(state, "bench")], [*trials, state["bench.trials"]]
    entrants, trials_now = _with_means(scored, Entries(*map(torch.cat, zip(*known))), torch.cat(trials))

    cells, rows = grid.cells_of(entrants.descriptors), torch.arange(len(scored.costs), device=retried.device)
    children = len(rows) - sum(map(len, trials))
    was_elite = (rows >= children) & (rows < children + len(retried))
    is_proven = was_elite | (trials_now >= TRIALS)
    may_enter = is_proven | (elites.costs.index_select(0, cells) == math.inf)
    elites = elites._replace(costs=elites.costs.index_fill(0, retried, math.inf))
    wins = grid.winners(elites, cells, entrants.costs.where(may_enter, math.inf))
    elites = grid.placed(elites, cells, entrants, wins, in_place)
    elite_trials = state["elites.trials"].index_copy(0, cells.where(wins, grid.cells), trials_now * wins)

    lead = (elites.costs.index_select(0, cells) - entrants.costs).nan_to_num(-math.inf)
    claims = lead.masked_fill((lead > 0) & (trials_now > 0), math.inf)  # Who is still ahead keeps the seat.
    seated = claims.masked_fill(is_proven | wins | (cells == grid.cells), -math.inf).topk(seats).indices
    bench = entrants.at(seated).as_state("bench") | {"bench.trials": trials_now.index_select(0, seated)}
    return elites.as_state("elites") | {"elites.trials": elite_trials} | bench


def _with_means(scored: Entries, before: Entries, trials: Tensor) -> tuple[Entries, Tensor]:
    """`scored`, whose last rows have had that many `trials` `before`, and everyone's trials now.

    A function may fail now and then whatever the genome, so a failure does not count against one that has had a trial.
    """
    children = len(scored.costs) - len(trials)
    costs, descriptors = scored.costs[children:], scored.descriptors[children:]
    has_failed = (costs == math.inf) | descriptors.isnan().any(1)
    is_first, share = trials == 0, 1 / (trials + 1).clamp(max=MEMORY)
    is_ever_infeasible = is_infeasible(costs) | is_infeasible(before.costs)  # Such costs have no mean.
    mean = before.costs.maximum(costs).where(is_ever_infeasible, before.costs + share * (costs - before.costs))
    costs = costs.where(is_first, before.costs.where(has_failed, mean))
    mean = before.descriptors.lerp(descriptors, share[:, None])
    descriptors = descriptors.where(is_first[:, None], before.descriptors.where(has_failed[:, None], mean))
    means = torch.cat([scored.costs[:children], costs]), torch.cat([scored.descriptors[:children], descriptors])
    return Entries(scored.genomes, *means), torch.cat([trials.new_zeros(children), trials + ~has_failed])
