"""The genetic algorithm (Holland, 1975): select, cross, mutate, and keep the elites."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from gaevo.algorithms.base import Initial, Proposal, State
from gaevo.algorithms.population import PopulationAlgorithm, root_mean_square
from gaevo.core.constraints import are_both_or_neither_feasible, in_own_units
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.offspring import Offspring, as_offspring, join, pick
from gaevo.core.space import Space
from gaevo.operators.calling import Operator
from gaevo.operators.crossover import auto as auto_crossover
from gaevo.operators.crossover import blend, order
from gaevo.operators.mutation import auto, difference, inversion, multiplicative, rearrange, self_adaptive
from gaevo.operators.selection import cheapest, portion
from gaevo.settings.kinds import Count, CountOrShare, Part, Share

WIDENING = (auto, blend, difference, multiplicative, self_adaptive)  # Operators whose steps can grow without limit.
REARRANGING = (auto, auto_crossover, inversion, order, rearrange)  # Those that keep a permutation one.


class GeneticAlgorithm(PopulationAlgorithm):
    """A generation's rows are its children, then its elites."""

    @staticmethod
    def least_size(**settings: Any) -> int:
        return max(16, int(settings["elites"]) + 1, settings["mating_pool"] or 0)

    def __init__(
        self,
        space: Space,
        population: int,
        *,
        selection: Part,
        crossover: Part,
        mutation: Part,
        crossover_rate: Share,
        twins: bool,
        mating_pool: Count | None,
        elites: CountOrShare,
        elitism: Literal["survivors", "archive"],
        restart_after: Count | None,
        restart_gain: Share,
        shared_noise: bool,
    ) -> None:
        widens = (mutation.func in WIDENING or crossover.func in WIDENING) and not space.discrete
        super().__init__(space, population, copies=3 if shared_noise else 6, has_walls=widens)
        self.elites = int(elites) if elites >= 1 else min(portion(elites, self.size), self.size - 1)
        if self.elites >= self.size:
            raise GaevoError(
                f"algorithm.elites is {elites}, but population is {self.size}, which leaves no room for "
                "children. Use fewer elites or a larger population."
            )
        if (mating_pool or 0) > self.size:
            raise GaevoError(f"algorithm.mating_pool is {mating_pool}, but population is only {self.size}.")
        self.crossover_rate, self.twins, self.mating_pool, self.elitism = crossover_rate, twins, mating_pool, elitism
        self.review_every, self.restart_gain = restart_after, restart_gain
        self.selection = Operator("algorithm.selection", selection, space)
        self.crossover = Operator("algorithm.crossover", crossover, space, shared_noise)
        self.mutation = Operator("algorithm.mutation", mutation, space, shared_noise)
        self.only_rearranges = space.is_permutation and crossover.func in REARRANGING and mutation.func in REARRANGING
        self.is_pure = self.selection.is_builtin and self.crossover.is_builtin and self.mutation.is_builtin

    def init(self, initial: Initial) -> State:
        state = super().init(initial)
        return state | {"strengths": state["genomes"].new_ones(self.size)} if self._inherits else state

    def breed(self, state: State, draws: Draws) -> Proposal:
        crossed, mutated, strengths = self._children(state, draws)
        kept = cheapest(state["costs"], self.elites) if self.elites else slice(0)
        rows = mutated if self.only_rearranges else self.contained(state, mutated)
        rows = join(rows, pick(state["genomes"], kept)) if isinstance(kept, Tensor) else rows
        notes: State = {"kept": kept}
        if strengths is not None:
            notes["strengths"] = torch.cat([strengths, state["strengths"][kept]])
        if not self.is_pure:  # The dashboard must not call the user's operators once more to find this out.
            notes["mutation_strength"] = self._distance(crossed, mutated)
        return Proposal(rows, notes, 0 if self.noisy and self.elitism == "survivors" else self.elites)

    def survive(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        if len(costs) < self.size:
            costs = torch.cat([costs, state["costs"][state["kept"]]])
        after: State = {name: state[name] for name in ("strengths", "mutation_strength") if name in state}
        if self.review_every:
            after["last_checked"] = state["last_checked"] if "last_checked" in state else costs.min()
        return after | {"genomes": genomes, "costs": costs}

    def review(self, state: State) -> tuple[State, Tensor]:
        before, best = state["last_checked"], state["costs"].min()
        old, new = in_own_units(before), in_own_units(best)
        has_stalled = (old - new <= self.restart_gain * old.abs()) & are_both_or_neither_feasible(before, best)
        return state | {"last_checked": best}, has_stalled

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        strength = self._distance(*self._children(state, draws)[:2]) if self.is_pure else state.get("mutation_strength")
        return super().statistics(state, draws) | ({} if strength is None else {"mutation_strength": strength})

    @property
    def _inherits(self) -> bool:
        return "strengths" in self.mutation.wanted

    def _distance(self, before: Offspring, after: Offspring) -> Tensor:
        return root_mean_square(after[: self.sample_size] - before[: self.sample_size])

    def _children(self, state: State, draws: Draws) -> tuple[Offspring, Offspring, Tensor | None]:
        """The children before their mutation and after it, and the strengths that they hand on."""

        def select(count: int) -> Offspring:
            return pick(state["genomes"], self.selection(state["costs"], count, draws=draws))

        crossed, mothers = self._cross(state, self.size - self.elites, draws)
        strengths = state["strengths"][mothers] if self._inherits else None
        return crossed, as_offspring(self.mutation(crossed, draws=draws, select=select, strengths=strengths)), strengths

    def _parents(self, costs: Tensor, mothers: int, fathers: int, draws: Draws) -> Sequence[Tensor]:
        if self.mating_pool is None:
            return self.selection(costs, mothers + fathers, draws=draws).split_with_sizes([mothers, fathers])
        pool = self.selection(costs, self.mating_pool, draws=draws)
        return pool.repeat(math.ceil(mothers / len(pool)))[:mothers], pool[draws.integers(len(pool), fathers)]

    def _cross(self, state: State, count: int, draws: Draws) -> tuple[Offspring, Tensor]:
        """The children, of which the last `crossover_rate` have a father too, and each one's mother."""
        genomes, crossed = state["genomes"], round(self.crossover_rate * count)
        singles, pairs = count - crossed, math.ceil(crossed / 2) if self.twins else crossed
        mothers, fathers = self._parents(state["costs"], singles + pairs, pairs, draws)
        if not pairs:
            return pick(genomes, mothers), mothers
        pair, same_draws = (pick(genomes, mothers[singles:]), pick(genomes, fathers)), draws.copy()
        children = as_offspring(self.crossover(*pair, draws=draws))
        if self.twins:  # The same draws, with the parents exchanged, give each child's complement.
            twins = as_offspring(self.crossover(*pair[::-1], draws=same_draws))
            children = join(children, twins.part(slice(crossed // 2)))
            mothers = torch.cat([mothers, fathers[: crossed // 2]])
        return join(pick(genomes, mothers[:singles]), children) if singles else children, mothers
