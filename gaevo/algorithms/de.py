"""Differential evolution (Storn and Price, 1997): each individual duels with a trial made from three others."""

from typing import Literal

import torch
from torch import Generator, Tensor

from gaevo.algorithms.base import PopulationAlgorithm
from gaevo.core.errors import GaevoError
from gaevo.core.offspring import Offspring, as_offspring, join, pick, stored
from gaevo.core.space import Space
from gaevo.operators.initialisation import around
from gaevo.operators.noise import Noise
from gaevo.settings.kinds import Range, Share


class DifferentialEvolution(PopulationAlgorithm):
    """A generation's rows are the trials, and then the incumbents again if the cases have changed."""

    @staticmethod
    def default_size(genes: int) -> int:
        return 128

    def __init__(
        self,
        space: Space,
        population: int,
        generator: Generator,
        noisy: bool,
        *,
        base: Literal["best", "random"],
        scale: Range,
        crossover_rate: Share,
    ) -> None:
        super().__init__(space, population, copies=3)
        if self.size < 4:
            raise GaevoError(f"population is {self.size}, but differential evolution needs at least 4.")
        self.generator, self.noise, self.noisy = generator, Noise(space.size, space.device, generator), noisy
        self.base, self.scale, self.crossover_rate = base, scale, crossover_rate
        self.places = torch.arange(space.size, device=space.device)
        self._step: Offspring | None = None

    def ask(self) -> Offspring:
        self._trials = torch.empty(self.size, self.space.size, device=self.space.device)
        if not self.generation:
            # This spreads out any gene that is the same in all, such as a bias at zero. No difference would move it.
            first = around(self.space.initialise(self.size), self.size, self.space, self.generator)
            return stored(as_offspring(first), self._trials)
        device, places = self.space.device, self.places
        base, one, other = distinct_others(self.size, 3, self.generator, device)
        if self.base == "best":
            # Whoever ties with the best is as good a base. On a plateau, a single one would gather everyone in.
            cost, best = self.costs.min(0)
            base = base.where(self.costs[base] == cost, best)
        scale = torch.empty((), device=device).uniform_(*self.scale, generator=self.generator)
        self._step = Offspring(lambda a, b: a.sub_(b).mul_(scale), pick(self.genomes, one), pick(self.genomes, other))
        chosen = self.noise.uniform(self.size, lambda draw: draw < self.crossover_rate)
        forced = torch.randint(self.space.size, (self.size, 1), generator=self.generator, device=device)

        def cross(start: Tensor, step: Tensor, incumbent: Tensor, chosen: Tensor, forced: Tensor) -> Tensor:
            return torch.where(chosen | (places == forced), start.add_(step), incumbent)

        trials = Offspring(cross, pick(self.genomes, base), self._step, self.genomes, chosen, forced)
        trials = stored(self.repaired(self.walls.reflect(trials)), self._trials)
        return join(trials, as_offspring(self.genomes)) if self.noisy else trials

    def tell(self, costs: Tensor) -> None:
        if self.generation:
            costs, incumbents = costs[: self.size], costs[self.size :] if self.noisy else self.costs
            torch.where((costs <= incumbents)[:, None], self._trials, self.genomes, out=self._trials)
            costs = torch.minimum(costs, incumbents)
        self.genomes, self.costs = self._trials, costs
        self.walls.follow(self.genomes, costs, self.generation, self.noisy)
        self.generation += 1

    def mutation_strength(self) -> Tensor | None:
        return None if self._step is None else self._step[: self.sample].square().mean().sqrt()


def distinct_others(size: int, count: int, generator: Generator, device: torch.device) -> Tensor:
    """Indices `[count, size]`. Those in a column differ from each other, and from the column's own number."""
    taken = torch.arange(size, device=device)[None]
    for _ in range(count):
        draw = torch.randint(size - len(taken), (size,), generator=generator, device=device)
        for gap in taken.sort(0).values:  # Step over what is taken, from the lowest up.
            draw += draw >= gap
        taken = torch.cat([taken, draw[None]])
    return taken[1:]
