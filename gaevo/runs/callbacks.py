"""The user's own observers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from gaevo.core.constraints import feasible_only
from gaevo.core.users_code import GAEVO, restore_global_generators, users_mode
from gaevo.engine.search import Search
from gaevo.models.assembly import handed_over


class Snapshot:
    """What a callback is shown after a generation. Tensors are copies, on the CPU.

    It has the `generation`, `evaluations` and `seconds` so far, and the champion's `validation` score, if there is one.
    """

    def __init__(self, search: Search) -> None:
        self._search, self._mode = search, users_mode()
        self.generation, self.evaluations, self.seconds = search.generation, search.evaluations, search.seconds
        self.validation = search.archive.score

    @property
    def scores(self) -> Tensor:
        """The population's fitness. A failure, or an infeasible individual, has the worst infinity."""
        costs = feasible_only(self._search.state.costs, math.inf)
        return self._mode.convert(self._search.problem.fitness.flip(costs).to("cpu", copy=True))

    @property
    def genomes(self) -> Tensor:
        """`[P, genes]`: those that have the `scores`."""
        genomes = GAEVO.call(self._search.genomes)
        restore_global_generators()
        return self._mode.convert(self._search.problem.space.for_user(genomes).to("cpu", copy=True))

    @property
    def metrics(self) -> dict[str, float]:
        """This generation's in the history, from an `Evaluation`, and the algorithm's own, such as `coverage`."""
        state = self._search.state
        return {name: value.item() for name, value in (state.progress | state.metrics).items()}

    @property
    def best(self) -> Any:
        """The champion, as in `Result.best`; `None` until the first validation."""
        members = self._search.archive.members
        best = self._search.problem.best(members[0]) if len(members) else None
        return self.model if best is None else self._mode.convert(best)

    @property
    def model(self) -> Any:
        """The champion, as in `Result.model`; `None` until the first validation."""
        members = self._search.archive.members
        if not len(members):
            return None
        return self._mode.convert(handed_over(GAEVO.call(self._search.problem.champion, members[0].clone())))


Callback = Callable[[Snapshot], object]


class Callbacks:
    """An observer. A callback that returns `True` ends the run."""

    def __init__(self, callbacks: Callback | Sequence[Callback]) -> None:
        self.callbacks, self.stopped = [callbacks] if callable(callbacks) else callbacks, False

    def __call__(self, search: Search) -> None:
        if not search.generation or search.validation_due:  # It is called once the validation has been held.
            return
        restore_global_generators()
        for callback in self.callbacks:
            answer = users_mode().call(callback, Snapshot(search))
            # NumPy's and PyTorch's booleans count too, but not whatever a logging call happens to return.
            self.stopped |= (answer.item() if getattr(answer, "shape", None) == () else answer) is True  # type: ignore[attr-defined]
