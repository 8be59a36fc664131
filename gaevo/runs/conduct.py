"""Takes a search to its end in a run folder, and loses nothing on the way."""

import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch

from gaevo.engine.champion import Champion
from gaevo.engine.search import Observer, Search
from gaevo.engine.stopping import Stopping
from gaevo.errors import GaevoError, say
from gaevo.runs.callbacks import Callback, Callbacks
from gaevo.runs.console import Progress, summary
from gaevo.runs.folder import WriteError
from gaevo.runs.interrupts import deferred_signals
from gaevo.runs.recorder import Recorder
from gaevo.settings.check import Settings
from gaevo.settings.stored import as_data, resume_command


class Ending(NamedTuple):
    search: Search
    champion: Champion
    figures: dict[str, Any]
    """The content of result.json."""

    folder: Path
    quiet: bool

    def announce(self) -> Self:
        if not self.quiet:
            print(summary(self.figures, self.folder), flush=True)
        return self


def follow(search: Search, folder: Path) -> Ending:
    """The part of every rank but the first: it scores its share, and writes nothing."""
    ranks = search.score.ranks
    with deferred_signals() as signals, torch.no_grad():
        if search.run(lambda search: ranks.first_reason("signal" if signals else None), []) == "signal":
            raise SystemExit(128 + (signals or [signal.SIGTERM])[0])
        return Ending(search, search.closing_champion(), ranks.leaders({}), folder, quiet=True)


def conduct(search: Search, settings: Settings, folder: Path, shell: bool, callbacks: Sequence[Callback]) -> Ending:
    """`shell` says how the user would resume."""
    stored, stopping, users, ranks = as_data(settings), Stopping.of(settings), Callbacks(callbacks), search.score.ranks

    def reason_to_stop(search: Search) -> str | None:
        return ranks.first_reason("signal" if signals else stopping(search) or ("callback" if users.stopped else None))

    def tell_how_to_resume() -> None:
        command = resume_command(folder, stored, shell)
        say(f"Generation {recorder.saved_generation:,} is saved. To go on: {command}")

    with deferred_signals() as signals, torch.no_grad():
        recorder = Recorder(folder, search, stored)
        try:
            with ExitStack() as stack:
                observers: list[Observer] = [recorder, users] if callbacks else [recorder]
                if not settings["quiet"]:
                    for notice in search.problem.notices:
                        say(notice)
                    observers.append(progress := Progress(search, settings["generations"]))
                    stack.callback(progress.close)
                reason = search.run(reason_to_stop, observers)
            champion = recorder.close()
            if reason == "signal":
                signals += [] if signals else [signal.SIGTERM]  # It came to another rank.
                tell_how_to_resume()
            elif champion.score is None:
                raise GaevoError(
                    f"after {search.generation:,} generations no candidate has a finite validation score, so "
                    f"there is no champion. {int(search.non_finite):,} of {search.evaluations:,} training "
                    "scores were NaN or infinite."
                )
            else:
                result = ranks.leaders(recorder.report(champion, reason))
        except BaseException as error:
            # After a failed write the history may lack rows, and no checkpoint may get ahead of it.
            if not isinstance(error, WriteError):
                with suppress(WriteError):
                    recorder.save()
            tell_how_to_resume()
            raise
    if reason == "no_finite_score":
        say("warning: a whole generation had no finite score, so the run stopped. The champion is kept.")
    return Ending(search, champion, result, folder, settings["quiet"])
