"""`evolve` and `resume`."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from gaevo.build import build
from gaevo.devices import find_device
from gaevo.engine.champion import Champion
from gaevo.engine.search import Search
from gaevo.errors import GaevoError, say
from gaevo.models.assembly import unwrapped
from gaevo.runs.callbacks import Callback
from gaevo.runs.conduct import conduct
from gaevo.runs.folder import CHECKPOINT, HISTORY, locked, require_file, require_vacant
from gaevo.runs.history import read_history
from gaevo.runs.storage import open_checkpoint
from gaevo.settings.check import Settings
from gaevo.settings.compose import from_keywords
from gaevo.settings.stored import for_resuming

Folder = str | PathLike[str]
Choice = str | Callable[..., Any] | Mapping[str, Any] | None
Ending = tuple[Search, Champion, dict[str, Any]]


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
    _population: Callable[[], Tensor] = field(repr=False)

    @cached_property
    def population(self) -> Tensor:
        """The last generation, or for an evolution strategy the one that it would score next."""
        return self._population()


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
    return _result(start(checked, folder, shell=False, callbacks=callbacks), folder)


def resume(run_dir: Folder, *, callbacks: Sequence[Callback] = (), **settings: Any) -> Result:
    """Go on from a run's checkpoint, exactly as if it had never stopped.

    `settings` may change when to stop, the device, logging and checkpointing. Functions of your own
    are passed again as they were to `evolve`.
    """
    folder = Path(run_dir).expanduser()
    return _result(go_on(folder, settings, shell=False, callbacks=callbacks), folder)


def start(settings: Settings, folder: Path, shell: bool, callbacks: Sequence[Callback] = ()) -> Ending:
    if settings["seed"] is None:
        settings = {**settings, "seed": secrets.randbelow(2**31)}
    search = build(settings, find_device(settings["device"]))
    with locked(folder):
        require_vacant(folder)
        return search, *conduct(search, {**settings, "population": search.algorithm.size}, folder, shell, callbacks)


def go_on(folder: Path, changes: Mapping[str, Any], shell: bool, callbacks: Sequence[Callback] = ()) -> Ending:
    require_file(folder / CHECKPOINT)
    with locked(folder):
        state, stored, old_device = open_checkpoint(folder)
        settings = for_resuming(stored, changes)
        device = find_device(settings["device"])
        search = build(settings, device)
        try:
            search.load_state_dict(state)
        except KeyError as error:
            raise GaevoError(f"the checkpoint in {folder} is damaged: it lacks {error}.") from None
        del state
        if device.type != old_device:
            say(f"This run moves from {old_device} to {device.type}, so its random stream is new from here on.")
        return search, *conduct(search, settings, folder, shell, callbacks)


def _result(ending: Ending, folder: Path) -> Result:
    search, champion, figures = ending
    search.streams.begin(search.generation + 1)
    return Result(
        **figures,
        run_dir=folder,
        model=unwrapped(search.problem.champion(champion.genome)),
        genome=champion.genome.cpu(),
        _population=search.algorithm.population,
        history=read_history(folder / HISTORY),
    )
