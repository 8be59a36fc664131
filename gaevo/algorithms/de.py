"""Differential evolution (Storn and Price, 1997): each individual duels with a trial made from three others."""

from typing import Literal

import torch
from torch import Tensor

from gaevo.algorithms.base import Proposal, State
from gaevo.algorithms.population import PopulationAlgorithm, root_mean_square
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring, as_offspring, join, pick
from gaevo.core.space import Space
from gaevo.operators.initialisation import around
from gaevo.settings.kinds import Range, Share


class DifferentialEvolution(PopulationAlgorithm):
    """A generation's rows are the trials, and then the incumbents again if the cases have changed."""

    @staticmethod
    def default_size(genes: int) -> int:
        return 128

    def __init__(
        self, space: Space, population: int, *, base: Literal["best", "random"], scale: Range, crossover_rate: Share
    ) -> None:
        super().__init__(space, population, copies=4, has_walls=True)
        if self.size < 4:
            raise GaevoError(f"population is {self.size}, but differential evolution needs at least 4.")
        self.base, self.scale, self.crossover_rate = base, scale, crossover_rate
        self.places = torch.arange(space.size, device=space.device)

    def ask(self, state: State, draws: Draws) -> Proposal:
        if "costs" not in state:
            # This spreads out any gene that is the same in all, such as a bias at zero. No difference would move it.
            state = {"genomes": around(state["genomes"], self.size, self.space, draws)}
        return super().ask(state, draws)

    def breed(self, state: State, draws: Draws) -> Proposal:
        genomes, places = state["genomes"], self.places
        base, steps = self._steps(state, draws)
        chosen = Noise(self.space.size, draws).uniform(self.size, lambda draw: draw < self.crossover_rate)
        forced = draws.integers(self.space.size, self.size, 1)

        def cross(start: Tensor, step: Tensor, incumbent: Tensor, chosen: Tensor, forced: Tensor) -> Tensor:
            return torch.where(chosen | (places == forced), start.add_(step), incumbent)

        trials = self.contained(state, Offspring(cross, pick(genomes, base), steps, genomes, chosen, forced))
        return Proposal(join(trials, as_offspring(genomes)) if self.noisy else trials, {})

    def survive(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        if "costs" not in state:
            return {"genomes": genomes, "costs": costs}
        trials, incumbents = costs[: self.size], costs[self.size :] if self.noisy else state["costs"]
        winners = torch.where((trials <= incumbents)[:, None], genomes[: self.size], state["genomes"])
        return {"genomes": winners, "costs": trials.minimum(incumbents)}

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        strength = root_mean_square(self._steps(state, draws)[1][: self.sample_size])
        return super().statistics(state, draws) | {"mutation_strength": strength}

    def _steps(self, state: State, draws: Draws) -> tuple[Tensor, Offspring]:
        """Whom each trial starts from, and its step."""
        base, one, other = distinct_others(self.size, 3, draws)
        if self.base == "best":
            # Whoever ties with the best is as good a base. On a plateau, a single one would gather everyone in.
            cost, best = state["costs"].min(0)
            base = base.where(state["costs"][base] == cost, best)
        scale = draws.uniform(1).mul_(self.scale[1] - self.scale[0]).add_(self.scale[0])
        parents = pick(state["genomes"], one), pick(state["genomes"], other)
        return base, Offspring(lambda a, b: a.sub_(b).mul_(scale), *parents)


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
