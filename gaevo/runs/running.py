"""Takes a search to its end in a run folder, and loses nothing on the way."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import Tensor

from gaevo.core.errors import GaevoError, say, show
from gaevo.engine.search import Observer, Search
from gaevo.engine.stopping import Stopping
from gaevo.problems.base import Report
from gaevo.runs.callbacks import Callback, Callbacks
from gaevo.runs.console import REASONS, Progress, infinite_score, not_feasible, summary
from gaevo.runs.folder import WriteError
from gaevo.runs.history_file import Columns
from gaevo.runs.interrupts import deferred_signals
from gaevo.runs.recorder import Recorder
from gaevo.runs.unsaved import Unsaved
from gaevo.settings.check import Settings
from gaevo.settings.stored import as_data, resume_command


class Ending(NamedTuple):
    search: Search
    genome: Tensor
    figures: dict[str, Any]
    """The content of result.json."""

    folder: Path | None
    quiet: bool
    history: Columns | None = None
    """If there is no folder to read it from."""

    def announce(self) -> Self:
        if not self.quiet:
            show(summary(self.figures, self.folder))
        return self


class Opened(NamedTuple):
    """A search whose folder is locked for it."""

    search: Search
    settings: Settings
    folder: Path | None
    ending: Ending | None = None
    """An earlier one that stands, if there is no room to go on."""


class Run:
    """A search at work in its folder, until one of its limits or one of the `signals` stops it."""

    def __init__(self, opened: Opened, signals: list[int]) -> None:
        self.search, self.settings, self.folder, _ = opened
        self.stopping = Stopping.of(self.settings, self.search)
        self.log_every, self.signals = self.settings["log_every"], signals
        self.recorder = (
            Recorder(self.folder, self.search, as_data(self.settings)) if self.folder else Unsaved(self.search)
        )
        if self.search.ranks.size == 1:  # A rank cannot leave a generation alone.
            self.search.compiler.signals = signals

    def between_calls(self) -> AbstractContextManager[None]:
        """While in this, a function of one individual is saved, and can be stopped, between its calls."""
        return _between_calls(self.search, self._is_interrupted)

    def reason(self) -> str | None:
        return "signal" if self.signals else self.stopping(self.search)

    def end(self, reason: str, test: Report | None = None, draws: bool = True) -> Ending | None:
        """Once the recorder has closed. A run that a signal has stopped is only saved."""
        search, archive = self.search, self.recorder.closing
        if reason == "signal":
            self.signals += [] if self.signals else [signal.SIGTERM]  # It came to another rank.
            self.recorder.save_spending()
            return None
        if archive is None or archive.score is None:
            raise _no_champion(search)
        ending = search.ranks.broadcast((archive.members[0].cpu(), self.recorder.report(archive, reason, test, draws)))
        if reason == "no_finite_score":
            say(f"warning: {REASONS[reason]}, so the run stopped. The champion is kept.")
        elif ending[1]["feasible"] is False:
            say(f"warning: {not_feasible(ending[1])}")
        history = None if self.folder else search.ranks.broadcast(self.recorder.history.columns())
        return Ending(search, *ending, self.folder, self.settings["quiet"], history)

    def rescue(self, error: BaseException) -> None:
        # After a failed write the history may lack rows, and no checkpoint may get ahead of it.
        # A second Ctrl-C may have come halfway through a step that is taken in place.
        may_be_torn = isinstance(error, KeyboardInterrupt) and self.signals and self.search.algorithm.overwrites
        if not (isinstance(error, WriteError) or may_be_torn):
            with suppress(WriteError):
                self.recorder.save()

    def _is_interrupted(self) -> bool:
        self.recorder.save_if_due()
        return bool(self.signals)


def run(opened: Opened, shell: bool, callbacks: Sequence[Callback]) -> Ending:
    """A run by itself. `shell` says how the user would resume."""
    search, settings, users = opened.search, opened.settings, Callbacks(callbacks)
    if search.ranks.rank:
        return _run_worker(search, opened.folder)
    said = [*search.problem.notices]

    def asked_to_stop() -> str | None:
        return "signal" if signals else "callback" if users.stopped and not own.stopping(search) else None

    def say_news(search: Search) -> None:
        for notice in search.algorithm.notices(search.state.algorithm):
            if notice not in said:
                said.append(notice)
                say(notice)

    def tell_how_to_resume() -> None:
        if not isinstance(own.recorder, Recorder):
            return
        command = resume_command(own.recorder.folder, [own.recorder.settings | {"start": None}], shell)
        more = f", with {scored:,} scores of the next" if (scored := int(search.unfinished.done.sum())) else ""
        say(f"Generation {own.recorder.saved_generation:,} is saved{more}. To go on: {command}")

    with deferred_signals() as signals, (own := Run(opened, signals)).between_calls():
        try:
            with ExitStack() as stack:
                observers: list[Observer] = [own.recorder, users] if callbacks else [own.recorder]
                if not settings["quiet"]:
                    for notice in said:
                        say(notice)
                    observers += [say_news, progress := Progress(search, own.stopping.generations)]
                    stack.callback(progress.close)
                reason = search.run(own.stopping, observers, asked_to_stop, 1 if callbacks else own.log_every)
            own.recorder.flush()
            own.recorder.close()
            if not (ending := own.end(reason)):
                tell_how_to_resume()
        except BaseException as error:
            own.rescue(error)
            tell_how_to_resume()
            raise
    assert ending  # A signal has been raised by now.
    for notice in [] if settings["quiet"] else ending.figures["notices"]:
        if notice not in [*said, *search.problem.warnings]:
            say(notice)
    return ending


def _run_worker(search: Search, folder: Path | None) -> Ending:
    """The part of every rank but the first: it scores its share, and writes nothing."""
    with deferred_signals() as signals, _between_calls(search, lambda: bool(signals)):
        if search.run(Stopping(), [], lambda: "signal" if signals else None) == "signal":
            raise SystemExit(128 + (signals or [signal.SIGTERM])[0])
        genome, figures = search.ranks.broadcast((search.archive.members, dict[str, Any]()))
        return Ending(search, genome, figures, folder, True, None if folder else search.ranks.broadcast(Columns()))


@contextmanager
def _between_calls(search: Search, interrupted: Callable[[], bool]) -> Iterator[None]:
    """`interrupted` is asked before each call of a function of one individual."""
    if budget := search.problem.budget:
        budget.interrupted = interrupted
    try:
        yield
    finally:
        if budget:
            budget.interrupted = None


def _no_champion(search: Search) -> GaevoError:
    infinite = search.state.infinite.genomes
    return GaevoError(
        f"after {search.generation:,} generations no candidate has a finite validation score, so there is no champion. "
        f"{search.non_finite:,} of {search.evaluations:,} training scores were NaN or infinite. "
        f"{infinite_score(infinite[0].tolist() if len(infinite) else None)}".rstrip()
    )
