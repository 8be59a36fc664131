"""What stands in for the `Recorder` in a run that has no folder."""

from typing import Any

from torch import Tensor

from gaevo.engine.archives import Archive
from gaevo.engine.search import Search
from gaevo.engine.validation import closing_archive
from gaevo.problems.base import Report
from gaevo.runs.figures import figures_of, tested
from gaevo.runs.history import History


class Unsaved:
    """An observer. It keeps the history in memory, and writes nothing."""

    def __init__(self, search: Search) -> None:
        self.search, self.history = search, History(None, search)
        self.closing: Archive | None = None

    def __call__(self, search: Search) -> None:
        self.history(search)

    def save(self) -> None:
        return

    save_if_due = save_spending = flush = save

    def close(self, scores: Tensor | None = None) -> Archive:
        self.closing = closing_archive(self.search, scores)
        return self.closing

    def report(self, archive: Archive, reason: str, test: Report | None, draws: bool) -> dict[str, Any]:
        test = test or tested(self.search, archive, self.search.problem.champion(archive.members[0]))
        if self.search.problem.one_by_one:
            self.search.read_clock()
        return figures_of(self.search, archive, test, reason)
