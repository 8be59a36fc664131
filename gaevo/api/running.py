"""`evolve` and `resume`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from gaevo.algorithms.base import Algorithm, State
from gaevo.core.users_code import gaevo_mode, users_mode
from gaevo.engine.streams import Streams
from gaevo.models.assembly import unwrapped
from gaevo.runs.callbacks import Callback
from gaevo.runs.folder import HISTORY
from gaevo.runs.history import read_history
from gaevo.runs.launch import launch, resume_run
from gaevo.runs.running import Ending
from gaevo.settings.compose import from_keywords
from gaevo.sweeps.jobs import is_sweep
from gaevo.sweeps.running import finish

Folder = str | PathLike[str]
Choice = str | Callable[..., Any] | Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Result:
    """A finished run: the fields of its result.json, and the things that were evolved."""

    objective: float
    objective_error: float
    objective_name: str
    maximise: bool
    validation: float
    metrics: dict[str, float]
    sample: str
    design: dict[str, Any] | None
    front: list[dict[str, Any]] | None = field(repr=False)
    genes: int
    data_checksum: int | None
    generations: int
    evaluations: int
    non_finite: int
    seconds: float
    compile_seconds: float
    stop_reason: str
    seed: int
    device: str
    run_dir: Path
    model: Any = field(repr=False)
    """The champion, on the CPU: an `nn.Module` in eval mode, or the genome where there is no network."""
    genome: Tensor = field(repr=False)
    history: dict[str, np.ndarray] = field(repr=False)
    """The columns of history.csv."""
    _population: Tensor | Callable[[], Tensor] = field(repr=False)
    start: float | None = None
    calls: int | None = None
    infinite_genome: list[float] | None = None
    notices: list[str] = field(default_factory=list)

    def __fspath__(self) -> str:
        """So that a result serves wherever its run folder does."""
        return str(self.run_dir)

    @cached_property
    def population(self) -> Tensor:
        """The last generation, or for an evolution strategy the one that it would score next."""
        return self._population() if callable(self._population) else self._population

    def __getstate__(self) -> dict[str, Any]:
        """A strategy draws its population only when asked, and the means to do that do not pickle."""
        return vars(self) | {"_population": self.population}


def evolve(
    problem: Choice = None, *, run_dir: Folder | None = None, callbacks: Sequence[Callback] = (), **settings: Any
) -> Result:
    """Run a search to its end, in `run_dir` or in a new folder under outputs/.

    The settings are those of the command line. A group takes a name, a function of your own, or a
    dict of its settings, with its `name` if that is to change:

        evolve("adder", seed=0, model={"hidden": [16]}, algorithm={"selection": "roulette", "elites": 4})

    Each of the `callbacks` is given a `Snapshot` after each generation, and may return `True` to end the run.
    """
    checked, new_folder = from_keywords({"problem": problem, **settings})
    folder = new_folder if run_dir is None else Path(run_dir).expanduser()
    return _result(launch(checked, folder, shell=False, callbacks=callbacks))


def resume(run_dir: Folder, *, callbacks: Sequence[Callback] = (), **settings: Any) -> Any:
    """Go on from a run's checkpoint, exactly as if it had never stopped.

    `settings` may change when to stop, the device, logging and checkpointing. Functions of your own
    are passed again as they were to `evolve`. It gives a `Result`; for a sweep's folder, a `Sweep`.
    """
    folder = Path(run_dir).expanduser()
    if is_sweep(folder):
        return finish(folder, settings, shell=False)
    return _result(resume_run(folder, settings, shell=False, callbacks=callbacks))


@gaevo_mode()
def _result(ending: Ending) -> Result:
    search, genome, figures, folder, _ = ending.announce()
    algorithm, ranks, mode = search.algorithm, search.ranks, users_mode()
    is_kept = algorithm.has_individuals and search.generation > 0
    state = (search.state if is_kept else search.prepared()).algorithm
    draw = partial(_population, algorithm, state, search.streams, search.generation)
    return Result(
        **figures,
        run_dir=folder,
        model=mode.convert(unwrapped(search.problem.champion(genome.to(search.streams.device)))),
        genome=mode.convert(genome),
        _population=mode.convert(state["genomes"].flatten(0, -2).cpu()) if is_kept else draw,
        history=ranks.broadcast({} if ranks.rank else read_history(folder / HISTORY, figures["generations"])),
    )


@gaevo_mode()
def _population(algorithm: Algorithm, state: State, streams: Streams, generation: int) -> Tensor:
    return users_mode().convert(algorithm.population(state, streams.begin(generation + 1)[0]).cpu())
