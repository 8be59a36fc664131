"""From what the user typed or passed to checked settings, by way of Hydra."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gaevo.core.errors import GaevoError, needs_extra, unknown
from gaevo.settings.check import Settings, check, place
from gaevo.settings.parts import dotted_name
from gaevo.settings.registry import CONF, groups, options
from gaevo.settings.shorthand import spelt_out

LIVE = "own"  # The option that stands for a function passed from Python.
NEAT = "gaevo.algorithms.neat.algorithm.Neat"


def from_keywords(*layers: Mapping[str, Any]) -> tuple[Settings, Path]:
    """The settings for `evolve(**keywords)`, and a new folder for the run. Later layers of keywords win."""
    choices, values = (
        {key: value for part in parts for key, value in part.items()}
        for parts in zip(*map(split, map(spelt_out, layers)))
    )
    config = _composed(tuple((group, LIVE if callable(choice) else choice) for group, choice in choices.items()))
    settings = resolve(config, config.hydra.runtime.choices)
    for group, choice in choices.items():
        if callable(choice):
            place(settings, f"{group.replace('/', '.')}._target_", choice)
            settings["choices"][group] = dotted_name(choice)
    for name, value in values.items():
        place(settings, name, value)
    OmegaConf.clear_cache(config)  # It holds the time in the folder's name.
    return settled(settings), Path(config.hydra.run.dir)


def settled(settings: Settings) -> Settings:
    """`check`, for those of a new run.

    There `algorithm=auto` with settings is the GA; or with a grid MAP-Elites, and for `gym` CMA-ES.
    For NEAT, a fitness function needs no `model`.
    """
    algorithm = settings.get("algorithm")
    if settings["choices"].get("algorithm") == "auto" and isinstance(algorithm, dict) and len(algorithm) > 1:
        name = "map_elites" if "grid" in algorithm else "cma" if settings["choices"]["problem"] == "gym" else "ga"
        usual, named = algorithm_settings({"name": name}), {key: x for key, x in algorithm.items() if key != "_target_"}
        choices = usual["choices"] | settings["choices"] | {"algorithm": name}
        settings = settings | {"algorithm": _merged(usual["algorithm"], named), "choices": choices}
    wires_itself = isinstance(algorithm, dict) and algorithm.get("_target_") == NEAT
    is_for_networks = settings["choices"]["problem"] == "custom" and not settings["problem"].get("genes")
    if wires_itself and is_for_networks and "model" not in settings["choices"]:
        usual = resolve(_composed((("problem", "custom"), ("model", "mlp"))), {})["model"] | {"activation": "tanh"}
        settings = settings | {
            "model": usual | settings.get("model", {}),
            "choices": settings["choices"] | {"model": "mlp"},
        }
    return check(settings)


def algorithm_settings(keywords: Mapping[str, Any]) -> Settings:
    """The `algorithm` and its `choices`, for `evolve(algorithm=keywords)` on a problem that tunes none."""
    choices, values = split({"problem": "phrase", "algorithm": keywords})
    return changed(_algorithm_settings(tuple(choices.items())), values)


@cache
def _algorithm_settings(choices: tuple[tuple[str, str], ...]) -> Settings:
    settings = resolve(config := _composed(choices), config.hydra.runtime.choices)
    own = {group: name for group, name in settings["choices"].items() if group.startswith("algorithm")}
    return {"algorithm": settings["algorithm"], "choices": own}


def _merged(settings: Settings, changes: Settings) -> Settings:
    """A part that names its own `_target_` replaces the other whole."""

    def is_partial(key: str, value: Any) -> bool:
        return isinstance(value, dict) and "_target_" not in value and isinstance(settings.get(key), dict)

    return settings | {key: _merged(settings[key], x) if is_partial(key, x) else x for key, x in changes.items()}


def new_sweep_folder() -> Path:
    OmegaConf.clear_cache(config := _composed(()))
    return Path(config.hydra.sweep.dir)


@cache
def _composed(choices: tuple[tuple[str, str], ...]) -> DictConfig:
    for group, name in choices:
        offer(group, name)
    return compose([f"{group}={name}" for group, name in choices])


def compose(overrides: list[str], config_dir: str | None = None, mode: RunMode = RunMode.RUN) -> DictConfig:
    # Hydra's own `compose` is global, and would refuse to run inside the user's Hydra program.
    setup_globals()
    places = create_config_search_path(str(CONF))
    if config_dir:
        places.prepend("command-line", f"file://{Path(config_dir).absolute()}", SearchPathQuery(provider="schema"))
    with plain_errors():
        return ConfigLoaderImpl(places).load_configuration("config", overrides, mode)


def split(keywords: Mapping[str, Any], prefix: str = "") -> tuple[dict[str, Any], dict[str, Any]]:
    """Nested or dotted keywords as choices by group, and values by dotted name."""
    choices: dict[str, Any] = {}
    values: dict[str, Any] = {}
    for key, value in keywords.items():
        name = f"{prefix}{key}".replace("/", ".")
        group = name.removesuffix(".name").replace(".", "/")
        if group not in groups():
            values[name] = value if name == "start" and hasattr(value, "genome") else plain_value(value)
        elif isinstance(value, Mapping):
            inner_choices, inner_values = split(value, f"{name}.")
            choices, values = choices | inner_choices, values | inner_values
        elif isinstance(value, str) or callable(value):
            choices[group] = value
        elif value is not None:
            raise GaevoError(f"{name} is {value!r}, but it must be a name, a function or a dict of settings.")
    return choices, values


def plain_value(value: Any) -> Any:
    """NumPy's scalars and paths are as good as Python's numbers and text."""
    if type(value) in (list, tuple):
        return type(value)(map(plain_value, value))
    if type(value) is dict:
        return {key: item if key == "choice" else plain_value(item) for key, item in value.items()}
    if getattr(value, "shape", None) == ():
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def offer(group: str, name: str) -> None:
    """Make a dotted path, such as `my_operators.cauchy`, one of the group's options."""
    if name == LIVE or (re.fullmatch(r"\w+(\.\w+)+", name) and not name.endswith(".yaml")):
        ConfigStore.instance().store(name, {"_target_": name}, group)
    elif not re.fullmatch(r"[\w./-]+", name):
        raise unknown(group, name, options(group))


def resolve(config: DictConfig, choices: Mapping[str, str | None]) -> Settings:
    """A composed config as plain, unchecked data, with the option that was chosen in each group."""
    with plain_errors():
        # Key by key, since a copy of the config without Hydra's part would take several times as long.
        values = {str(key): config[key] for key in config if key != "hydra"}
        settings = {
            key: OmegaConf.to_container(x, resolve=True) if OmegaConf.is_config(x) else x for key, x in values.items()
        }
    if dict(config.items_ex(resolve=False, keys=["generations"])).get("generations") != "${default_generations}":
        settings["default_generations"] = None
    return {"choices": {group: choices[group] for group in groups() if choices.get(group)}, **settings}


def changed(settings: Settings, values: Mapping[str, Any]) -> Settings:
    settings = {key: changed(value, {}) if isinstance(value, dict) else value for key, value in settings.items()}
    for name, value in values.items():
        place(settings, name, value)
    return settings


@contextmanager
def plain_errors() -> Iterator[None]:
    """Put Hydra's complaints in gaevo's words."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group.startswith("hydra/") and name.startswith(("joblib", "submitit", "optuna")):
            raise needs_extra(f"{group}={name}", name.partition("_")[0]) from None
        known = [option for option in error.options or options(group) if option != LIVE]
        raise unknown(group or "config", name, known) from None
    except (HydraException, OmegaConfBaseException) as error:
        match = re.search(r"Could not override '([\w/]+)'\.\s+(No match|Did you mean)", str(error))
        if match and match[1] in groups():
            raise GaevoError(f"this algorithm has no {match[1]} to choose. Leave that out.") from None
        if match:
            raise unknown("group", match[1], groups()) from None
        raise GaevoError(" ".join(str(error).split("\nSee https")[0].split())) from None
