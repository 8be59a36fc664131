"""A sweep's folder holds a folder for each job, made before any runs, so that it knows what is unfinished."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gaevo.core.errors import GaevoError, say
from gaevo.runs.folder import CHECKPOINT, JOB, write_text, writing
from gaevo.settings.check import Settings
from gaevo.settings.migration import migrated
from gaevo.settings.stored import as_data, for_resuming, resume_command

PLAN = "plan.json"  # Every job, until each has its folder.
FAILURE = "failure.txt"
LONGEST_NAME = 100
MOST_JOBS = 10_000


def job_folder(sweep: Path, number: int, varied: Mapping[str, str]) -> Path:
    """Its name is the run's name in TensorBoard."""
    name = re.sub(r"[^\w=,.+-]+", "_", ",".join(f"{key}={value}" for key, value in varied.items()))
    return sweep / f"{number}_{name}".encode()[:LONGEST_NAME].decode(errors="ignore").rstrip("_.")


class Job(NamedTuple):
    folder: Path
    varied: Mapping[str, str]
    settings: Settings | None
    failure: str | None
    """If its settings are wrong, it has failed already."""
    changes: Mapping[str, Any] = {}
    """What it is told, if it goes on from a checkpoint."""


def planned(folder: Path, varied: Mapping[str, str], compose: Callable[[], Settings]) -> Job:
    try:
        return Job(folder, varied, compose(), None)
    except GaevoError as error:
        return Job(folder, varied, None, str(error))


def write_plan(sweep: Path, jobs: Sequence[Job]) -> None:
    """In one file first, so that wherever the process dies the folder knows all of its jobs or none."""
    with writing(sweep):
        sweep.mkdir(parents=True, exist_ok=True)
    plan = [[job.folder.name, job.varied, job.settings and as_data(job.settings), job.failure] for job in jobs]
    write_text(sweep / PLAN, json.dumps(plan))
    lay_out(sweep)


def lay_out(sweep: Path) -> None:
    """Give each job of the plan its folder."""
    if (sweep / PLAN).exists():
        for name, varied, settings, failure in _read_json(sweep / PLAN):
            write_job(Job(sweep / Path(name).name, varied, settings and migrated(settings), failure))
        (sweep / PLAN).unlink()


def write_job(job: Job) -> None:
    """A job that has settings already keeps them."""
    if (job.folder / JOB).exists() and read_job(job.folder)["settings"]:
        return
    with writing(job.folder):
        job.folder.mkdir(parents=True, exist_ok=True)
    if job.failure:
        write_text(job.folder / FAILURE, f"{job.failure}\n")
    record = {"varied": job.varied, "settings": job.settings and as_data(job.settings)}
    write_text(job.folder / JOB, json.dumps(record, indent=2) + "\n")


def read_job(folder: Path) -> dict[str, Any]:
    job = _read_json(folder / JOB)
    return job | {"settings": job["settings"] and migrated(job["settings"])}


def job_from(folder: Path, changes: Mapping[str, Any]) -> Job:
    """The job that was planned in that folder. `changes` are as for resuming, and name any code of the user's."""
    plan = read_job(folder)
    # A run that has begun has its starting genomes in its checkpoint.
    start = {"start": plan["settings"]["start"]} if (folder / CHECKPOINT).exists() else {}
    return Job(folder, plan["varied"], for_resuming(plan["settings"], start | dict(changes)), None, changes)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise GaevoError(f"cannot read {path}: {error}.") from None


def jobs_of(sweep: Path) -> list[Path]:
    return sorted((file.parent for file in sweep.glob(f"*/{JOB}")), key=in_natural_order)


def in_natural_order(path: Path) -> list[Any]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", str(path)))]


def is_sweep(folder: Path) -> bool:
    return (folder / PLAN).exists() or bool(jobs_of(folder))


def require_one_process() -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise GaevoError("torchrun shares out one run, and this is a sweep. Use hydra/launcher=joblib for that.")


def require_no_sweep(folder: Path) -> None:
    if is_sweep(folder):
        raise GaevoError(f"{folder} already holds a sweep. Resume that one, or choose another folder.")


def require_few_enough(jobs: int) -> None:
    if not jobs:
        raise GaevoError("this sweep has no jobs, since one of its ranges is empty.")
    if jobs > MOST_JOBS:
        raise GaevoError(
            f"this sweep has more than {MOST_JOBS:,} jobs, which is the limit, since each has a folder of its own. "
            "Sweep over fewer values, or split it up."
        )


@contextmanager
def resumable(sweep: Path, shell: bool, changes: Mapping[str, Any] = {}) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        if not is_sweep(sweep):
            raise
        stored = [*filter(None, (read_job(job)["settings"] for job in jobs_of(sweep)))]
        say(f"The sweep is stopped. To finish it: {resume_command(sweep, stored, shell, changes)}")
        raise
