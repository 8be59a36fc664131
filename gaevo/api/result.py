"""What `evolve` and `resume` return."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from gaevo.algorithms.base import Algorithm, State
from gaevo.core.errors import GaevoError
from gaevo.core.users_code import gaevo_mode, users_mode
from gaevo.engine.streams import Streams
from gaevo.models.assembly import handed_over
from gaevo.runs.elites import Elites, elites_of
from gaevo.runs.folder import HISTORY
from gaevo.runs.history_file import read_history
from gaevo.runs.running import Ending


@dataclass(frozen=True, eq=False)
class Result:
    """A finished run: the fields of its result.json, and the things that were evolved."""

    objective: float
    """The champion's test score."""
    objective_error: float
    """The standard error of that."""
    objective_name: str
    """What the objective measures, such as "accuracy"."""
    maximise: bool
    """Whether a higher objective is better."""
    validation: float
    """The champion's validation score."""
    metrics: dict[str, float]
    """Its other test scores, by name."""
    sample: str
    """One line that shows it at work."""
    design: dict[str, Any] | None
    """What its genome stands for: named genes, or an architecture."""
    front: list[dict[str, Any]] | None = field(repr=False)
    """With several objectives, the scores of each member of the front."""
    genes: int
    """How many a genome has."""
    data_checksum: int | None
    """That of a table's rows, by which resuming knows them."""
    generations: int
    """How many the search ran."""
    evaluations: int
    """The individuals that the search scored."""
    non_finite: int
    """How many of their scores were NaN or infinite."""
    seconds: float
    """The time of the search, without compiling."""
    compile_seconds: float
    """The time of compiling, since the run was last resumed."""
    stop_reason: str
    """The limit that ended it; or "callback", "finished" or "no_finite_score"."""
    seed: int
    """The one that was given or drawn."""
    device: str
    """Where it ran."""
    run_dir: Path | None
    """Its folder, if it has one."""
    model: Any = field(repr=False)
    """The champion, on the CPU: an `nn.Module` in eval mode, or the genome where there is no network."""
    best: Any = field(repr=False)
    """The champion as a fitness function is given one individual: a dict of named genes, an array, or as `model`."""
    genome: Tensor = field(repr=False)
    """The champion's genes."""
    history: dict[str, np.ndarray] = field(repr=False)
    """The columns of history.csv."""
    _population: Tensor | Callable[[], Tensor] = field(repr=False)
    fitness_name: str = "fitness"
    """What the score that steered the search measures."""
    fitness_maximise: bool | None = None
    """Whether a higher fitness is better."""
    feasible: bool = True
    """Whether the champion meets every constraint."""
    constraints: list[float] | None = None
    """The champion's value of each."""
    start: float | None = None
    """The validation score of the starting point, if there was one."""
    calls: int | None = None
    """Every individual that a fitness function was given, for validation and the test too."""
    env_steps: int | None = None
    """The steps of a simulator that the search took, without those of validation and the test."""
    archive: Elites | None = None
    """The filled cells, for an algorithm that has a grid."""
    wiring: dict[str, int] | None = None
    """The champion's `hidden` nodes and `links`, if those have evolved."""
    infinite_genome: list[float] | None = None
    """The first genome whose score was a favourable infinity, which ranks last."""
    notices: list[str] = field(default_factory=list)
    """What the run left out or assumed."""

    def __fspath__(self) -> str:
        """So that a result serves wherever its run folder does."""
        if self.run_dir is None:
            raise GaevoError("this Result has no run folder, since it was made with run_dir=False.")
        return str(self.run_dir)

    @property
    def maximize(self) -> bool:
        """The same as `maximise`."""
        return self.maximise

    @cached_property
    def population(self) -> Tensor:
        """The last generation, or for an evolution strategy the one that it would score next."""
        return self._population() if callable(self._population) else self._population

    def __getstate__(self) -> dict[str, Any]:
        """A strategy draws its population only when asked, and the means to do that do not pickle."""
        return vars(self) | {"_population": self.population}


@gaevo_mode()
def result_of(ending: Ending) -> Result:
    search, genome, figures, folder, _, history = ending.announce()
    algorithm, ranks, mode = search.algorithm, search.ranks, users_mode()
    is_kept = algorithm.has_individuals and search.generation > 0
    problem = search.problem
    if (elites := elites_of(search)) is not None:
        elites = replace(elites, genomes=mode.convert(problem.space.for_user(elites.genomes)))
    if is_kept:
        population = mode.convert(problem.space.for_user(search.genomes().cpu()))
    else:
        population = partial(_population, algorithm, search.prepared().algorithm, search.streams, search.generation)
    if algorithm.overwrites and problem.space.is_large:
        population = population()
        search.release()
    model, best = mode.convert(handed_over(problem.champion(genome.to(search.streams.device)))), problem.best(genome)
    if folder:
        history = ranks.broadcast({} if ranks.rank else read_history(folder / HISTORY, figures["generations"]))
    return Result(
        **{name: figure for name, figure in figures.items() if name != "archive"},
        archive=elites,
        run_dir=folder,
        model=model,
        best=model if best is None else mode.convert(best),
        genome=mode.convert(problem.space.for_user(problem.genome_in(genome))),
        _population=population,
        history=history or {},
    )


@gaevo_mode()
def _population(algorithm: Algorithm, state: State, streams: Streams, generation: int) -> Tensor:
    genomes = algorithm.population(state, streams.begin(generation + 1)[0])
    return users_mode().convert(algorithm.space.for_user(genomes.cpu()))
