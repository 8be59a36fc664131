"""When to stop."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from gaevo.engine.search import Search


@dataclass
class Stopping:
    """Gives the name of the first limit that a search has reached, if any."""

    generations: int | None
    evaluations: int | None
    time_limit: float | None
    stop_at: float | None
    patience: int | None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        return cls(*(settings[field.name] for field in fields(cls)))

    def __call__(self, search: Search) -> str | None:
        champion = search.champion
        if self.stop_at is not None and champion.cost <= search.problem.objective.flip(self.stop_at):
            return "stop_at"
        if search.halted:
            return search.halted
        if self.patience and search.time_to_validate and search.generation - champion.improved_at >= self.patience:
            return "patience"
        if self.generations and search.generation >= self.generations:
            return "generations"
        if self.evaluations and search.evaluations >= self.evaluations:
            return "evaluations"
        if self.time_limit and search.seconds >= self.time_limit:
            return "time_limit"
        return None
