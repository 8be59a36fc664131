"""`sweep`, and finishing one."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from gaevo.core.errors import GaevoError, show
from gaevo.runs.folder import CHECKPOINT, RESULT
from gaevo.runs.launch import launch, resume_run
from gaevo.runs.running import Ending
from gaevo.settings.check import CHANGEABLE, STOPPING, Settings, checked_value
from gaevo.settings.compose import from_keywords, new_sweep_folder
from gaevo.settings.parts import dotted_name
from gaevo.settings.stored import for_resuming, share_of
from gaevo.sweeps.jobs import (
    FAILURE,
    attempt,
    job_folder,
    jobs_of,
    lay_out,
    planned,
    read_job,
    require_no_sweep,
    require_one_process,
    resumable,
    write_plan,
)
from gaevo.sweeps.table import Sweep, compare


def sweep(
    problem: Any = None,
    *,
    over: Mapping[str, Iterable[Any]],
    run_dir: str | PathLike[str] | None = None,
    **settings: Any,
) -> Sweep:
    """Run every combination of the values in `over`, each with the other `settings`, which are those of `evolve`.

        sweep("adder", over={"algorithm": ["ga", "cma"], "seed": range(10)})

    A dict in place of a list names its values. A job that fails is listed in the result's `failures`.
    """
    require_one_process()
    folder = new_sweep_folder() if run_dir is None else Path(run_dir).expanduser()
    require_no_sweep(folder)
    jobs = []
    for number, values in enumerate(product(*(_named(key, values) for key, values in over.items()))):
        varied = {key: name for key, (name, _) in zip(over, values)}
        changes = {key: value for key, (_, value) in zip(over, values)}
        compose = partial(_settings_for, {"problem": problem, **settings}, changes)
        jobs.append(planned(job_folder(folder, number, varied), varied, compose))
    with resumable(folder, shell=False):
        write_plan(folder, jobs)
        for job in jobs:
            if job.settings:
                attempt(job.folder, partial(launch, job.settings, job.folder, shell=False))
    return _closed(folder, settings)


def finish(folder: Path, changes: Mapping[str, Any], shell: bool) -> Sweep:
    """Run each job that has no result; or every job, if `changes` move a limit."""
    require_one_process()
    for name in changes.keys() & CHANGEABLE.keys():
        checked_value(changes[name], CHANGEABLE[name], name)
    with resumable(folder, shell, changes):
        lay_out(folder)
        for job in jobs_of(folder):
            unfinished = (job / FAILURE).exists() or not (job / RESULT).exists()
            if read_job(job)["settings"] and (unfinished or changes.keys() & STOPPING.keys()):
                attempt(job, partial(_finish_job, job, changes, shell))
    return _closed(folder, changes)


def _settings_for(*layers: Mapping[str, Any]) -> Settings:
    return from_keywords(*layers)[0]


def _finish_job(job: Path, changes: Mapping[str, Any], shell: bool) -> Ending:
    plan = read_job(job)
    changes = share_of(changes, plan["settings"], plan["varied"])
    if (job / CHECKPOINT).exists():
        return resume_run(job, changes, shell)
    return launch(for_resuming(plan["settings"], changes), job, shell)


def _closed(folder: Path, settings: Mapping[str, Any]) -> Sweep:
    table = compare([folder])
    if not settings.get("quiet"):
        show(table)
    return table


def _named(key: str, values: Iterable[Any]) -> list[tuple[str, Any]]:
    if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise GaevoError(f'over["{key}"] must be a list of values, or a dict that names them.')
    if isinstance(values, Mapping):
        return [(str(name), value) for name, value in values.items()]
    names = [dotted_name(value).rpartition(".")[2] if callable(value) else str(value)[:60] for value in listed]
    return [
        (f"{name}#{n}" if names.count(name) > 1 else name, value) for n, (name, value) in enumerate(zip(names, listed))
    ]
