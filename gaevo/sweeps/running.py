"""`sweep`, and finishing one."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice, product
from os import PathLike
from pathlib import Path
from typing import Any

from gaevo.core.errors import GaevoError, show
from gaevo.runs.folder import RESULT
from gaevo.settings.check import CHANGEABLE, STOPPING, Settings, checked_value
from gaevo.settings.compose import from_keywords, new_sweep_folder
from gaevo.settings.parts import dotted_name
from gaevo.settings.stored import share_of
from gaevo.sweeps.batches import run_jobs
from gaevo.sweeps.jobs import (
    FAILURE,
    MOST_JOBS,
    Job,
    job_folder,
    job_from,
    jobs_of,
    lay_out,
    planned,
    read_job,
    require_few_enough,
    require_no_sweep,
    require_one_process,
    resumable,
    write_plan,
)
from gaevo.sweeps.progress import Reporter, progress_bar
from gaevo.sweeps.table import Sweep, compare


def sweep(
    problem: Any = None,
    *,
    over: Mapping[str, Iterable[Any]],
    run_dir: str | PathLike[str] | None = None,
    **settings: Any,
) -> Sweep:
    """Run each combination of the values in `over`, with the other `settings`: those of `evolve`, but no callbacks.

        sweep("adder", over={"algorithm": ["ga", "cma"], "seed": range(10)})

    A dict in place of a list names its values. A job that fails is listed in the result's `failures`.
    """
    require_one_process()
    folder = new_sweep_folder() if run_dir is None else Path(run_dir).expanduser()
    require_no_sweep(folder)
    jobs, axes = [], [_named(key, values) for key, values in over.items()]
    require_few_enough(math.prod(map(len, axes)))
    for number, values in enumerate(product(*axes)):
        varied = {key: name for key, (name, _) in zip(over, values)}
        changes = {key: value for key, (_, value) in zip(over, values)}
        compose = partial(_settings_for, {"problem": problem, **settings}, changes)
        jobs.append(planned(job_folder(folder, number, varied), varied, compose))
    with resumable(folder, shell=False):
        write_plan(folder, jobs)
        _run([job for job in jobs if job.settings], Reporter())
    return _closed(folder, settings)


def finish(folder: Path, changes: Mapping[str, Any], shell: bool) -> Sweep:
    """Run each job that has no result; or every job, if `changes` move a limit."""
    require_one_process()
    for name in changes.keys() & CHANGEABLE.keys():
        checked_value(changes[name], CHANGEABLE[name], name)
    with resumable(folder, shell, changes):
        lay_out(folder)
        jobs, reporter = [], Reporter()
        for place in jobs_of(folder):
            plan, unfinished = read_job(place), (place / FAILURE).exists() or not (place / RESULT).exists()
            if plan["settings"] and (unfinished or changes.keys() & STOPPING.keys()):
                with reporter.failing_alone(place):
                    jobs.append(job_from(place, share_of(changes, plan["settings"], plan["varied"])))
        _run(jobs, reporter)
    return _closed(folder, changes)


def _settings_for(*layers: Mapping[str, Any]) -> Settings:
    return from_keywords(*layers)[0]


def _run(jobs: Sequence[Job], reporter: Reporter) -> None:
    with progress_bar(jobs):
        run_jobs(jobs, reporter)


def _closed(folder: Path, settings: Mapping[str, Any]) -> Sweep:
    table = compare([folder])
    if not settings.get("quiet"):
        show(table)
    return table


def _named(key: str, values: Iterable[Any]) -> list[tuple[str, Any]]:
    if (
        isinstance(values, str)
        or not isinstance(values, Iterable)
        or not (listed := list(islice(values, MOST_JOBS + 1)))
    ):
        raise GaevoError(f'over["{key}"] must be a list of values, or a dict that names them.')
    if isinstance(values, Mapping):
        return [(str(name), value) for name, value in values.items()]
    names = [dotted_name(value).rpartition(".")[2] if callable(value) else str(value)[:60] for value in listed]
    counts = Counter(names)
    return [(f"{name}#{n}" if counts[name] > 1 else name, value) for n, (name, value) in enumerate(zip(names, listed))]
