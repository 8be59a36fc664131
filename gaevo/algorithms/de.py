"""Differential evolution (Storn and Price, 1997): each individual duels with a trial made from three others.

By default it is L-SHADE (Tanabe and Fukunaga, 2014). Each trial draws its own scale and crossover rate, around those
that have lately won; and where the budget is known, the population shrinks as that is spent.
"""

import math
from typing import Literal

import torch
from torch import Tensor

from gaevo.algorithms.base import Initial, Proposal, State
from gaevo.algorithms.population import PopulationAlgorithm, root_mean_square
from gaevo.core.constraints import are_both_or_neither_feasible, in_own_units
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring, as_offspring, join, pick
from gaevo.core.space import Space
from gaevo.operators.initialisation import around
from gaevo.operators.selection import cheapest, portion
from gaevo.settings.kinds import Range, Share

LEAST = 4  # Individuals.
LEADING_SHARE = 0.11
MEMORIES = 6  # Pairs of a scale and a crossover rate, of which each generation replaces one.
SPREAD = 0.1  # Of a trial's own, around one of those.


class DifferentialEvolution(PopulationAlgorithm):
    """A generation's rows are the trials, and then the incumbents again if the cases have changed.

    With `base=pbest` the state's `beaten` has, for each individual, the last one that it has replaced.
    """

    @staticmethod
    def default_size(genes: int) -> int:
        return 128

    def __init__(
        self,
        space: Space,
        population: int,
        calls: float = math.inf,
        *,
        base: Literal["pbest", "best", "random"],
        scale: Range | None,
        crossover_rate: Share | None,
        shrink: bool,
    ) -> None:
        super().__init__(space, population, copies=4 + 2 * (base == "pbest"), has_walls=True)
        if self.size < LEAST:
            raise GaevoError(f"population is {self.size}, but differential evolution needs at least {LEAST}.")
        self.base, self.scale, self.crossover_rate, self.calls = base, scale, crossover_rate, calls
        self.adapts, self.shrinks = scale is None or crossover_rate is None, shrink and calls < math.inf
        self.places, self.slots = (torch.arange(n, device=space.device) for n in (space.size, MEMORIES))
        self.review_every = 2 if self.shrinks else None

    def init(self, initial: Initial) -> State:
        state = super().init(initial)
        memory = {"memory": state["genomes"].new_full((MEMORIES, 2), 0.5)} if self.adapts else {}
        return state | memory | ({"spent": self.slots[0], "plan": self.slots[0] + self.calls} if self.shrinks else {})

    def ask(self, state: State, draws: Draws) -> Proposal:
        if "costs" not in state:
            # This spreads out any gene that is the same in all, such as a bias at zero. No difference would move it.
            state = {"genomes": around(state["genomes"], self.size, self.space, draws)}
        return super().ask(state, draws)

    def breed(self, state: State, draws: Draws) -> Proposal:
        genomes, places, size = state["genomes"], self.places, len(state["genomes"])
        own = self._own_rates(state, draws)
        base, steps = self._steps(state, own, draws)
        chosen = Noise(self.space.size, draws).uniform(size)
        rates = own[:, 1:] if self.crossover_rate is None else torch.zeros_like(own[:, 1:]) + self.crossover_rate
        forced = draws.integers(self.space.size, size, 1)

        def cross(start: Tensor, step: Tensor, incumbent: Tensor, draw: Tensor, rate: Tensor, forced: Tensor) -> Tensor:
            return torch.where((draw < rate) | (places == forced), start.add_(step), incumbent)

        trials = self.contained(state, Offspring(cross, pick(genomes, base), steps, genomes, chosen, rates, forced))
        return Proposal(join(trials, as_offspring(genomes)) if self.noisy else trials, {"own_rates": own})

    def survive(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        after: State = {name: state[name] for name in ("memory", "beaten", "plan") if name in state}
        after |= {"spent": state["spent"] + len(costs)} if self.shrinks else {}
        if "costs" not in state:
            return after | {"genomes": genomes, "costs": costs} | ({"beaten": genomes} if self.base == "pbest" else {})
        size = len(state["genomes"])
        trials, incumbents = costs[:size], costs[size:] if self.noisy else state["costs"]
        if self.base == "pbest":
            after["beaten"] = torch.where((trials < incumbents)[:, None], state["genomes"], state["beaten"])
        if self.adapts:
            after["memory"] = self._remembered(state, trials, incumbents)
        winners = torch.where((trials <= incumbents)[:, None], genomes[:size], state["genomes"])
        return after | {"genomes": winners, "costs": trials.minimum(incumbents)}

    def review(self, state: State) -> tuple[State, bool]:
        """The worst leave. A run that is resumed with more evaluations restarts once it has spent those of its plan."""
        if "costs" not in state:
            return state, False
        left = 1 - int(state["spent"]) / int(state["plan"])
        kept = state["costs"].argsort(stable=True)[: max(LEAST, round(LEAST + (self.size - LEAST) * left))]
        return state | {name: state[name][kept] for name in ("genomes", "costs", "beaten") if name in state}, left < 0

    def restart(self, state: State, initial: Initial) -> State:
        """With a longer plan, and with the best so far among the new individuals."""
        fresh = self.init(initial)
        genomes = torch.cat([self.candidates(state)[:1], fresh["genomes"][1:]])
        return fresh | {"genomes": genomes, "plan": 4 * state["plan"]}

    def relocate(self, state: State, initial: Initial) -> State:
        return self.init(initial) if self.shrinks else super().relocate(state, initial)

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        steps = self._steps(state, self._own_rates(state, draws), draws)[1]
        figures = dict(zip(["scale", "crossover_rate"], state["memory"].mean(0))) if self.adapts else {}
        return (
            super().statistics(state, draws)
            | figures
            | {"mutation_strength": root_mean_square(steps[: self.sample_size])}
        )

    def _own_rates(self, state: State, draws: Draws) -> Tensor:
        """`[P, 2]`: each trial's scale, which is Cauchy's above 0, and its crossover rate."""
        size = len(state["genomes"])
        if not self.adapts:
            return state["genomes"].new_zeros(size, 2)
        scales, rates = state["memory"].index_select(0, draws.integers(MEMORIES, size)).T
        lowest = (-scales / SPREAD).atan()
        scales = scales + SPREAD * (lowest + (math.pi / 2 - lowest) * draws.uniform(size)).tan()
        return torch.stack([scales.abs(), rates + SPREAD * draws.normal(size)], 1).clamp(0, 1)

    def _remembered(self, state: State, trials: Tensor, incumbents: Tensor) -> Tensor:
        """The memory, with Lehmer's mean of the winners' rates in this generation's place. Larger gains count more."""
        gains = (in_own_units(incumbents) - in_own_units(trials)).where(trials < incumbents, 0)
        gains = gains.where(gains.isfinite() & are_both_or_neither_feasible(trials, incumbents), 0)
        weighted = (gains / gains.max()).to(self.space.dtype)[:, None] * state["own_rates"]
        mean = (weighted * state["own_rates"]).sum(0) / weighted.sum(0)
        return mean.where((self.slots == state["generation"] % MEMORIES)[:, None] & mean.isfinite(), state["memory"])

    def _steps(self, state: State, own_rates: Tensor, draws: Draws) -> tuple[Tensor, Offspring]:
        """Whom each trial starts from, and its step."""
        genomes, costs, size = state["genomes"], state["costs"], len(state["genomes"])
        base, one, other = distinct_others(size, 3, draws)
        scales = own_rates[:, :1]
        if self.scale is not None:
            scales = draws.uniform(1).mul_(self.scale[1] - self.scale[0]).add_(self.scale[0]).expand(size, 1)
        # Whoever ties with a leader is as good. On a plateau, a few would gather everyone in.
        if self.base == "best":
            cost, best = costs.min(0)
            base = base.where(costs[base] == cost, best)
        if self.base != "pbest":
            return base, Offspring(_difference, pick(genomes, one), pick(genomes, other), scales)
        own, leaders = torch.arange(size, device=genomes.device), cheapest(costs, max(2, portion(LEADING_SHARE, size)))
        leader = leaders[draws.integers(len(leaders), size)]
        leader = leader.where(costs[leader] < costs, own)
        others = pick(torch.cat([genomes, state["beaten"]]), other + size * draws.integers(2, size))
        towards = Offspring(
            lambda a, b, start: a.add_(b).sub_(start), pick(genomes, leader), pick(genomes, one), genomes
        )
        return own, Offspring(_difference, towards, others, scales)


def _difference(one: Tensor, other: Tensor, scale: Tensor) -> Tensor:
    return one.sub_(other).mul_(scale)


def distinct_others(size: int, count: int, draws: Draws) -> list[Tensor]:
    """`count` tensors of indices `[size]`. Those in one place differ from each other, and from the place's number."""
    others = [draws.integers(size - 1 - made, size) for made in range(count)]
    gaps = [torch.arange(size, device=others[0].device)]
    for other in others:
        for gap in gaps:  # Step over what is taken, from the lowest up.
            other += other >= gap
        for place, gap in enumerate(gaps):  # Sort the new one in.
            gaps[place], other = gap.minimum(other), gap.maximum(other)
        gaps.append(other)
    return others
