"""Where new genomes come from: at the start, when an algorithm restarts, and when no score was finite."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from gaevo.algorithms.base import Algorithm, Initial, checked_state
from gaevo.core.draws import Draws
from gaevo.core.space import Space
from gaevo.engine.start import Start
from gaevo.engine.step import RunState
from gaevo.engine.streams import Streams
from gaevo.operators.initialisation import around

MOST_IN_A_ROW = 100  # Generations with no finite score, before the run gives up.
RETURN_AFTER = 10  # Of those, before the search goes back to the best place that it knows.


class Restarts:
    """These happen on the host, between two stretches. With no `init`, genomes are drawn around the `start`."""

    def __init__(self, space: Space, streams: Streams, start: Start, init: Callable[..., Tensor] | None) -> None:
        self.space, self.streams, self.start, self.init = space, streams, start, init

    def initial(self, generation: int) -> Initial:
        return partial(self._initial, self.streams.begin_afresh(generation))

    def applied(
        self, algorithm: Algorithm, state: RunState, generation: int, failing: bool, champion: Tensor | None = None
    ) -> RunState:
        """The state to go on from after that many generations. `failing` says that the last had no finite score."""

        def restarted(fresh: object) -> RunState:
            return state._replace(algorithm=checked_state(fresh, "init"))

        if not generation:
            return restarted(algorithm.init(self.initial(0)))
        if failing and not state.costs.isfinite().any():  # Otherwise there are survivors to go on from.
            failed, best = int(state.failed_in_a_row), state.record.genomes if champion is None else champion[None]
            if failed % RETURN_AFTER == 0 or (failed == generation and not len(best)):
                elsewhere = partial(self._elsewhere, self.streams.begin_afresh(generation), best, failed)
                return restarted(algorithm.relocate(state.algorithm, elsewhere))
        if not algorithm.review_every or generation % algorithm.review_every:
            return state
        reviewed, restarts = algorithm.review(state.algorithm)
        if restarts:
            return restarted(algorithm.restart(reviewed, self.initial(generation)))
        return state._replace(algorithm=checked_state(reviewed, "review"))

    def _initial(self, draws: Draws, count: int) -> Tensor:
        if self.init is None:
            return around(self.start.genomes, count, self.space, draws)
        return self.space.repair(self.init(count, draws=draws))

    def _elsewhere(self, draws: Draws, best: Tensor, failed: int, count: int) -> Tensor:
        if len(best):
            return around(best, count, self.space, draws)
        # Nothing says how far away the finite scores are, so the distance goes round from near to far.
        points = self._initial(draws, count) / self.space.units
        return self.space.fold(points.add_(draws.normal(*points.shape), alpha=2 ** (failed % 10 - 3)))
