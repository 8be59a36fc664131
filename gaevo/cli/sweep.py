"""A sweep, through Hydra's sweepers and launchers."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf

from gaevo.cli.launchers import share_out, shield_worker, stopping_gently
from gaevo.cli.libraries import import_and_freeze
from gaevo.cli.overrides import mend, parse, quoted
from gaevo.cli.planning import checked, plan, varied_in
from gaevo.core.errors import GaevoError, ReaderLeft, show
from gaevo.runs.folder import RESULT
from gaevo.settings.compose import compose
from gaevo.settings.registry import options
from gaevo.settings.stored import foreign
from gaevo.sweeps.jobs import (
    Job,
    is_sweep,
    job_folder,
    job_from,
    planned,
    require_no_sweep,
    require_one_process,
    resumable,
    write_job,
    write_plan,
)
from gaevo.sweeps.progress import Reporter, progress_bar
from gaevo.sweeps.table import Sweep, compare

BASIC = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"


def run_sweep(arguments: list[str], config_dir: str | None, through_hydra: Callable[[Any], None]) -> None:
    require_one_process()
    whole = compose(arguments, config_dir, RunMode.MULTIRUN).hydra
    if (launcher := whole.runtime.choices["hydra/launcher"]) in options("tuned/launcher"):
        sys.argv.append(f"+tuned/launcher={launcher}")
    folder, by_optuna = Path(whole.sweep.dir), "optuna" in whole.sweeper._target_
    if whole.sweep.subdir or whole.job.chdir:
        raise GaevoError(
            "gaevo names each job's folder, and stays in this one. Leave out hydra.sweep.subdir and chdir."
        )
    require_no_sweep(folder)
    listed = [mend(f"{key}={value}", sweep=True) for key, value in (whole.sweeper.params or {}).items()]
    typed: Any = OmegaConf.to_container(whole.overrides.task)  # An interpolation is each job's own to resolve.
    overrides = [parse(argument) for argument in [*listed, *typed]]
    swept = [override.key_or_group for override in overrides if override.is_sweep_override()]

    if by_optuna:
        # "++" would become part of each parameter's name in the study.
        sys.argv[1:] = [
            word.lstrip("+") if word.lstrip("+").partition("=")[0] in swept else word for word in sys.argv[1:]
        ]
        fixed = [override.input_line for override in overrides if not override.is_sweep_override()]
        sys.argv.append(f"hydra.sweeper.direction={_direction(overrides, fixed, config_dir)}")
    jobs, shares, launches = list[Job](), None, None
    if whole.sweeper._target_ == BASIC:
        planned_jobs = plan(overrides, folder, config_dir)
        jobs, words = [job for job, _ in planned_jobs], {job.folder: words for job, words in planned_jobs}
        with resumable(folder, shell=True):
            write_plan(folder, jobs)
        sharing = share_out(jobs, whole)
        shares = [[job.folder.name for job in share] for share in sharing.shares]
        launches = [words[share[0].folder] for share in sharing.shares]
        sys.argv.extend(sharing.overrides)
    sys.argv.append(f"hydra.sweep.dir={quoted(str(folder))}")

    import_and_freeze()
    reporter = Reporter()

    def task(config: DictConfig) -> float | None:
        shield_worker()
        return _run_share(config, folder, swept, shares, reporter)

    try:
        with resumable(folder, shell=True), _launching(launches), progress_bar(jobs), stopping_gently(launcher, folder):
            through_hydra(task)
    except ValueError:  # Optuna's answer when every job has failed.
        if not (by_optuna and is_sweep(folder)) or compare([folder]).groups:
            raise
    table = compare([folder])
    with suppress(ReaderLeft):  # The exit code still has to tell of failures.
        show(table)
    require_success(table)


def require_success(table: Sweep) -> None:
    if table.failures:
        raise GaevoError(f"{len(table.failures)} of the sweep's jobs failed.")


@contextmanager
def _launching(launches: list[list[str]] | None) -> Iterator[None]:
    """Hydra's sweeper is to launch those overrides, one list for each share, and not to compose them on trial first.

    Hydra has no setting for this, and accepts a subclass of its sweeper only from the package `hydra_plugins`.
    """
    sweeper: Any = get_class(BASIC)  # Hydra loads its plugins afresh, so a class imported earlier is another one.
    split, validate = vars(sweeper)["split_arguments"], sweeper.validate_batch_is_legal
    if launches:
        sweeper.split_arguments = lambda self, _, most: list(self.split_overrides_to_chunks(launches, most))
        sweeper.validate_batch_is_legal = lambda self, batch: None
    try:
        yield
    finally:
        sweeper.split_arguments, sweeper.validate_batch_is_legal = split, validate


def _run_share(
    config: DictConfig, sweep: Path, swept: list[str], shares: list[list[str]] | None, reporter: Reporter
) -> float | None:
    """Runs in the launcher's worker, with the `config` of the share's first job. Other sweepers have no shares.

    A sweeper is told the validation score, so that the test cases stay held out.
    """
    from gaevo.sweeps.batches import run_jobs

    hydra, jobs = HydraConfig.get(), []
    varied = varied_in(hydra.overrides.task, swept)
    folders = [sweep / name for name in shares[hydra.job.num]] if shares else [job_folder(sweep, hydra.job.num, varied)]
    first = planned(folders[0], varied, partial(checked, config, hydra.runtime.choices))
    write_job(first)
    for folder in folders:
        with reporter.failing_alone(folder):
            if not first.settings:
                raise GaevoError(first.failure)
            jobs.append(job_from(folder, foreign(first.settings)))  # A folder names the user's code, and no more.
    run_jobs([job for job in jobs if not (job.folder / RESULT).exists()], reporter)
    return json.loads((first.folder / RESULT).read_bytes())["validation"] if (first.folder / RESULT).exists() else None


def _direction(overrides: list[Any], fixed: list[Any], config_dir: str | None) -> str:
    """It may depend on the data or on a function of the user's, so the problem is built to find out."""
    import torch

    from gaevo.core.users_code import gaevo_mode
    from gaevo.engine.streams import Streams
    from gaevo.runs.build import build_problem

    choices = [override for override in overrides if override.is_choice_sweep()]
    firsts = [f"{override.get_key_element()}={next(override.sweep_string_iterator())}" for override in choices]
    config = compose([*fixed, *firsts], config_dir)
    settings = checked(config, config.hydra.runtime.choices)
    with gaevo_mode():
        problem = build_problem(settings, Streams(0, torch.device("cpu")))
    return "maximize" if problem.objective.maximise else "minimize"
