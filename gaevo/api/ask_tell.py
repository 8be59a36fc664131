"""The algorithms, for those who own their loop."""

from typing import Any, cast

import torch
from torch import Tensor

from gaevo.algorithms.base import Proposal
from gaevo.core.devices import find_device
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure
from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import as_offspring
from gaevo.core.state import flatten, restored
from gaevo.core.users_code import gaevo_mode, users_mode
from gaevo.engine.start import Start, checked_start
from gaevo.engine.step import Record, RunState, apply_scores
from gaevo.engine.streams import Streams, given_or_drawn
from gaevo.models.source import Source
from gaevo.problems.genes import space_of_genes
from gaevo.problems.user_fitness import checked_scores
from gaevo.runs.build import build_algorithm, build_restarts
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

    _state: RunState
    _asked: tuple[RunState, Proposal] | None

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
        self.generation = 0
        self._build(self._settings)
        self._start_is_due = len(self._restarts.start.genomes) > 0

    @property
    def best(self) -> Tensor | None:
        """The genome with the best score so far. Under noise that is partly luck: validate `candidates()`."""
        return _first(self._state.record)

    @property
    def best_score(self) -> float:
        return self.fitness.flip(self._state.record.cost.item())

    @property
    def infinite_genome(self) -> Tensor | None:
        """The first genome whose score was a favourable infinity, which ranks last."""
        return _first(self._state.infinite)

    @gaevo_mode()
    def ask(self) -> Tensor:
        """Genomes `[count, genes]`. Until `tell`, asking again gives the same ones. A `start` is asked about first."""
        if self._start_is_due:
            state, proposal = self._state, Proposal(self._restarts.start.genomes, {})
        else:
            state = self._prepared()
            proposal = self.algorithm.propose(state.algorithm, self._restarts.streams.begin(self.generation + 1)[0])
        genomes = as_genomes(as_offspring(proposal.offspring).make())
        self._asked = state, proposal._replace(offspring=genomes)
        return users_mode().convert(genomes[: proposal.scored].clone())

    @gaevo_mode()
    def tell(self, scores: Any) -> None:
        """A score for each genome of the last `ask`, in that order."""
        if self._asked is None:
            raise GaevoError("tell needs an ask before it.")
        state, proposal = self._asked
        genomes = cast(Tensor, proposal.offspring)
        scores = checked_scores(scores, (proposal.scored,), genomes.device)
        if self._start_is_due:
            self._state, self._start_is_due = state.with_records_from(genomes, scores, [self.fitness]), False
            self._restarts.start.genomes = genomes[self.fitness.cost(scores).argsort(stable=True)]
        else:
            self._state = apply_scores(self.algorithm, [self.fitness], state, proposal, genomes, scores)
            self.generation += 1
        self._asked = None

    @gaevo_mode()
    def candidates(self) -> Tensor:
        """The algorithm's own favourites: a genetic algorithm's leaders, or a strategy's centre."""
        state = self._state if self.generation else self._prepared()
        return users_mode().convert(self.algorithm.favourites(state.algorithm))

    def __getstate__(self) -> dict[str, Any]:
        """The settings and the state, from which the rest is made again."""
        kept = {name: value for name, value in vars(self).items() if name not in ("algorithm", "_restarts")}
        start = self._restarts.start.genomes
        settings = self._settings | {"start": start if len(start) else None}
        return kept | {
            "_settings": settings,
            "_state": flatten({"state": self._state}),
            "_asked": self._asked is not None,
        }

    def __setstate__(self, kept: dict[str, Any]) -> None:
        vars(self).update(kept)
        with gaevo_mode():
            self._build(self._settings)
            self._state = restored(self._state, kept["_state"], self.algorithm.space.device, "state")
        if kept["_asked"]:
            self.ask()

    def _prepared(self) -> RunState:
        return self._restarts.applied(self.algorithm, self._state, self.generation, bool(self._state.failed_in_a_row))

    def _build(self, settings: Settings) -> None:
        problem, device, given = settings["problem"], find_device(settings["device"]), settings["start"]
        streams = Streams(self.seed, device, users_code=bool(users_code(settings) - {"problem.fitness"}))
        space = space_of_genes(problem["genes"], device, problem["kind"], problem["bounds"])
        start = Start(torch.empty(0, space.size, device=device) if given is None else checked_start(given, space))
        self._restarts = build_restarts(settings, streams, space, start)
        self.algorithm = build_algorithm(settings, space, problem["noisy"])
        self._state = RunState.empty(space, torch.float64)
        self._asked = None


@gaevo_mode()
def _first(record: Record) -> Tensor | None:
    return users_mode().convert(record.genome[0].clone()) if len(record.genomes) else None
