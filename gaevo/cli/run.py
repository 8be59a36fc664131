"""A run or a sweep, through Hydra."""

import math
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import ChoiceSweep
from omegaconf import DictConfig

from gaevo.cli.overrides import mend, parse
from gaevo.errors import GaevoError, say
from gaevo.settings.catalogue import CONF, groups
from gaevo.settings.check import check
from gaevo.settings.compose import offer, plain_errors, resolve


def run(arguments: list[str]) -> None:
    sweep = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & {*arguments})
    arguments = [mend(argument, sweep) for argument in arguments]
    for argument in arguments:
        if "=" in argument and not argument.startswith("-"):
            _prepare(argument, sweep)
    # Hydra's parser takes the settings only as one unbroken run of arguments.
    sys.argv[1:] = sorted(arguments, key=lambda argument: "=" in argument)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Let errors through, to be reported in gaevo's words.
    failures: list[Exception] = []

    def job(config: DictConfig) -> float:
        """One run. Its objective goes back to Hydra's sweeper, and its error comes round Hydra."""
        try:
            return _run_once(config)
        except Exception as error:
            failures.append(error)
            if sweep:
                say(f"error: {error}" if isinstance(error, GaevoError) else traceback.format_exc())
            return math.nan

    try:
        with plain_errors():
            hydra.main(str(CONF), "config", version_base="1.3")(job)()
    except OSError as error:
        raise GaevoError(f"cannot write {error.filename}: {error.strerror}.") from None
    if failures:
        raise GaevoError(f"{len(failures)} of the sweep's jobs failed.") if sweep else failures[0]


def _run_once(config: DictConfig) -> float:
    runtime = HydraConfig.get().runtime
    folder = Path(runtime.output_dir)
    try:
        _refuse_shadowed([source.path for source in runtime.config_sources if source.provider == "command-line"])
        settings = check(resolve(config, runtime.choices))

        from gaevo.api import start

        nearby = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
        return start(settings, nearby, shell=True)[2]["objective"]
    except GaevoError:
        if folder != Path.cwd():
            with suppress(OSError):
                folder.rmdir()  # Hydra made it, and it goes only if it is still empty.
        raise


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


def _refuse_shadowed(directories: list[str]) -> None:
    """Hydra would quietly prefer gaevo's file to one of the same name in the user's --config-dir."""
    for directory in map(Path, directories):
        for file in directory.rglob("*.yaml"):
            if file.parent != directory and (CONF / file.relative_to(directory)).exists():
                raise GaevoError(f"{file} has the name of a built-in config, which would hide it. Rename it.")
