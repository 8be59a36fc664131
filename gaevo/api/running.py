"""`evolve` and `resume`."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from gaevo.api.errors import in_python
from gaevo.api.result import Result, result_of
from gaevo.core.errors import GaevoError
from gaevo.runs.callbacks import Callback
from gaevo.runs.launch import launch, resume_run
from gaevo.settings.compose import from_keywords
from gaevo.settings.shorthand import is_fitness
from gaevo.sweeps.jobs import is_sweep
from gaevo.sweeps.running import finish

Folder = str | PathLike[str]
Choice = str | Callable[..., Any] | Mapping[str, Any] | None
Kind = Literal["real", "integer", "binary"]

ADVICE = {  # For the keywords of other libraries, whose nearest spelling here would mislead.
    **dict.fromkeys(["minimise", "minimize"], "To minimise, set maximise=False."),
    "constraints": "Let the function return gaevo.Evaluation(score, constraints=[...]).",
    "callback": "Give callbacks a list.",
    "target": "To stop at a score, set stop_at.",
    "x0": "To begin somewhere, set start.",
}


class _Default:
    def __repr__(self) -> str:
        return "default"


DEFAULT: Any = _Default()
"""Leaves a setting to the problem's config. `None` would turn a limit off."""


def evolve(
    problem: Choice = None,
    *,
    genes: int | Mapping[str, Any] | None = DEFAULT,
    bounds: Sequence[float | None] | Sequence[Sequence[float | None] | None] | None = DEFAULT,
    kind: Kind | Literal["permutation"] | Sequence[Kind] = DEFAULT,
    maximise: bool | Sequence[bool] | None = DEFAULT,
    maximize: bool | Sequence[bool] | None = DEFAULT,
    batched: bool | None = DEFAULT,
    numpy: bool | None = DEFAULT,
    dtype: Literal["auto", "float32", "float64"] = DEFAULT,
    noisy: bool | None = DEFAULT,
    model: Choice = DEFAULT,
    algorithm: Choice = DEFAULT,
    population: int | None = DEFAULT,
    start: Any = DEFAULT,
    generations: int | Literal["auto"] | None = DEFAULT,
    evaluations: int | None = DEFAULT,
    env_steps: int | None = DEFAULT,
    time_limit: float | None = DEFAULT,
    stop_at: float | None = DEFAULT,
    patience: int | None = DEFAULT,
    seed: int | None = DEFAULT,
    workers: int | Literal["auto"] = DEFAULT,
    device: str = DEFAULT,
    quiet: bool = DEFAULT,
    run_dir: Folder | Literal[False] | None = None,
    callbacks: Sequence[Callback] = (),
    **settings: Any,
) -> Result:
    """Run a search to its end.

        evolve(f, genes=10, bounds=[-5, 5], maximise=False)
        evolve("adder", seed=0, model={"hidden": [16]}, algorithm={"crossover": "blend", "elites": 16})

    Args:
        problem: A fitness function, the name of a problem, or a dict of its settings with its `name`.
        genes: How many there are, or a dict that names them. A function takes named genes as keywords.
        bounds: `[low, high]` for all the genes, or a list of those. `None` leaves a side open.
        kind: That of all the genes, or a list with an entry for each.
        maximise: Whether a higher score is better; a list, for several objectives. `maximize` is the same.
        batched: Whether the function takes a whole population, or one individual. By default both are tried.
        numpy: Whether it is given NumPy's arrays, or tensors. By default both are tried.
        dtype: That of the genes. By default it is float64 for NumPy's functions and for named genes.
        noisy: Whether one individual can score differently. By default that is found out.
        model: The network whose weights are the genes.
        algorithm: A name, a class of your own, or a dict of settings, with its `name` if that is to change.
        population: How many individuals a generation has.
        start: Where to begin: a genome, a population, a dict of named genes, a `Result` or a run folder.
        generations: A limit, as are the next five. The run ends at the first that it reaches.
        evaluations: For a fitness function, every individual that it is given counts.
        env_steps: Steps of a simulator, in the search.
        time_limit: In seconds.
        stop_at: A score that is good enough.
        patience: Generations without a better champion.
        seed: The same seed gives the same run.
        workers: Processes that score a function of one individual, or step Gymnasium's simulators.
        device: "cpu", "cuda" or "auto".
        quiet: Print nothing but warnings.
        run_dir: The run's folder. By default it is a new one under outputs/, and with `False` nothing is written.
        callbacks: Each is given a `Snapshot` after each generation, and may return `True` to end the run.
        settings: Any others of the command line.
    """
    given = {name: value for name, value in locals().items() if value is not DEFAULT}
    del given["run_dir"], given["callbacks"], given["settings"]
    with in_python(is_short=is_fitness(problem)):
        if not (run_dir is None or run_dir is False or isinstance(run_dir, str | PathLike)):
            raise GaevoError(f"run_dir is {run_dir!r}, but it must be a path, or False to write nothing.")
        if misled := [name for name in settings if name in ADVICE]:
            raise GaevoError(f'no setting "{misled[0]}". {ADVICE[misled[0]]}')
        checked, new_folder = from_keywords(given | settings)
        folder = None if run_dir is False else new_folder if run_dir is None else Path(run_dir).expanduser()
        return result_of(launch(checked, folder, shell=False, callbacks=callbacks))


def resume(run_dir: Folder, problem: Choice = None, *, callbacks: Sequence[Callback] = (), **settings: Any) -> Any:
    """Go on from a run's checkpoint, exactly as if it had never stopped.

    `settings` may change when to stop, the device, the workers, logging and checkpointing. Functions of your own
    are passed again as they were to `evolve`. It gives a `Result`; for a sweep's folder, a `Sweep`.
    """
    folder, changes = Path(run_dir).expanduser(), settings if problem is None else {"problem": problem, **settings}
    with in_python(is_short=is_fitness(problem)):
        if is_sweep(folder):
            return finish(folder, changes, shell=False)
        return result_of(resume_run(folder, changes, shell=False, callbacks=callbacks))
