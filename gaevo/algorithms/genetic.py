"""The genetic algorithm (Holland, 1975): select, cross, mutate, and keep the elites."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Generator, Tensor

from gaevo.algorithms.base import PopulationAlgorithm
from gaevo.core.errors import GaevoError
from gaevo.core.offspring import Offspring, as_offspring, join, pick, stored
from gaevo.core.space import Space
from gaevo.operators.calling import operator
from gaevo.operators.crossover import blend
from gaevo.operators.mutation import auto, difference, multiplicative, self_adaptive
from gaevo.operators.noise import Noise
from gaevo.operators.selection import cheapest, portion
from gaevo.settings.kinds import Count, CountOrShare, Part, Share
from gaevo.settings.parts import wants

WIDENING = (auto, blend, difference, multiplicative, self_adaptive)  # Operators whose steps can grow without limit.


class GeneticAlgorithm(PopulationAlgorithm):
    """A generation's rows are its children, then its elites."""

    remembered = (*PopulationAlgorithm.remembered, "strengths", "last_checked")

    @staticmethod
    def least_size(**settings: Any) -> int:
        return max(16, int(settings["elites"]) + 1, settings["mating_pool"] or 0)

    def __init__(
        self,
        space: Space,
        population: int,
        generator: Generator,
        noisy: bool,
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
        super().__init__(space, population, copies=3 if shared_noise else 6)
        self.elites = int(elites) if elites >= 1 else min(portion(elites, self.size), self.size - 1)
        if self.elites >= self.size:
            raise GaevoError(
                f"algorithm.elites is {elites}, but population is {self.size}, which leaves no room for "
                "children. Use fewer elites or a larger population."
            )
        if (mating_pool or 0) > self.size:
            raise GaevoError(f"algorithm.mating_pool is {mating_pool}, but population is only {self.size}.")
        self.generator = generator
        self.crossover_rate, self.twins, self.mating_pool = crossover_rate, twins, mating_pool
        self.noisy, self.elitism = noisy, elitism
        self.has_walls = (mutation.func in WIDENING or crossover.func in WIDENING) and not space.discrete
        self.restart_after, self.restart_gain = restart_after, restart_gain

        noise = Noise(space.size, space.device, generator, shared_noise)
        context = {"space": space, "generator": generator, "noise": noise}
        self.selection: Callable[..., Tensor] = operator("algorithm.selection", selection, context)
        self.crossover: Callable[..., Offspring | Tensor] = operator("algorithm.crossover", crossover, context)
        self.mutation: Callable[..., Offspring | Tensor] = operator("algorithm.mutation", mutation, context)
        self.inherits_strengths, self.selects_for_mutation = wants(mutation, "strengths"), wants(mutation, "select")

        self.strengths = torch.ones(self.size, device=space.device)
        self.last_checked = torch.full((), math.inf, device=space.device)  # The best cost at that time.
        # From `ask` to `tell`:
        self._spare = torch.empty(0)  # Where the next generation is gathered.
        self._kept_costs: Tensor | None = None  # The elites', unless they are scored again.
        self._stalled: Tensor | None = None  # Whether to restart, if it is time to decide that.
        self._mutated: tuple[Offspring, Offspring] | None = None

    def ask(self) -> Offspring:
        if len(self._spare) != self.size:
            self._spare = torch.empty(self.size, self.space.size, device=self.space.device)
        self._strengths, self._kept_costs, self._stalled = self.strengths, None, None
        offspring = self._next_generation() if self.generation else as_offspring(self.space.initialise(self.size))
        return stored(self.repaired(offspring), self._spare[: len(offspring)])

    def tell(self, costs: Tensor) -> None:
        if self._kept_costs is not None:
            costs = torch.cat([costs, self._kept_costs])
        if self._stalled is not None:  # A restart retires the elites too.
            is_elite = torch.arange(self.size, device=costs.device) >= self.size - self.elites
            costs = costs.masked_fill(self._stalled & is_elite, math.inf)
            self._strengths = self._strengths.masked_fill(self._stalled, 1)
        if self._stalled is not None or not self.generation:
            self.last_checked = costs.min()
        self.genomes, self._spare = self._spare, self.genomes
        self.costs, self.strengths = costs, self._strengths
        if self.has_walls:
            self.walls.follow(self.genomes, costs, self.generation, self.noisy)
        self.generation += 1

    def mutation_strength(self) -> Tensor | None:
        if self._mutated is None:
            return None
        before, after = self._mutated
        return (after[: self.sample] - before[: self.sample]).square().nanmean().sqrt()

    def _next_generation(self) -> Offspring:
        count = self.size - self.elites
        crossed, mothers = self._cross(count)
        inherited = {"strengths": self.strengths[mothers]} if self.inherits_strengths else {}
        # Handed over at each call, since an operator that kept it would keep the population from being freed.
        selecting = {"select": self._select} if self.selects_for_mutation else {}
        offspring = as_offspring(self.mutation(crossed, **inherited, **selecting))
        offspring = self.walls.reflect(offspring) if self.has_walls else offspring
        self._mutated = crossed, offspring

        if self.restart_after and self.generation % self.restart_after == 0:
            # Decided on the device: the fresh genomes are drawn whether or not they are needed.
            gain = self.last_checked - self.costs.min()
            stalled = self._stalled = gain <= self.restart_gain * self.last_checked.abs()
            offspring = Offspring(lambda old, new: new.where(stalled, old), offspring, self.space.initialise(count))

        kept = cheapest(self.costs, self.elites) if self.elites else mothers[:0]
        if inherited:
            self._strengths = torch.cat([inherited["strengths"], self.strengths[kept]])
        if self.elites and self.noisy and self.elitism == "survivors":
            return join(offspring, pick(self.genomes, kept))
        if self.elites:
            self._spare[count:], self._kept_costs = self.genomes[kept], self.costs[kept]
        return offspring

    def _parents(self, mothers: int, fathers: int) -> Sequence[Tensor]:
        if self.mating_pool is None:
            return self.selection(self.costs, mothers + fathers).split_with_sizes([mothers, fathers])
        pool = self.selection(self.costs, self.mating_pool)
        mates = torch.randint(len(pool), (fathers,), generator=self.generator, device=pool.device)
        return pool.repeat(math.ceil(mothers / len(pool)))[:mothers], pool[mates]

    def _select(self, count: int) -> Offspring:
        return pick(self.genomes, self.selection(self.costs, count))

    def _cross(self, count: int) -> tuple[Offspring, Tensor]:
        """The children, of which the last `crossover_rate` have a father too, and each one's mother."""
        crossed = round(self.crossover_rate * count)
        singles, pairs = count - crossed, math.ceil(crossed / 2) if self.twins else crossed
        mothers, fathers = self._parents(singles + pairs, pairs)
        if not pairs:
            return pick(self.genomes, mothers), mothers
        pair = pick(self.genomes, mothers[singles:]), pick(self.genomes, fathers)
        draws = self.generator.get_state() if self.twins else None
        children = as_offspring(self.crossover(*pair))
        if draws is not None:  # The same draws, with the parents exchanged, give each child's complement.
            self.generator.set_state(draws)
            children = join(children, as_offspring(self.crossover(*pair[::-1])).part(slice(crossed // 2)))
            mothers = torch.cat([mothers, fathers[: crossed // 2]])
        return join(pick(self.genomes, mothers[:singles]), children) if singles else children, mothers
