"""What each of a launcher's workers gets: a share of the jobs that makes one batch, and perhaps a GPU."""

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from gaevo.cli.overrides import quoted
from gaevo.sweeps.jobs import Job
from gaevo.sweeps.kinship import families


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
    from gaevo.sweeps.batches import foresee

    typed = {word.lstrip("+").partition("=")[0] for word in hydra.overrides.hydra}
    forecasts = [foresee(family) for family in groups]
    gpus = usable_gpus() if any(device.type == "cuda" for device, _ in forecasts) else 0
    overrides, workers = [], gpus or os.cpu_count() or 1
    if launcher == "joblib" and "hydra.launcher.n_jobs" in typed and hydra.launcher.n_jobs > 0:
        workers = hydra.launcher.n_jobs
    elif launcher == "joblib" and gpus:  # Each worker opens a CUDA context, which takes much of a GPU's memory.
        overrides = [f"hydra.launcher.n_jobs={gpus}"]
    elif launcher == "submitit_local" and usable_gpus() and "hydra.launcher.gpus_per_node" not in typed:
        overrides = _showing(usable_gpus())
    elif launcher not in ("joblib", "submitit_local"):
        workers = 1
    shares = []
    for family, (_, most) in zip(groups, forecasts):
        size = min(most, math.ceil(len(family) / workers))
        shares += [family[first : first + size] for first in range(0, len(family), size)]
    return Sharing(shares, overrides)


def _showing(gpus: int) -> list[str]:
    """submitit's local executor hides every GPU. Its jobs get back those of this process, and take them in turn."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus))))
    return [
        f"++hydra.job.env_set.CUDA_VISIBLE_DEVICES={quoted(visible)}",
        "++hydra.job.env_set.LOCAL_RANK=${hydra.job.num}",
    ]
