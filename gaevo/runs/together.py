"""Takes a batch of runs to their ends. Each has its own folder and limits, and leaves when it ends or fails."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor

from gaevo.engine.batch import Batch
from gaevo.engine.search import Search
from gaevo.engine.validation import contenders, has_news
from gaevo.problems.control.base import report
from gaevo.problems.control.simulated import Simulated
from gaevo.runs.interrupts import deferred_signals
from gaevo.runs.running import Ending, Opened, Run


class Listener(Protocol):
    def failing_alone(self, folder: Path) -> AbstractContextManager[None]:
        """Goes around each piece of a run's own work, and swallows its failure."""

    def moved(self, search: Search) -> None:
        """After a stretch, with one of the searches that took part."""

    def ended(self, ending: Ending) -> None: ...


def run_together(batch: Sequence[Opened], variants: Sequence[Hashable], listener: Listener) -> None:
    """Runs that have equal `variants` differ only in their seed."""
    with deferred_signals() as signals, ExitStack() as stack:
        together = _Together({opened.search: variant for opened, variant in zip(batch, variants)}, listener)
        try:
            for opened in batch:
                with together.guarded(opened.search, opened.folder):
                    run = together.going[opened.search] = Run(opened, signals)
                    stack.enter_context(run.between_calls())
                    opened.search.begin([run.recorder])
            while together.end_those_due():
                together.advance()
        except BaseException as error:
            for run in together.going.values():
                run.rescue(error)
            raise


class _Together:
    def __init__(self, variants: Mapping[Search, Hashable], listener: Listener) -> None:
        self.batch, self.listener = Batch(variants), listener
        self.going: dict[Search, Run] = {}
        # Pictures and films take longer to draw than a batched run takes, so one seed of each variant stands for all.
        firsts: dict[Hashable, Search] = {}
        self.shown = {firsts.setdefault(variant, search) for search, variant in variants.items()}

    @contextmanager
    def guarded(self, search: Search, folder: Path | None = None) -> Iterator[None]:
        """Around one run's own work, during which its clock runs."""
        folder = folder or self.going[search].folder
        assert folder  # Every job of a sweep has one.
        with self.listener.failing_alone(folder):
            try:
                search.start_clock()
                yield
            except Exception as error:
                if run := self.going.pop(search, None):
                    run.rescue(error)
                raise

    def advance(self) -> None:
        everyone = list(self.going)
        group = self.batch.next_group(everyone)
        runs = [self.going[search] for search in group]
        if self.batch.goes_alone(group):
            with self.guarded(group[0]):
                group[0].run_stretch(runs[0].stopping, [runs[0].recorder], runs[0].log_every)
        elif self.batch.advance(group, min(run.search.length(run.stopping, run.log_every) for run in runs), everyone):
            scores = self._validation([search for search in group if search.time_to_validate], is_timed=True)
            for run in runs:
                with self.guarded(run.search):
                    run.search.validate_and_notify([run.recorder], scores.get(run.search))
                    run.search.read_clock()
        self.listener.moved(group[0])

    def end_those_due(self) -> bool:
        """Gives whether any run goes on."""
        reasons = {search: reason for search, run in self.going.items() if (reason := run.reason())}
        for search in reasons:
            with self.guarded(search):  # First, since whoever sent a signal may not wait for the validation.
                self.going[search].recorder.flush()
        reasons = {search: reason for search, reason in reasons.items() if search in self.going}
        scores = self._validation([search for search in reasons if has_news(search)], is_timed=False)
        champions = {}
        for search in reasons:
            with self.guarded(search):
                archive = self.going[search].recorder.close(scores.get(search))
                if type(search.problem).test is Simulated.test and len(archive.members) and reasons[search] != "signal":
                    champions[search] = archive.members[:1]
        returns = self.batch.held_out(_test_returns, champions, is_timed=False)
        for search in filter(self.going.__contains__, reasons):
            with self.guarded(search):
                test = report(returns[search]) if search in returns else None
                ending = self.going[search].end(reasons[search], test, draws=search in self.shown)
                del self.going[search]
                if ending:
                    self.listener.ended(ending)
        return bool(self.going)

    def _validation(self, searches: Sequence[Search], is_timed: bool) -> dict[Search, Tensor]:
        genomes = {}
        for search in self.batch.worth_batching(searches):
            with suppress(Exception):  # Its own validation will meet the same, and fail alone.
                genomes[search] = contenders(search)
        return self.batch.held_out(lambda problem, genomes: problem.validate(genomes), genomes, is_timed)


def _test_returns(problem: Any, genomes: Tensor) -> Tensor:
    return problem.test_returns(genomes[0])
