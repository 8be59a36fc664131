"""From a multirun's overrides to its jobs. Hydra takes a tenth of a second to compose a config, so that is spared."""

import math
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from gaevo.cli.overrides import parse
from gaevo.core.errors import GaevoError
from gaevo.settings.check import TOP, Settings
from gaevo.settings.compose import compose, resolve, settled
from gaevo.settings.registry import groups
from gaevo.sweeps.jobs import MOST_JOBS, Job, job_folder, planned, require_few_enough


def plan(overrides: Sequence[Any], sweep: Path, config_dir: str | None) -> list[tuple[Job, list[str]]]:
    """Each job, and the overrides that are its own."""
    swept = [override for override in overrides if override.is_sweep_override()]
    if not all(override.is_discrete_sweep() for override in swept):
        raise GaevoError("an interval has no list of values to go through. Use hydra/sweeper=optuna.")
    values = {x.key_or_group: list(islice(x.sweep_string_iterator(), MOST_JOBS + 1)) for x in swept}
    require_few_enough(math.prod(map(len, values.values())))
    keys = [override.key_or_group for override in overrides]
    numeric = {key for key, some in values.items() if _stands_alone(key, keys) and all(map(_is_number, some))}

    configs: dict[tuple[str, ...], DictConfig] = {}
    jobs = []
    for number, words in enumerate(BasicSweeper.split_arguments(list(overrides), None)[0]):
        varied = varied_in(words, list(values))
        choices = tuple(value for key, value in varied.items() if key not in numeric)
        if choices not in configs:
            configs[choices] = compose(list(words), config_dir)
        for key in numeric:
            OmegaConf.update(configs[choices], key, _value(varied[key]))
        settle = partial(_as_job, configs[choices], number)
        jobs.append((planned(job_folder(sweep, number, varied), varied, settle), list(words)))
    return jobs


def checked(config: DictConfig, choices: Any) -> Settings:
    return settled(resolve(config, choices))


def _as_job(config: DictConfig, number: int) -> Settings:
    """Its settings, in which `${hydra:job.num}` is that number. Hydra itself numbers the batches that it launches."""
    holder: Any = HydraConfig.instance()
    before, holder.cfg = holder.cfg, config
    try:
        OmegaConf.update(config, "hydra.job", {"num": number, "id": str(number)})
        return checked(config, config.hydra.runtime.choices)
    finally:
        holder.cfg = before


def varied_in(arguments: Iterable[str], swept: Sequence[str]) -> dict[str, str]:
    values = dict(argument.lstrip("+").partition("=")[::2] for argument in arguments)
    return {key: values[key].strip("'\"") for key in swept}


def _stands_alone(key: str, keys: Sequence[str]) -> bool:
    """Whether it is one of gaevo's settings, which no other override sets as well."""
    others = [other for other in keys if f"{key}.".startswith(f"{other}.") and other not in groups()]
    return key.partition(".")[0] in TOP and key not in groups() and others == [key]


@cache
def _value(text: str) -> Any:
    return parse(f"key={text}").value()


def _is_number(text: str) -> bool:
    return type(_value(text)) in (int, float)
