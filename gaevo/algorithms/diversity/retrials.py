"""Under noise, a lucky score does not keep a cell. The idea is the adaptive sampling of Justesen et al. (2019).

A child that beats an elite first goes on the bench, and takes the cell only if it stays ahead over about as many trials
as the elite has had. Elites are tried again too, mostly those with the fewest trials, and move if their mean
descriptors do. The score that got a child noticed counts in no mean.
"""

import math

import torch
from torch import Tensor

from gaevo.algorithms.base import State
from gaevo.algorithms.diversity.grid import Entries, Grid, entries_in
from gaevo.core.constraints import is_infeasible
from gaevo.core.draws import Draws

LEAST_TRIALS, MOST_TRIALS = 4, 16  # On the bench.
MEMORY = 32  # Trials. Beyond these a mean forgets the earlier ones, so that even a wild score fades.


def trials_in(state: State) -> Tensor:
    """Each cell's. A state has none until the first retrials, since noise may be found late."""
    return state.get("elites.trials", torch.zeros_like(state["elites.costs"]))


def retrials(state: State, count: int, draws: Draws) -> tuple[Tensor, State]:
    """The genomes to score again, which are those of `count` elites and of the bench; and notes for `admitted`."""
    elites, trials = entries_in(state, "elites"), trials_in(state)
    turns = ((trials + 1) * (1 + draws.uniform(len(trials)))).where(elites.costs < math.inf, math.inf)
    turns, cells = turns.topk(min(count, len(turns)), largest=False)
    cells = cells.where(turns < math.inf, cells[0])  # While elites are few, one is repeated.
    bench = [state["bench.genomes"]] if "bench.genomes" in state else []
    return torch.cat([elites.genomes.index_select(0, cells), *bench]), {"retried": cells, "elites.trials": trials}


def admitted(grid: Grid, state: State, scored: Entries, seats: int, in_place: bool) -> State:
    """The elites, and a bench with that many `seats`. The rows of `scored` are children, and then the `retrials`."""
    elites, elite_trials = entries_in(state, "elites"), state["elites.trials"]
    entrants, trials, was_elite = _entrants(state, scored)
    cells = grid.cells_of(entrants.descriptors)
    is_proven = was_elite | (trials >= elite_trials.index_select(0, cells).clamp(LEAST_TRIALS, MOST_TRIALS))
    may_enter = is_proven | (elites.costs.index_select(0, cells) == math.inf)

    # Those that were tried again leave their cells, and compete for the ones that their means now point to.
    elites = elites._replace(costs=elites.costs.index_fill(0, state["retried"], math.inf))
    wins = grid.winners(elites, cells, entrants.costs.where(may_enter, math.inf))
    elites = grid.placed(elites, cells, entrants, wins, in_place)
    elite_trials = elite_trials.index_copy(0, cells.where(wins, grid.cells), trials * wins)

    # Whoever is still ahead keeps the seat, and the others go to those with the largest lead.
    leads = (elites.costs.index_select(0, cells) - entrants.costs).nan_to_num(-math.inf)
    claims = leads.masked_fill((leads > 0) & (trials > 0), math.inf)
    seated = claims.masked_fill(is_proven | wins | (cells == grid.cells), -math.inf).topk(seats).indices
    bench = entrants.at(seated).as_state("bench") | {"bench.trials": trials.index_select(0, seated)}
    return elites.as_state("elites") | {"elites.trials": elite_trials} | bench


def _entrants(state: State, scored: Entries) -> tuple[Entries, Tensor, Tensor]:
    """`scored` with means for those that were tried again; everyone's trials; and who of them are elites."""
    retried = state["retried"]
    before, trials = entries_in(state, "elites").at(retried), state["elites.trials"].index_select(0, retried)
    if "bench.genomes" in state:
        before, trials = before.plus(entries_in(state, "bench")), torch.cat([trials, state["bench.trials"]])
    rows = torch.arange(len(scored.costs), device=retried.device)
    children = len(rows) - len(trials)
    means, trials = _means(before, trials, scored.at(rows[children:]))
    was_elite = (rows >= children) & (rows < children + len(retried))
    return scored.at(rows[:children]).plus(means), torch.cat([trials.new_zeros(children), trials]), was_elite


def _means(before: Entries, trials: Tensor, latest: Entries) -> tuple[Entries, Tensor]:
    """With the `latest` trial taken in, and the `trials` then. One that has been infeasible stays so.

    A function may fail now and then whatever the genome, so a failure does not count against one that has had a trial.
    """
    share = 1 / (trials + 1).clamp(max=MEMORY)
    has_no_mean = is_infeasible(latest.costs) | is_infeasible(before.costs)
    costs = torch.where(has_no_mean, before.costs.maximum(latest.costs), before.costs.lerp(latest.costs, share))
    means = Entries(latest.genomes, costs, before.descriptors.lerp(latest.descriptors, share[:, None]))
    has_failed = (latest.costs == math.inf) | latest.descriptors.isnan().any(1)
    return latest.where(trials == 0, before.where(has_failed, means)), trials + ~has_failed
