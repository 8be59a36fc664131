"""Starts a run or goes on with one, on every rank. The command line, Python and sweeps all come through here."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor

from gaevo.core.devices import find_device, using
from gaevo.core.errors import GaevoError, say
from gaevo.core.state import on_cpu
from gaevo.core.users_code import gaevo_mode
from gaevo.engine.ranks import world
from gaevo.engine.search import Search
from gaevo.engine.streams import given_or_drawn
from gaevo.models.source import Source
from gaevo.runs.build import build
from gaevo.runs.callbacks import Callback
from gaevo.runs.folder import CHECKPOINT, HISTORY, RESULT, START, locked, require_file, require_vacant
from gaevo.runs.history_file import rewind_history
from gaevo.runs.placing import placed
from gaevo.runs.running import Ending, Opened, run
from gaevo.runs.same_code import require_same_scores, validate_archive_again
from gaevo.runs.start import open_start
from gaevo.runs.storage import open_checkpoint, open_source, save_row_marks, save_source
from gaevo.settings.check import STOPPING, Settings
from gaevo.settings.kinds import names_a_run
from gaevo.settings.stored import for_resuming


@gaevo_mode()
def launch(settings: Settings, folder: Path | None, shell: bool, callbacks: Sequence[Callback] = ()) -> Ending:
    """With no `folder`, nothing is written."""
    with opened_anew(settings, folder) as opened:
        return run(opened, shell, callbacks)


@gaevo_mode()
def resume_run(folder: Path, changes: Mapping[str, Any], shell: bool, callbacks: Sequence[Callback] = ()) -> Ending:
    with opened_again(folder, changes) as opened:
        return opened.ending or run(opened, shell, callbacks)


@contextmanager
def opened_anew(settings: Settings, folder: Path | None, device: str | None = None, runs: int = 1) -> Iterator[Opened]:
    """In a sweep, it is the first of that many `runs` that are alike, or it joins a batch on that `device`."""
    ranks = world()
    seed, folder = ranks.broadcast((given_or_drawn(settings["seed"]), folder))
    if folder and not ranks.rank:
        require_vacant(folder)  # Before any call of the user's function is spent.
    settings, given = {**settings, "seed": seed}, open_start(settings["start"])
    if isinstance(given, Tensor | dict) and isinstance(settings["start"], PathLike):
        settings["start"] = given
    # The other ranks take the first one's state, since the user's module, start and noise may differ in each process.
    make = partial(build, settings, ranks=ranks, given=given, stored=ranks.broadcast({}) if ranks.rank else None)
    with placed(make, settings, device or settings["device"], runs) as search, ExitStack() as stack:
        if ranks.size > 1 and not ranks.rank:
            ranks.broadcast(on_cpu(search.state_dict()))
        if folder and not ranks.rank:
            stack.enter_context(locked(folder))
            require_vacant(folder)
            if isinstance(given, Source):  # Resuming needs its scaling, and the other run may be gone by then.
                save_source(folder / START, given)
            if (marks := getattr(search.problem, "row_marks", None)) is not None:
                save_row_marks(folder, marks)
        yield Opened(search, settings | search.choice | {"population": search.algorithm.on_an_island.size}, folder)


@contextmanager
def opened_again(folder: Path, changes: Mapping[str, Any]) -> Iterator[Opened]:
    ranks, stored_run = world(), None
    with ExitStack() as stack:
        if not ranks.rank:
            require_file(folder / CHECKPOINT)
            stack.enter_context(locked(folder))
            checkpoint = open_checkpoint(folder)
            stored_run = checkpoint, _source_of(folder, checkpoint.settings)
        stored_run = ranks.broadcast(stored_run)
        assert stored_run is not None
        (state, stored, old_device, notices), source = stored_run
        settings = for_resuming(stored, {"start": stored.get("start"), **changes})  # Its genomes are in the checkpoint.
        # Left to choose, a run stays on its kind of device if it can, since another would round otherwise.
        device = find_device("cpu" if settings["device"] == "auto" and old_device == "cpu" else settings["device"])
        stack.enter_context(using(device))
        search = build(settings, device, ranks, source, state)
        state.clear()
        search.problem.note(*notices)
        search.start_clock()
        if earlier := ranks.broadcast(None if ranks.rank else _earlier_ending(search, folder, changes)):
            yield Opened(
                search, settings, folder, Ending(search, *earlier, folder, settings["quiet"] or ranks.rank > 0)
            )
            return
        if not ranks.rank:
            _check_on_resuming(search, folder, old_device)
        search.agree_with_leader()
        yield Opened(search, settings, folder)


def _check_on_resuming(search: Search, folder: Path, old_device: str) -> None:
    problem, device = search.problem, search.streams.device.type
    if device != old_device:
        problem.warn(
            f"This run moves from {old_device} to {device}, which rounds otherwise, so the champion is validated again."
        )
        validate_archive_again(search)
    elif problem.rounds_otherwise:
        validate_archive_again(search)
    elif search.archive.keeps_witnesses:
        require_same_scores(search)
    # A generation whose validation was cut short gets its row again, once that has been held.
    rows = max(0, search.generation - search.validation_due)
    if notice := rewind_history(folder / HISTORY, rows, problem.space.dtype):
        problem.warn(notice)


def _source_of(folder: Path, stored: Settings) -> Source | None:
    if not names_a_run(stored.get("start")):
        return None
    require_file(folder / START)
    return open_source(folder / START)


def _earlier_ending(search: Search, folder: Path, changes: Mapping[str, Any]) -> tuple[Tensor, dict[str, Any]] | None:
    """The champion's genome and the result, if the run has ended and has no calls or time left to end again."""
    budget = search.problem.budget
    if not (budget and (limit := budget.reason_to_refuse(1)) and (folder / RESULT).exists()):
        return None
    if changes.keys() & STOPPING.keys():
        say(
            f"{limit} leaves no room to go on, so the result stands. The run has taken {search.seconds:.3g} s and "
            f"{budget.calls:,} calls, and keeps {budget.reserve:,} calls in hand for its ending."
        )
    if notice := rewind_history(folder / HISTORY, search.generation, search.problem.space.dtype):
        say(notice)
    try:
        return open_source(folder).tensors["genome"], json.loads((folder / RESULT).read_bytes())
    except ValueError as error:
        raise GaevoError(f"cannot read {folder / RESULT}: {error}.") from None
