"""The algorithms, for those who own their loop."""

import math
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor

from gaevo.algorithms.auto import Task
from gaevo.algorithms.base import Proposal
from gaevo.api.errors import in_python
from gaevo.core.answer import Evaluation
from gaevo.core.constraints import feasible_only
from gaevo.core.devices import CPU, find_device
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure, joined, ranked_scores
from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import as_offspring
from gaevo.core.state import flatten, restored
from gaevo.core.users_code import gaevo_mode, users_mode
from gaevo.engine.start import Start, checked_start
from gaevo.engine.step import Record, RunState, apply_scores
from gaevo.engine.streams import Streams, given_or_drawn
from gaevo.models.source import Source
from gaevo.problems.answers import WrongShape, checked_answer
from gaevo.problems.genes import named_genes, require_resolved, space_of_genes, start_from, values_of
from gaevo.runs.build import build_algorithm, build_restarts, chosen_algorithm
from gaevo.runs.elites import Elites, elites_in
from gaevo.runs.start import open_start
from gaevo.settings.check import Settings
from gaevo.settings.compose import from_keywords, split
from gaevo.settings.stored import users_code

SETTINGS = ("algorithm", "init", "start", "population", "seed", "device")


class AskTell:
    """`ask` for genomes, score them as you like, and `tell` the scores. Nothing is written to disk, and it pickles.

    `genes`, `kind`, `bounds`, `dtype` and `numpy` are those of `evolve`, and so are the `settings`: `algorithm`,
    `init`, `start`, `population`, `seed` and `device`. With `noisy`, survivors are asked about again. The algorithm is
    `ga` by default, whose generations keep their size.
    """

    _state: RunState
    _asked: tuple[RunState, Proposal] | None

    @gaevo_mode()
    @in_python(is_short=True)
    def __init__(
        self,
        genes: int | Mapping[str, Any] | None = None,
        *,
        maximise: bool | None = None,
        maximize: bool | None = None,
        kind: Any = "real",
        bounds: Any = None,
        dtype: str = "auto",
        numpy: bool = False,
        noisy: bool = False,
        **settings: Any,
    ) -> None:
        if strangers := [name for name in settings if name.split(".")[0] not in SETTINGS]:
            raise GaevoError(f"AskTell has no setting {strangers[0]}. It takes {', '.join(SETTINGS)}.")
        if {maximise is None, maximize is None} != {True, False} or isinstance(maximise or maximize, list):
            raise GaevoError("is a higher score better? Set maximise to true or false. AskTell has one objective.")
        is_wide = dtype == "auto" and (numpy or users_mode().dtype == torch.float64)
        own = {"genes": genes, "kind": kind, "bounds": bounds, "dtype": "float64" if is_wide else dtype, "numpy": numpy}
        maximise = maximize if maximise is None else maximise
        checked = from_keywords(
            {"problem": len, "algorithm": "ga", "maximise": maximise, "noisy": noisy}, own, settings
        )[0]
        if checked["choices"]["algorithm"] == "cma" and "algorithm.restarts" not in split(settings)[1]:
            checked["algorithm"]["restarts"] = "plain"  # The user's loop may count on one size.
        given = open_start(checked["start"])
        if isinstance(given, Source | dict):
            given = start_from(named_genes(checked["problem"]["genes"]), given)
        self.seed = given_or_drawn(checked["seed"])
        self._settings: Settings = checked | {"start": given}
        self.fitness = Measure("fitness", checked["problem"]["maximise"])
        self.generation = 0
        self._build(self._settings)
        self._start_is_due = len(self._restarts.start.genomes) > 0

    @property
    def best(self) -> Any:
        """The genome with the best score so far. Under noise that is partly luck: validate `candidates()`."""
        return self._first(self._state.record)

    @property
    def best_score(self) -> float:
        """Until something is feasible, it is the worst infinity."""
        return self.fitness.flip(feasible_only(self._state.record.cost, math.inf).item())

    @property
    def feasible(self) -> bool:
        """Whether there is a `best` that meets every constraint."""
        return math.isfinite(self.best_score)

    @property
    def infinite_genome(self) -> Any:
        """The first genome whose score was a favourable infinity, which ranks last."""
        return self._first(self._state.infinite)

    @property
    @gaevo_mode()
    def archive(self) -> Elites | None:
        """The filled cells, for an algorithm that has a grid."""
        return elites_in(self._state.algorithm, self.algorithm, self.fitness)

    @gaevo_mode()
    def ask(self) -> Any:
        """Genomes `[count, genes]`, or a list of dicts of named genes.

        Until `tell`, asking again gives the same ones. A `start` is asked about first.
        """
        if self._start_is_due:
            state, proposal = self._state, Proposal(self._restarts.start.genomes, {})
        else:
            state = self._prepared()
            proposal = self.algorithm.propose(state.algorithm, self._restarts.streams.begin(self.generation + 1)[0])
        genomes = as_genomes(as_offspring(proposal.offspring).make())
        self._asked = state, proposal._replace(offspring=genomes)
        return self._handed(genomes[: proposal.scored])

    @gaevo_mode()
    @in_python(is_short=True)
    def tell(self, scores: Any) -> None:
        """A score or an `Evaluation` for each genome of the last `ask`, in that order; or one `Evaluation` of all."""
        if self._asked is None:
            raise GaevoError("tell needs an ask before it.")
        state, proposal = self._asked
        genomes = cast(Tensor, proposal.offspring)
        if type(scores) in (list, tuple) and any(isinstance(score, Evaluation) for score in scores):
            scores = joined([checked_answer(score, (), 1, CPU) for score in scores], genomes.device)
        try:
            evaluation = checked_answer(scores, (proposal.scored,), 1, genomes.device)
        except WrongShape as error:
            wrong = str(error).partition(". ")[0].removesuffix(".")
            raise GaevoError(f"the last ask gave {proposal.scored:,} genomes, so {wrong}.") from None
        if self._start_is_due:
            scores = ranked_scores(evaluation, [self.fitness])
            self._state, self._start_is_due = state.with_records_from(genomes, scores, [self.fitness]), False
            self._restarts.start.genomes = genomes[self.fitness.cost(scores).argsort(stable=True)]
        else:
            self._state = apply_scores(self.algorithm, [self.fitness], state, proposal, genomes, evaluation)
            self.generation += 1
        self._asked = None

    @gaevo_mode()
    def candidates(self) -> Any:
        """The algorithm's own favourites: a genetic algorithm's leaders, or a strategy's centre."""
        state = self._state if self.generation else self._prepared()
        return self._handed(self.algorithm.favourites(state.algorithm))

    def __getstate__(self) -> dict[str, Any]:
        """The settings and the state, from which the rest is made again."""
        kept = {name: value for name, value in vars(self).items() if name not in ("algorithm", "_restarts", "_named")}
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
        space = space_of_genes(
            problem["genes"], device, problem["kind"], problem["bounds"], problem.get("dtype", "float32")
        )
        require_resolved(space)
        self._named = named_genes(problem["genes"])
        self._state = RunState.empty(space, torch.float64)
        start = Start(self._state.record.genomes if given is None else checked_start(given, space))
        self._restarts = build_restarts(settings, streams, space, start)
        task = Task(space, problem["noisy"], fitness=self.fitness, starts=len(start.genomes))
        self._settings = settings | chosen_algorithm(settings, task)[0]
        self.algorithm = build_algorithm(self._settings, task)
        self._asked = None

    def _handed(self, genomes: Tensor) -> Any:
        if self._named:
            return [values_of(self._named, genome) for genome in genomes.tolist()]
        genomes = self.algorithm.space.for_user(genomes.clone())
        return genomes.cpu().numpy() if self._settings["problem"].get("numpy") else users_mode().convert(genomes)

    @gaevo_mode()
    def _first(self, record: Record) -> Any:
        return self._handed(record.genome)[0] if len(record.genomes) else None
