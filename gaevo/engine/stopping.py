"""When to stop."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from gaevo.settings.check import STOPPING

if TYPE_CHECKING:
    from gaevo.engine.search import Search

USUAL_GENERATIONS = 1000


@dataclass
class Stopping:
    """Gives the name of the first limit that a search has reached, if any."""

    generations: int | None = None
    evaluations: int | None = None
    env_steps: int | None = None
    time_limit: float | None = None
    stop_at: float | None = None
    patience: int | None = None
    asks_algorithm: bool = False

    @classmethod
    def of(cls, settings: Mapping[str, Any], search: "Search") -> Self:
        limits = cls(**{name: settings[name] for name in STOPPING})
        if settings["generations"] == "auto" and search.problem.planned_env_steps:
            limits.generations, limits.env_steps = None, limits.env_steps or search.problem.planned_env_steps
        elif settings["generations"] == "auto":
            limits.asks_algorithm = search.algorithm.ends_by_itself and not search.problem.generations
            limits.generations = None if limits.asks_algorithm else search.problem.generations or USUAL_GENERATIONS
        return limits

    def __call__(self, search: "Search") -> str | None:
        archive = search.archive
        if self.stop_at is not None and archive.cost <= search.problem.objective.flip(self.stop_at):
            return "stop_at"
        if search.halted:
            return search.halted
        if self.patience and search.time_to_validate and search.generation - archive.improved_at >= self.patience:
            return "patience"
        is_asked = self.asks_algorithm and search.generation and search.time_to_validate
        if is_asked and search.algorithm.is_finished(search.state.algorithm):
            return "finished"
        if self.generations and search.generation >= self.generations:
            return "generations"
        if self.evaluations and search.evaluations >= self.evaluations:
            return "evaluations"
        if self.env_steps and search.env_steps >= self.env_steps:
            return "env_steps"
        if self.time_limit and _seconds_with_ending(search) >= self.time_limit:
            return "time_limit"
        return None

    def generations_left(self, search: "Search") -> float:
        """How many generations are sure not to pass a limit on generations, evaluations or steps."""
        generations = self.generations - search.generation if self.generations else math.inf
        if not (self.evaluations or self.env_steps) or search.problem.budget:  # A budget ends the stretch itself.
            return generations
        most = max(search.algorithm.most_rows(search.state.algorithm), *(x.evaluations for x in search.stretch), 1)
        rows = self.evaluations - search.evaluations if self.evaluations else math.inf
        if self.env_steps:
            rows = min(rows, (self.env_steps - search.env_steps) // search.problem.workload.cases)
        return min(generations, rows // most)


def _seconds_with_ending(search: "Search") -> float:
    """With a slow simulator, that is after one more generation, the closing validation and the test."""
    allowance = search.problem.allowance
    return search.seconds * (1 + allowance.ending_share()) if allowance else search.seconds
