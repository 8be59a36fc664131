"""Which of a sweep's jobs are alike enough to share a batch."""

from collections.abc import Hashable, Iterable
from typing import Any

from gaevo.settings.check import STOPPING, Settings, leaves
from gaevo.sweeps.jobs import Job

OWN = ("seed", *STOPPING, "default_generations", "checkpoint_every")  # These are each run's own, and no part of a step.


def families(jobs: Iterable[Job]) -> list[list[Job]]:
    """Jobs that differ only in their seed, their limits, and settings that are not whole numbers."""
    groups: dict[Hashable, list[Job]] = {}
    for job in jobs:
        groups.setdefault(_identity(job.settings, has_reals=False) if job.settings else job.folder, []).append(job)
    return list(groups.values())


def variant_of(job: Job) -> Hashable:
    """It is the same for jobs that differ only in their seed and their limits."""
    return _identity(job.settings or {}, has_reals=True)


def _identity(settings: Settings, has_reals: bool) -> Hashable:
    def plain(value: Any) -> Hashable:
        if isinstance(value, list | tuple):
            return tuple(map(plain, value))
        if isinstance(value, float) and not has_reals:
            return float
        return value if isinstance(value, str | int | float | None) else id(value)

    return tuple((name, plain(value)) for name, value in leaves(settings) if name not in OWN)
