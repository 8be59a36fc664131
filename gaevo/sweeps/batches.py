"""Sorts a sweep's jobs into batches, and runs them."""

import math
import os
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack

import torch

from gaevo.core.devices import CPU, usable_gpus
from gaevo.core.users_code import gaevo_mode
from gaevo.engine.batch import most_runs
from gaevo.engine.search import Search
from gaevo.engine.stopping import Stopping
from gaevo.runs.build import build
from gaevo.runs.folder import CHECKPOINT
from gaevo.runs.launch import opened_again, opened_anew
from gaevo.runs.placing import gains_by_gpu
from gaevo.runs.running import Opened
from gaevo.runs.start import open_start
from gaevo.runs.together import run_together
from gaevo.settings.check import Settings
from gaevo.settings.stored import users_code
from gaevo.sweeps.families import families, variant_of
from gaevo.sweeps.jobs import FAILURE, Job
from gaevo.sweeps.progress import Reporter

# Each run of a batch holds its lock file open.
MOST_RUNS = min(1024, os.sysconf("SC_OPEN_MAX") // 2 if hasattr(os, "sysconf") else 256)


def run_jobs(jobs: Iterable[Job], reporter: Reporter) -> None:
    """Each job begins, or goes on from its checkpoint. A failure is written down, and costs no other job."""
    for family in families(jobs):
        waiting = deque(family)
        while waiting:
            with gaevo_mode(), ExitStack() as stack:
                batch, variants = _opened_batch(waiting, stack, reporter)
                run_together(batch, variants, reporter)


@gaevo_mode()
def forecast(family: Sequence[Job]) -> tuple[torch.device, int]:
    """The kind of device that those jobs will choose, and how many of them will make a batch."""
    settings = family[0].settings
    if not settings:
        return CPU, 1
    device = torch.device(settings["device"].replace("auto", "cpu"))
    may_choose = settings["device"] == "auto" and usable_gpus()
    if users_code(settings) - {"model"} or not (may_choose or (family[1:] and not users_code(settings))):
        return device, 1
    try:
        search = build(settings | {"seed": 0}, CPU, given=open_start(settings["start"]))
    except Exception:  # The jobs will say why themselves, or their workers may have what this process lacks.
        return device, 1
    if may_choose and gains_by_gpu(search, settings, len(family)):
        device = torch.device("cuda")
    return device, _batch_size(search, settings, device, len(family))


def _batch_size(search: Search, settings: Settings, device: torch.device, jobs: int) -> int:
    """That of the fewest batches for this many jobs, all of about one size."""
    most = min(MOST_RUNS, most_runs(search, Stopping.of(settings, search), device))
    return math.ceil(jobs / math.ceil(jobs / most))


def _opened_batch(waiting: deque[Job], stack: ExitStack, reporter: Reporter) -> tuple[list[Opened], list[Hashable]]:
    """The first job to open settles the device, and how many others join it."""
    batch, variants, size, device = list[Opened](), list[Hashable](), 1, None
    while waiting and len(batch) < size:
        job = waiting.popleft()
        with reporter.failing_alone(job.folder):
            opened = stack.enter_context(_opened(job, device, 1 + len(waiting)))
            (job.folder / FAILURE).unlink(missing_ok=True)
            if opened.ending:
                reporter.ended(opened.ending)
                continue
            if not batch:
                device = opened.search.streams.device
                size = _batch_size(opened.search, opened.settings, device, 1 + len(waiting))
            reporter.began(opened)
            batch.append(opened)
            variants.append(variant_of(job))
    return batch, variants


def _opened(job: Job, device: torch.device | None, runs: int) -> AbstractContextManager[Opened]:
    assert job.settings
    if (job.folder / CHECKPOINT).exists():
        return opened_again(job.folder, job.changes)
    return opened_anew(job.settings, job.folder, None if device is None else str(device), runs)
