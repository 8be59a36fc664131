"""A run, through Hydra."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import ChoiceSweep
from omegaconf import DictConfig, OmegaConf

from gaevo.cli.libraries import import_and_freeze
from gaevo.cli.overrides import mend, parse
from gaevo.core.errors import GaevoError
from gaevo.settings.compose import compose, offer, plain_errors, resolve, settled
from gaevo.settings.registry import CONF, builtin_targets, groups


def run(arguments: list[str]) -> None:
    sweep = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & {*arguments})
    for_builtin, for_own = ([mend(argument, sweep, own) for argument in arguments] for own in (False, True))
    flags = _hand_to_hydra(for_builtin, sweep)
    if flags.config_dir:
        _refuse_shadowed(Path(flags.config_dir))
    if for_own != for_builtin and _is_own_problem(flags):
        flags = _hand_to_hydra(for_own, sweep)
    if sweep and not (flags.cfg or flags.info):
        from gaevo.cli.sweep import run_sweep

        run_sweep(flags.overrides, flags.config_dir, through_hydra)
        return
    failures: list[Exception] = []

    def job(config: DictConfig) -> None:
        try:
            _run_once(config)
        except Exception as error:  # It comes round Hydra, which would reword it.
            failures.append(error)

    through_hydra(job)
    if failures:
        raise failures[0]


def through_hydra(job: Callable[[DictConfig], Any]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Let errors through, to be reported in gaevo's words.
    try:
        with plain_errors(), _help_unchecked():
            hydra.main(str(CONF), "config", version_base="1.3")(job)()
    except OSError as error:
        raise GaevoError(f"cannot write {error.filename}: {error.strerror}.") from None


@contextmanager
def _help_unchecked() -> Iterator[None]:
    """One of Hydra 1.3's help texts is not a string, for which argparse would refuse to make its parser at all."""
    parser: Any = ArgumentParser
    parser._check_help = lambda self, action: None  # This hides the method that it inherits.
    try:
        yield
    finally:
        del parser._check_help


def _run_once(config: DictConfig) -> None:
    runtime = HydraConfig.get().runtime
    folder = Path(runtime.output_dir)
    try:
        settings = settled(resolve(config, runtime.choices))

        import_and_freeze()
        from gaevo.runs.launch import launch

        launch(
            settings, folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder, shell=True
        ).announce()
    finally:
        if folder != Path.cwd():
            with suppress(OSError):
                folder.rmdir()  # Hydra made it, and it goes only if it is still empty.


def _hand_to_hydra(arguments: list[str], sweep: bool) -> Namespace:
    # Hydra's parser takes the settings only as one unbroken run of arguments.
    sys.argv[1:] = sorted(arguments, key=lambda argument: "=" in argument and not argument.startswith("-"))
    with _help_unchecked():
        flags = get_args_parser().parse_args()
    for argument in flags.overrides:
        _prepare(argument, sweep)
    return flags


def _is_own_problem(flags: Namespace) -> bool:
    """Whether every job's problem is a class of the user's. A YAML file of theirs may also name one of gaevo's."""
    deciding = ("problem", "problem._target_", "experiment", "hydra.searchpath")
    overrides = [override for override in map(parse, flags.overrides) if override.key_or_group in deciding]
    configs = (compose(list(words), flags.config_dir) for words in BasicSweeper.split_arguments(overrides, None)[0])
    return all(OmegaConf.select(config, "problem._target_") not in builtin_targets() for config in configs)


def _prepare(argument: str, sweep: bool) -> None:
    override = parse(argument)
    if override.is_sweep_override() and not sweep:
        raise GaevoError(
            f"{argument.lstrip('+')} gives several values. Add -m to sweep over them, or write a list as [a,b]."
        )
    if override.key_or_group in groups():
        value = override.value()
        names = value.list if isinstance(value, ChoiceSweep) else [value] if isinstance(value, str) else []
        for name in names:
            offer(override.key_or_group, str(name))


def _refuse_shadowed(directory: Path) -> None:
    """Hydra would quietly prefer gaevo's file to one of the same name in the user's --config-dir."""
    if not directory.is_dir():
        raise GaevoError(f"--config-dir is {directory}, which is not a folder.")
    for file in directory.rglob("*.yaml"):
        if file.parent != directory and (CONF / file.relative_to(directory)).exists():
            raise GaevoError(f"{file} has the name of a built-in config, which would hide it. Rename it.")
