"""What the engine asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch import Tensor

from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import Offspring, as_offspring
from gaevo.core.space import Space

State = dict[str, Any]
"""All that an algorithm remembers, as tensors by name."""

Initial = Callable[[int], Tensor]
"""Gives that many starting genomes, `[count, genes]`."""

SET_BY_THE_RUN = ("noisy", "may_overwrite")


class Proposal(NamedTuple):
    """What `ask` may return in place of plain genomes."""

    offspring: Offspring | Tensor
    notes: State
    """Entries that `tell` finds in its state, and that it need not keep."""
    unscored: int = 0
    """How many of the last rows need no score, since the algorithm knows theirs."""

    @property
    def scored(self) -> int:
        return len(self.offspring) - self.unscored


class Algorithm(ABC):
    """A search as pure functions of a state. They are written for one run, and never change `self` or their state."""

    noisy = False
    """Whether scores change from one generation to the next. The run sets this."""
    objectives = 1
    """How many it handles at once. With more than one, `tell` is given costs `[P, objectives]`."""
    keeps_genomes = True
    """Whether `tell` needs the genomes. If not, they are never all in memory, and it is given no rows."""
    has_individuals = False
    """Whether its state is a population, whose costs it lacks until they are scored."""
    reads_constraints = False
    """Whether `tell` is to find any `constraints` in its state, and the `raw_costs` that take no account of them."""
    reads_descriptors = False
    """Whether `tell` is to find any `descriptors` in its state."""
    ends_by_itself = False
    """Whether `is_finished` stands in for the default number of generations."""
    islands = 1
    has_run_axis = False
    """Whether it uses the run axis itself, so that a sweep cannot batch it."""
    compiles = True
    """Whether its generations can run inside a compiled loop, and gain by that."""
    on_host = False
    """Whether it reads values in Python, so that runs can be neither batched nor replayed on a GPU."""
    overwrites: tuple[str, ...] = ()
    """Entries of its state that are too large to copy, and that `tell` writes into if it `may_overwrite`."""
    may_overwrite = False
    review_every: int | None = None
    """Generations between calls of `review`; 10, if a subclass has that method and does not say."""

    def __init__(self, space: Space, population: int, floats: int = 0) -> None:
        """`floats` is how many numbers it needs room for."""
        require_memory(
            floats * space.dtype.itemsize // 4 + 32 * population,  # Costs, ranks and indices.
            space.device,
            f"a population of {population:,} with {space.size:,} genes",
            "Lower population or the number of genes (model.hidden), or use algorithm=low_rank_es.",
        )
        self.space, self.size, self.floats = space, population, floats
        self.row_size = space.size  # How many numbers describe an individual.
        if type(self).review is not Algorithm.review:
            self.review_every = self.review_every or 10

    @property
    def on_an_island(self) -> "Algorithm":
        """The algorithm that the user chose. With several islands, this one holds it."""
        return self

    @staticmethod
    def default_size(genes: int) -> int:
        return 256

    @staticmethod
    def least_size(**settings: Any) -> int:
        """The smallest population that is worth having, with these settings."""
        return 8

    @abstractmethod
    def init(self, initial: Initial) -> State:
        """The state at the start, and at every restart."""

    @abstractmethod
    def ask(self, state: State, draws: Draws) -> Tensor | Proposal:
        """The genomes `[P, genes]` to score."""

    @abstractmethod
    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        """The next state, from the `costs` `[P]` of those genomes. Lower is better, and a failure is `+inf`."""

    @abstractmethod
    def candidates(self, state: State) -> Tensor:
        """The few genomes `[count, genes]` that deserve validation, the likeliest first."""

    def review(self, state: State) -> tuple[State, Tensor | bool]:
        """The state to go on with, and whether to restart instead."""
        return state, False

    def restart(self, state: State, initial: Initial) -> State:
        """The state to go on with, once `review` has asked for a restart."""
        return self.init(initial)

    def is_finished(self, state: State) -> bool:
        """Whether there is little more to gain. It is asked at each validation, if the user has set no limit."""
        return False

    def most_rows(self, state: State) -> int:
        """The most individuals that a generation may score, from this state or the restart that follows it."""
        return 2 * self.size

    def with_migrants(self, state: State, neighbour: State, is_last: Tensor) -> State:
        """An island's state after a migration. With no individuals to take in, the last becomes like its neighbour."""
        return {name: neighbour[name].where(is_last, value) for name, value in state.items()}

    def relocate(self, state: State, initial: Initial) -> State:
        """The state from which to look elsewhere, when no score has been finite for a while."""
        return self.init(initial)

    def population(self, state: State, draws: Draws) -> Tensor:
        """A row for each individual. An algorithm that keeps none gives those that it would score next."""
        return as_genomes(as_offspring(self.propose(state, draws).offspring).make())

    def population_costs(self, state: State, costs: Tensor) -> Tensor:
        """What the curves show, from the state after `tell` and the `costs` that it was given."""
        return costs

    def progress(self, state: State) -> dict[str, Tensor]:
        """Figures for the history, by name, from the state after `tell`. They must be cheap, and always the same."""
        return {}

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        """Figures for the dashboard, by name. The `draws` are those of the next generation."""
        return {}

    def notices(self, state: State) -> list[str]:
        """What the user should hear of. Each is said once, as soon as it comes up."""
        return []

    def front(self, state: State) -> list[tuple[Tensor, Tensor]]:
        """With several objectives, `candidates` and their costs in each."""
        return []

    def propose(self, state: State, draws: Draws) -> Proposal:
        """`ask`, as the engine calls it. Plain genomes are checked, and put within their bounds."""
        if isinstance(asked := self.ask(state, draws), Proposal):
            return asked
        return Proposal(self._legal(asked, "ask"), {})

    def favourites(self, state: State) -> Tensor:
        """`candidates`, as the engine calls it."""
        return self._legal(self.candidates(state), "candidates")

    @contextmanager
    def overwriting(self) -> Iterator[None]:
        """For a stretch of the search, which sees to it that nothing else shares memory with what it `overwrites`."""
        self.may_overwrite = True
        try:
            yield
        finally:
            self.may_overwrite = False

    def _legal(self, genomes: object, method: str) -> Tensor:
        return self.space.repair(self.space.checked(genomes, f"the algorithm's {method}").clone())


def attributes(algorithm: Algorithm) -> dict[str, Any]:
    """Its numbers and tensors, in a form that shows whether one has been replaced or written to."""
    own = vars(algorithm.on_an_island)
    values = {name: x for name, x in own.items() if name not in SET_BY_THE_RUN and isinstance(x, int | float | Tensor)}
    return {name: (id(x), x._version) if isinstance(x, Tensor) else repr(x) for name, x in values.items()}


def checked_state(state: object, method: str) -> State:
    """Anything but tensors would be lost in a checkpoint, or be frozen in a compiled loop."""
    if not isinstance(state, dict):
        raise GaevoError(f"the algorithm's {method} must return a dict of tensors, not a {type(state).__name__}.")
    for name, value in state.items():
        if not isinstance(value, Tensor):
            raise GaevoError(f'an algorithm\'s state holds only tensors, but "{name}" is a {type(value).__name__}.')
    return state
