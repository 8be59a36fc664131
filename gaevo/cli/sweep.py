"""A sweep, through Hydra's sweepers and launchers."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from gaevo.cli.overrides import mend, parse, quoted
from gaevo.core.errors import GaevoError, ReaderLeft, show
from gaevo.runs.folder import CHECKPOINT
from gaevo.settings.check import Settings, check
from gaevo.settings.compose import compose, resolve
from gaevo.settings.registry import options
from gaevo.settings.stored import foreign
from gaevo.sweeps.jobs import (
    JOB,
    attempt,
    is_sweep,
    job_folder,
    planned,
    require_no_sweep,
    require_one_process,
    resumable,
    write_job,
    write_plan,
)
from gaevo.sweeps.table import Sweep, compare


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
    overrides = [parse(argument) for argument in [*listed, *whole.overrides.task]]
    swept = [override.key_or_group for override in overrides if override.is_sweep_override()]

    if by_optuna:
        # "++" would become part of each parameter's name in the study.
        sys.argv[1:] = [
            word.lstrip("+") if word.lstrip("+").partition("=")[0] in swept else word for word in sys.argv[1:]
        ]
        fixed = [override.input_line for override in overrides if not override.is_sweep_override()]
        sys.argv.append(f"hydra.sweeper.direction={_direction(overrides, fixed, config_dir)}")
    else:
        if any(override.is_sweep_override() and not override.is_discrete_sweep() for override in overrides):
            raise GaevoError("an interval has no list of values to go through. Use hydra/sweeper=optuna.")
        jobs = []
        for number, words in enumerate(BasicSweeper.split_arguments(overrides, None)[0]):
            config, varied = compose(list(words), config_dir), _varied(words, swept)
            settle = partial(_checked, config, config.hydra.runtime.choices)
            jobs.append(planned(job_folder(folder, number, varied), varied, settle))
        with resumable(folder, shell=True):
            write_plan(folder, jobs)
    sys.argv.append(f"hydra.sweep.dir={quoted(str(folder))}")

    def task(config: DictConfig) -> float | None:
        return _run_job(config, folder, swept)

    try:
        with resumable(folder, shell=True), _without_trial_composition():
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
def _without_trial_composition() -> Iterator[None]:
    """Hydra's sweeper would compose every job once more, only to see that it can. Planning has just done that.

    Hydra has no setting for this, and accepts a subclass of its sweeper only from the package `hydra_plugins`.
    """
    sweeper: Any = BasicSweeper
    validate, sweeper.validate_batch_is_legal = sweeper.validate_batch_is_legal, lambda self, batch: None
    try:
        yield
    finally:
        sweeper.validate_batch_is_legal = validate


def _run_job(config: DictConfig, sweep: Path, swept: list[str]) -> float | None:
    """Runs in the launcher's worker. A sweeper is told the validation score, so that test cases choose nothing."""
    hydra = HydraConfig.get()
    varied = _varied(hydra.overrides.task, swept)
    folder, settle = job_folder(sweep, hydra.job.num, varied), partial(_checked, config, hydra.runtime.choices)
    if not (folder / JOB).exists():
        write_job(planned(folder, varied, settle))

    def work() -> Any:
        from gaevo.runs.launch import launch, resume_run

        settings = settle()
        if (folder / CHECKPOINT).exists():  # Slurm has queued it again.
            return resume_run(folder, foreign(settings), shell=True)
        return launch(settings, folder, shell=True)

    result = attempt(folder, work)
    return None if result is None else result["validation"]


def _checked(config: DictConfig, choices: Any) -> Settings:
    return check(resolve(config, choices))


def _varied(arguments: Iterable[str], swept: list[str]) -> dict[str, str]:
    values = dict(argument.lstrip("+").partition("=")[::2] for argument in arguments)
    return {key: values[key].strip("'\"") for key in swept}


def _direction(overrides: list[Any], fixed: list[Any], config_dir: str | None) -> str:
    """It may depend on the data or on a function of the user's, so the problem is built to find out."""
    import torch

    from gaevo.core.users_code import gaevo_mode
    from gaevo.engine.streams import Streams
    from gaevo.runs.build import build_problem

    choices = [override for override in overrides if override.is_choice_sweep()]
    firsts = [f"{override.get_key_element()}={next(override.sweep_string_iterator())}" for override in choices]
    config = compose([*fixed, *firsts], config_dir)
    settings = _checked(config, config.hydra.runtime.choices)
    with gaevo_mode():
        problem = build_problem(settings, Streams(0, torch.device("cpu")))
    return "maximize" if problem.objective.maximise else "minimize"
