"""What a launcher's worker gets: a share of the jobs that makes one batch, perhaps a GPU, and time to save."""

import math
import multiprocessing
import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from gaevo.cli.overrides import quoted
from gaevo.runs.folder import is_locked
from gaevo.runs.interrupts import SIGNALS, exit_for
from gaevo.sweeps.families import families
from gaevo.sweeps.jobs import Job, jobs_of


class Sharing(NamedTuple):
    shares: list[list[Job]]
    overrides: list[str]
    """For the launcher."""


def share_out(jobs: Sequence[Job], hydra: Any) -> Sharing:
    """`hydra` is that node of the sweep's config."""
    launcher, groups = hydra.runtime.choices["hydra/launcher"], families(jobs)
    if launcher == "basic":  # Its one process finds the batches as it goes.
        return Sharing(groups, [])

    from gaevo.core.devices import usable_gpus  # Late, since these load torch.
    from gaevo.sweeps.batches import forecast

    typed = {word.lstrip("+").partition("=")[0] for word in hydra.overrides.hydra}
    forecasts = [forecast(family) for family in groups]
    gpus = usable_gpus() if any(device.type == "cuda" for device, _ in forecasts) else 0
    workers = (gpus or os.cpu_count() or 1) if launcher in ("joblib", "submitit_local") else 1
    if launcher == "joblib" and "hydra.launcher.n_jobs" in typed:
        workers = import_module("joblib").effective_n_jobs(hydra.launcher.n_jobs)
    shares = []
    for family, (_, most) in zip(groups, forecasts):
        size = min(most, math.ceil(len(family) / workers))
        shares += [family[first : first + size] for first in range(0, len(family), size)]
    if launcher == "joblib":  # No more than one for each GPU, since each opens a CUDA context; and none that is idle.
        return Sharing(shares, [f"hydra.launcher.n_jobs={min(workers, len(shares))}"])
    if launcher == "submitit_local" and usable_gpus() and "hydra.launcher.gpus_per_node" not in typed:
        return Sharing(shares, _gpus_made_visible(usable_gpus()))
    return Sharing(shares, [])


@contextmanager
def stopping_gently(launcher: str, sweep: Path) -> Iterator[None]:
    """joblib would kill its workers at Ctrl-C, and leave them running at SIGTERM. They are given time to save."""

    def stop(number: int, frame: object) -> None:
        restore()  # A second signal acts at once.
        running = [folder for folder in jobs_of(sweep) if is_locked(folder)]
        while running := [folder for folder in running if is_locked(folder)]:
            for worker in psutil.Process().children():
                with suppress(psutil.NoSuchProcess):
                    worker.terminate()
            time.sleep(0.05)
        raise exit_for(number)

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    handlers = {number: signal.signal(number, stop) for number in SIGNALS if launcher == "joblib"}
    try:
        yield
    finally:
        restore()


def shield_worker() -> None:
    """Makes a worker of joblib's ignore signals between runs. If it died, joblib would kill those still saving."""
    if "LokyProcess" in multiprocessing.current_process().name:
        for number in SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def _gpus_made_visible(gpus: int) -> list[str]:
    """submitit's local executor hides every GPU. Its jobs get back those of this process, and take them in turn."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus))))
    return [
        f"++hydra.job.env_set.CUDA_VISIBLE_DEVICES={quoted(visible)}",
        "++hydra.job.env_set.LOCAL_RANK=${hydra.job.num}",
    ]
