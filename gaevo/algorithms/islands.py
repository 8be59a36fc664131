"""The island model (Cohoon et al., 1987): populations evolve apart, and now and then pass their best round a ring."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm, Initial, Proposal, State, checked_state
from gaevo.algorithms.walls import LEADERS
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import as_offspring
from gaevo.core.run_axis import RunAxis, batched, mapped, one_run, stacked


class Islands(Algorithm):
    """Its state is that of the algorithm on `each` island, along the run axis. A problem sees all their rows at once.

    `islands.lowest` is each island's lowest cost in the last generation, whose number is `islands.generation`.
    """

    keeps_genomes = False  # Each island's are among the notes.
    has_run_axis = True

    def __init__(self, each: Algorithm, count: int, migrate_every: int, is_users: bool) -> None:
        """With `is_users`, the user's code takes part, and it is called for one island after another."""
        if each.objectives > 1:
            raise GaevoError(
                f"islands is {count}, but exchanging their best takes one objective, as with algorithm=ga."
            )
        if each.reads_descriptors:
            raise GaevoError(f"islands is {count}, but this algorithm fills one grid. Raise population instead.")
        if each.overwrites:
            raise GaevoError(f"islands is {count}, but they would write out every individual of so large a network.")
        if each.on_host:
            raise GaevoError(f"islands is {count}, but this algorithm's generations differ in size. Leave islands out.")
        self.each, self.islands, self.migrate_every = each, count, migrate_every
        floats = count * (each.floats + 3 * each.size * each.space.size)
        require_memory(floats, each.space.device, f"{count:,} islands of {each.size:,}", "Lower islands or population.")
        super().__init__(each.space, count * each.size, floats)
        self.axis = None if is_users else RunAxis(count, is_exact=False)
        self.compiles, self.has_individuals = each.compiles, each.has_individuals
        self.review_every = math.gcd(migrate_every, each.review_every or 0)

    @property
    def on_an_island(self) -> Algorithm:
        return self.each

    @property
    def noisy(self) -> bool:
        return self.each.noisy

    @noisy.setter
    def noisy(self, noisy: bool) -> None:
        self.each.noisy = noisy

    def init(self, initial: Initial) -> State:
        state = stacked([checked_state(self.each.init(initial), "init") for _ in range(self.islands)])
        zeros = torch.zeros(self.islands, device=self.space.device)
        return state | {"islands.lowest": zeros, "islands.generation": zeros.long()}

    def ask(self, state: State, draws: Draws) -> Proposal:
        def ask(own: State, draws: Draws) -> tuple[Tensor, State, int]:
            proposal = self.each.propose(own, draws)
            return as_genomes(as_offspring(proposal.offspring).make()), proposal.notes, proposal.scored

        genomes, notes, scored = self._on_each(ask, _inner(state), draws=draws)
        generation = torch.zeros_like(state["islands.generation"]) + draws.generation
        notes |= {"islands.genomes": genomes, "islands.generation": generation}
        return Proposal(genomes[:, :scored].flatten(0, 1), notes)

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        def tell(own: State, genomes: Tensor, costs: Tensor) -> tuple[State, Tensor]:
            after = checked_state(self.each.tell(own, genomes, costs.clone()), "tell")
            return after, self.each.population_costs(after, costs).min()

        after, lowest = self._on_each(tell, _inner(state), state["islands.genomes"], costs.view(self.islands, -1))
        return after | {"islands.lowest": lowest, "islands.generation": state["islands.generation"]}

    def review(self, state: State) -> tuple[State, Tensor | bool]:
        generation, restarts = int(state["islands.generation"][0]), False
        if self.each.review_every and generation % self.each.review_every == 0:
            reviewed, marks = self._on_each(self._review, _inner(state))
            # A fresh population has no costs yet, and so cannot lie in one tensor with those that have.
            state, restarts = state | reviewed, marks.all() if self.has_individuals else marks.any()
            if restarts:
                return state | {"islands.restarts": marks}, True
        if generation % self.migrate_every == 0:
            is_last = torch.arange(self.islands, device=self.space.device) == state["islands.lowest"].argmax()
            neighbours = mapped(lambda x: x.roll(1, 0), _inner(state))
            state = state | self._on_each(self.each.with_migrants, _inner(state), neighbours, is_last)
        return state, False

    def restart(self, state: State, initial: Initial) -> State:
        fresh, marks = self.init(initial), state["islands.restarts"]
        if marks.all():
            return fresh
        return {name: x.where(marks.view(-1, *[1] * (x.dim() - 1)), state[name]) for name, x in fresh.items()}

    def relocate(self, state: State, initial: Initial) -> State:
        islands = (one_run(_inner(state), n) for n in range(self.islands))
        relocated = stacked([self.each.relocate(own, initial) for own in islands])
        return relocated | {name: x for name, x in state.items() if name.startswith("islands.")}

    def candidates(self, state: State) -> Tensor:
        """The islands' favourites in turn, from the best island."""
        favourites = self._on_each(self.each.favourites, _inner(state))
        return favourites[state["islands.lowest"].argsort(stable=True)].transpose(0, 1).flatten(0, 1)[:LEADERS]

    def population(self, state: State, draws: Draws) -> Tensor:
        return self._on_each(self.each.population, _inner(state), draws=draws).flatten(0, 1)

    def population_costs(self, state: State, costs: Tensor) -> Tensor:
        return self._on_each(self.each.population_costs, _inner(state), costs.view(self.islands, -1)).flatten()

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        """The means over the islands."""
        figures = self._on_each(self.each.statistics, _inner(state), draws=draws)
        return {name: torch.as_tensor(values).double().mean() for name, values in figures.items()}

    def _review(self, own: State) -> tuple[State, Tensor]:
        reviewed, restarts = self.each.review(own)
        return checked_state(reviewed, "review"), torch.as_tensor(restarts, device=self.space.device)

    def _on_each(self, function: Callable[..., Any], *arguments: Any, draws: Draws | None = None) -> Any:
        """Every tensor among the `arguments` and in the result has an axis of islands. Any `draws` are passed last."""
        if self.axis:
            return self.axis.over(
                function, *arguments, *[draws.shared_out(self.islands).through(batched)] if draws else []
            )
        results = []
        for n in range(self.islands):
            results.append(function(*one_run(arguments, n), *[draws.shared_out(self.islands, n)] if draws else []))
        if any(mapped(Tensor.size, result) != mapped(Tensor.size, results[0]) for result in results):
            raise GaevoError(
                "islands lie in one tensor, so the algorithm must give each the same shapes. Use islands=1."
            )
        return stacked(results)


def _inner(state: State) -> State:
    return {name: value for name, value in state.items() if not name.startswith("islands.")}
