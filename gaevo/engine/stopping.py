"""When to stop."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from gaevo.engine.search import Search

USUAL_GENERATIONS = 1000


@dataclass
class Stopping:
    """Gives the name of the first limit that a search has reached, if any."""

    generations: int | None = None
    evaluations: int | None = None
    time_limit: float | None = None
    stop_at: float | None = None
    patience: int | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any], search: "Search") -> Self:
        limits = cls(*(settings[field.name] for field in fields(cls)))
        if settings["generations"] == "auto":
            limits.generations = search.problem.generations or USUAL_GENERATIONS
        return limits

    def __call__(self, search: "Search") -> str | None:
        archive = search.archive
        if self.stop_at is not None and archive.cost <= search.problem.objective.flip(self.stop_at):
            return "stop_at"
        if search.halted:
            return search.halted
        if self.patience and search.time_to_validate and search.generation - archive.improved_at >= self.patience:
            return "patience"
        if self.generations and search.generation >= self.generations:
            return "generations"
        if self.evaluations and search.evaluations >= self.evaluations:
            return "evaluations"
        if self.time_limit and search.seconds >= self.time_limit:
            return "time_limit"
        return None

    def generations_left(self, search: "Search") -> float:
        """How many generations are sure not to pass a limit on generations or evaluations."""
        generations = self.generations - search.generation if self.generations else math.inf
        most = max(2 * search.algorithm.size, *(statistics.evaluations for statistics in search.stretch), 1)
        return min(generations, (self.evaluations - search.evaluations) // most if self.evaluations else math.inf)
