"""Takes a search to its end in a run folder, and loses nothing on the way."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import Tensor

from gaevo.core.errors import GaevoError, say, show
from gaevo.engine.search import Observer, Search
from gaevo.engine.stopping import Stopping
from gaevo.runs.callbacks import Callback, Callbacks
from gaevo.runs.console import REASONS, Progress, infinite_score, summary
from gaevo.runs.folder import WriteError
from gaevo.runs.interrupts import deferred_signals
from gaevo.runs.recorder import Recorder
from gaevo.settings.check import Settings
from gaevo.settings.stored import as_data, resume_command


class Ending(NamedTuple):
    search: Search
    genome: Tensor
    figures: dict[str, Any]
    """The content of result.json."""

    folder: Path
    quiet: bool

    def announce(self) -> Self:
        if not self.quiet:
            show(summary(self.figures, self.folder))
        return self


def run_worker(search: Search, folder: Path) -> Ending:
    """The part of every rank but the first: it scores its share, and writes nothing."""
    ranks = search.ranks
    with deferred_signals() as signals, _between_calls(search, lambda: bool(signals)):
        if search.run(Stopping(), [], lambda: "signal" if signals else None) == "signal":
            raise SystemExit(128 + (signals or [signal.SIGTERM])[0])
        genome, figures = ranks.broadcast((search.archive.members, dict[str, Any]()))
        return Ending(search, genome, figures, folder, quiet=True)


def run(search: Search, settings: Settings, folder: Path, shell: bool, callbacks: Sequence[Callback]) -> Ending:
    """`shell` says how the user would resume."""
    stored, stopping, users, ranks = as_data(settings), Stopping.of(settings), Callbacks(callbacks), search.ranks
    problem, said = search.problem, [*search.problem.notices]

    def asked_to_stop() -> str | None:
        return "signal" if signals else "callback" if users.stopped and not stopping(search) else None

    def interrupted() -> bool:
        recorder.save_if_due()
        return bool(signals)

    def tell_how_to_resume() -> None:
        command = resume_command(folder, [stored | {"start": None}], shell)
        more = f", with {scored:,} scores of the next" if (scored := int(search.unfinished.done.sum())) else ""
        say(f"Generation {recorder.saved_generation:,} is saved{more}. To go on: {command}")

    with deferred_signals() as signals, _between_calls(search, interrupted):
        if ranks.size == 1:  # A rank cannot leave a generation alone.
            search.compiler.signals = signals
        recorder = Recorder(folder, search, stored)
        try:
            with ExitStack() as stack:
                observers: list[Observer] = [recorder, users] if callbacks else [recorder]
                if not settings["quiet"]:
                    for notice in said:
                        say(notice)
                    observers.append(progress := Progress(search, settings["generations"]))
                    stack.callback(progress.close)
                reason = search.run(stopping, observers, asked_to_stop, 1 if callbacks else settings["log_every"])
            archive = recorder.close()
            if reason == "signal":
                signals += [] if signals else [signal.SIGTERM]  # It came to another rank.
                recorder.save_spending()
                tell_how_to_resume()
            elif archive.score is None:
                raise _no_champion(search)
            else:
                genome, result = ranks.broadcast((archive.members[0].cpu(), recorder.report(archive, reason)))
        except BaseException as error:
            # After a failed write the history may lack rows, and no checkpoint may get ahead of it.
            if not isinstance(error, WriteError):
                with suppress(WriteError):
                    recorder.save()
            tell_how_to_resume()
            raise
    if reason == "no_finite_score":
        say(f"warning: {REASONS[reason]}, so the run stopped. The champion is kept.")
    for notice in [] if settings["quiet"] else result["notices"]:
        if notice not in [*said, *problem.warnings]:
            say(notice)
    return Ending(search, genome, result, folder, settings["quiet"])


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
