"""The algorithms, for those who own their loop."""

import math
from typing import Any

import torch
from torch import Tensor

from gaevo.core.devices import find_device
from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import as_genomes
from gaevo.core.users_code import gaevo_mode, users_mode
from gaevo.engine.failures import look_elsewhere
from gaevo.engine.start import Start, checked_start
from gaevo.engine.streams import Streams, given_or_drawn
from gaevo.models.source import Source
from gaevo.problems.base import Measure
from gaevo.problems.genes import space_of_genes
from gaevo.problems.user_fitness import checked_scores
from gaevo.runs.build import build_algorithm, set_initialiser
from gaevo.runs.start import open_start
from gaevo.settings.check import Settings
from gaevo.settings.compose import from_keywords
from gaevo.settings.stored import users_code

SETTINGS = ("algorithm", "init", "start", "population", "seed", "device")


class AskTell:
    """`ask` for genomes, score them as you like, and `tell` the scores. Nothing is written to disk, and it pickles.

    `genes`, `kind` and `bounds` are those of problem=custom, and `settings` are `SETTINGS`. With `noisy`,
    survivors are asked about again.
    """

    @gaevo_mode()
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
        problem = {"name": "custom", "fitness": len, "maximise": maximise, "noisy": noisy}
        checked = from_keywords({"problem": problem | {"genes": genes, "kind": kind, "bounds": bounds}, **settings})[0]
        given = open_start(checked["start"])
        self.seed = given_or_drawn(checked["seed"])
        self._settings = checked | {"start": given.genomes if isinstance(given, Source) else given}
        self.fitness = Measure("fitness", maximise)
        self.best: Tensor | None = None
        """The genome with the best score so far. Under noise that is partly luck: validate `candidates()`."""
        self.best_score = self.fitness.flip(math.inf)
        self.infinite_genome: Tensor | None = None
        """The first genome whose score was a favourable infinity, which ranks last."""
        self._failed_in_a_row = 0
        self._asked: Tensor | None = None
        self._build(self._settings)
        self._start_is_due = len(self._start) > 0

    @gaevo_mode()
    def ask(self) -> Tensor:
        """Genomes `[count, genes]`. Until `tell`, asking again gives the same ones. A `start` is asked about first."""
        self.streams.begin(self.algorithm.generation + 1)
        self._asked = self._start if self._start_is_due else as_genomes(self.algorithm.ask().make())
        return users_mode().convert(self._asked.clone())

    @gaevo_mode()
    def tell(self, scores: Any) -> None:
        """A score for each genome of the last `ask`, in that order."""
        if (asked := self._asked) is None:
            raise GaevoError("tell needs an ask before it.")
        scores = checked_scores(scores, (len(asked),), asked.device)
        costs, convert = self.fitness.cost(scores), users_mode().convert
        cost, index = costs.min(0)
        if cost < self.fitness.flip(self.best_score):
            self.best, self.best_score = convert(asked[index].clone()), self.fitness.flip(cost.item())
        if self.infinite_genome is None and (infinite := self.fitness.flip(scores).isneginf()).any():
            self.infinite_genome = convert(asked[infinite][0])
        self._asked = None
        if self._start_is_due:
            self._start.copy_(asked[costs.argsort(stable=True)])
            self._start_is_due = False
            self.algorithm.start_at(self._start[0])
            return
        self.algorithm.tell(costs)
        self._failed_in_a_row = 0 if cost < math.inf else self._failed_in_a_row + 1
        if self._failed_in_a_row:
            best = asked[:0] if self.best is None else self.best.float()[None]
            look_elsewhere(self.algorithm, self._failed_in_a_row, best, self.streams)

    @gaevo_mode()
    def candidates(self) -> Tensor:
        """The algorithm's own favourites: a genetic algorithm's leaders, or a strategy's centre."""
        return users_mode().convert(self.algorithm.candidates())

    def __getstate__(self) -> dict[str, Any]:
        """The settings and the algorithm's state, from which the rest is made again."""
        state = {name: value for name, value in vars(self).items() if name not in ("streams", "_start")}
        settings = self._settings | {"start": self._start if len(self._start) else None}
        return state | {
            "_settings": settings,
            "algorithm": self.algorithm.state_dict(),
            "_asked": self._asked is not None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with gaevo_mode():
            self._build(self._settings)
            self.algorithm.load_state_dict(state["algorithm"])
        if state["_asked"]:
            self.ask()

    def _build(self, settings: Settings) -> None:
        problem, device, given = settings["problem"], find_device(settings["device"]), settings["start"]
        self.streams = Streams(self.seed, device, users_code=bool(users_code(settings) - {"problem.fitness"}))
        space = space_of_genes(problem["genes"], problem["kind"], problem["bounds"], device)
        self._start = torch.empty(0, space.size, device=device) if given is None else checked_start(given, space)
        set_initialiser(settings, self.streams, space, Start(self._start))
        self.algorithm = build_algorithm(settings, self.streams, space, problem["noisy"])
        self._asked = None
