"""The algorithms, for those who own their loop."""

import math
from typing import Any

from torch import Tensor

from gaevo.build import build_algorithm, set_initialiser
from gaevo.devices import find_device
from gaevo.engine.streams import Streams, given_or_drawn
from gaevo.errors import GaevoError
from gaevo.low_rank import LowRank
from gaevo.problems.base import Measure
from gaevo.problems.genes import space_of_genes
from gaevo.problems.own_fitness import checked_scores
from gaevo.settings.compose import from_keywords

SETTINGS = ("algorithm", "init", "population", "seed", "device")


class AskTell:
    """`ask` for genomes, score them as you like, and `tell` the scores. Nothing is written to disk.

    `genes`, `kind` and `bounds` are those of problem=custom, and `settings` are `SETTINGS`. With `noisy`,
    survivors are asked about again.
    """

    def __init__(
        self,
        genes: int | None = None,
        *,
        maximise: bool,
        kind: Any = "real",
        bounds: Any = None,
        noisy: bool = False,
        **settings: Any,
    ) -> None:
        if strangers := [name for name in settings if name.split(".")[0] not in SETTINGS]:
            raise GaevoError(f"AskTell has no setting {strangers[0]}. It takes {', '.join(SETTINGS)}.")
        problem = {
            "name": "custom",
            "fitness": len,
            "maximise": maximise,
            "genes": genes,
            "kind": kind,
            "bounds": bounds,
        }
        checked = from_keywords({"problem": problem, **settings})[0]
        self.seed = given_or_drawn(checked["seed"])
        self.streams = Streams(self.seed, find_device(checked["device"]))
        space = space_of_genes(genes, checked["problem"]["kind"], checked["problem"]["bounds"], self.streams.device)
        set_initialiser(checked, self.streams, space)
        self.algorithm = build_algorithm(checked, self.streams, space, noisy)
        self.fitness = Measure("fitness", maximise)
        self.best: Tensor | None = None
        """The genome with the best score so far. Under noise that is partly luck: validate `candidates()`."""
        self.best_score = self.fitness.flip(math.inf)
        self._asked: Tensor | None = None

    def ask(self) -> Tensor:
        """Genomes `[count, genes]`. Until `tell`, asking again gives the same ones."""
        self.streams.begin(self.algorithm.generation + 1)
        made: Tensor | LowRank = self.algorithm.ask().make()
        self._asked = made.written_out() if isinstance(made, LowRank) else made
        return self._asked.clone()

    def tell(self, scores: Any) -> None:
        """A score for each genome of the last `ask`, in that order."""
        if self._asked is None:
            raise GaevoError("tell needs an ask before it.")
        costs = self.fitness.cost(checked_scores(scores, (len(self._asked),), self._asked.device))
        cost, index = costs.min(0)
        if cost < self.fitness.flip(self.best_score):
            self.best, self.best_score = self._asked[index].clone(), self.fitness.flip(cost.item())
        self.algorithm.tell(costs)
        self._asked = None

    def candidates(self) -> Tensor:
        """The algorithm's own favourites: a genetic algorithm's leaders, or a strategy's centre."""
        return self.algorithm.candidates()
