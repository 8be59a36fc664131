"""Brings the settings that any release has stored to today's form."""

from collections.abc import Callable, Mapping
from typing import Any

from gaevo.settings.check import Settings
from gaevo.settings.registry import groups

LATER: dict[str, dict[str, Any]] = {
    "config": {"start": None, "default_generations": None, "islands": 1, "migrate_every": 50, "workers": 1}
    | {"env_steps": None},
    "algorithm/cma": {
        "restarts": "plain",
        "diagonal": False,
        "least_sigma": 0.0,
        "restart_every": None,
        "average": False,
        "settle_after": None,
    },
    "algorithm/de": {"shrink": False},
    "algorithm/low_rank_es": {"rank": 1, "sigma_scale": 1.0, "step_scale": 1.0},
    "model/recurrent": {"bias": True},
    "problem/custom": {"numpy": None, "dtype": "float32"},
    "problem/gym": {"options": None, "normalise": True, "survival_bonus": 0, "descriptors": [], "legacy": True},
    "problem/table": {"header": True, "names": [], "legacy": True, "steer": "metric", "penalty": 0, "tame": False},
    "problem/tune": {"header": True, "names": [], "legacy": True, "folds": 1},
}
"""The settings that a stored run may lack, each with the value that keeps that run the same.

They are listed under their file in conf/: "config" for the top level, or a part such as "algorithm/mutation/gaussian".
"""


def _paths(package: str, names: str = "", **members: str) -> dict[str, str]:
    """Part names by Python path. Each of `names` is the name of both a part and its function."""
    return {f"gaevo.{package}.{member}": name for name, member in ({n: n for n in names.split()} | members).items()}


# Format 1 stored a part as the Python path that it had then. Moving a class does not change this table.
FORMAT_1 = {
    "algorithm": _paths("algorithms", cma="cma.CMA", cosyne="cosyne.CoSyNE", de="de.DifferentialEvolution")
    | _paths("algorithms", ga="genetic.GeneticAlgorithm", low_rank_es="low_rank_es.LowRankES")
    | _paths("algorithms", nsga2="nsga2.NSGA2", pgpe="pgpe.PGPE", snes="snes.SNES"),
    "algorithm/crossover": _paths("operators.crossover", "blend column_shuffle one_point sbx two_point uniform"),
    "algorithm/mutation": _paths("operators.mutation", "auto difference gaussian multiplicative polynomial")
    | _paths("operators.mutation", "reset self_adaptive"),
    "algorithm/optimiser": _paths("operators.optimisers", "adamw clipup"),
    "algorithm/selection": _paths("operators.selection", "rank roulette sus tournament truncation"),
    "init": _paths("operators.initialisation", "auto grid normal uniform"),
    "model": _paths("models", mlp="mlp.perceptron", recurrent="recurrent.Recurrent"),
    "problem": _paths("problems", adder="adder.Adder", custom="custom.Custom", function="function.Function")
    | _paths("problems", mnist="mnist.Mnist", perceptron="perceptron.Perceptron", phrase="phrase.Phrase", xor="xor.Xor")
    | _paths("problems", table="table.Table", tictactoe="tictactoe.problem.TicTacToe", tune="tune.problem.Tune")
    | _paths("problems.control", cartpole="carts.CartPole", swingup="carts.SwingUp")
    | _paths("problems.control", episodes="episodes.Episodes", gym="gym.Gym"),
}


def migrated(stored: Settings) -> Settings:
    """Stored settings of any format as format 2, with those that came later filled in."""

    def filled(group: str, part: Settings) -> Settings:
        return part if "_target_" in part else LATER.get(f"{group}/{part.get('part')}", {}) | part

    return LATER["config"] | with_each_part(with_names(stored, FORMAT_1), filled)


def with_names(settings: Settings, names: Mapping[str, Mapping[str, str]]) -> Settings:
    """The settings with `part: name` in place of each `_target_` that `names` has for that part's group."""

    def named(group: str, part: Settings) -> Settings:
        name = names.get(group, {}).get(str(part.get("_target_")))
        return {"part": name} | {key: value for key, value in part.items() if key != "_target_"} if name else part

    choices = {group: names.get(group, {}).get(name, name) for group, name in settings.get("choices", {}).items()}
    return with_each_part(settings, named) | {"choices": choices}


def with_each_part(settings: Settings, change: Callable[[str, Settings], Settings], prefix: str = "") -> Settings:
    """The settings with `change(group, part)` in place of each part that stands where a group of conf/ puts one."""
    return settings | {
        key: with_each_part(change(prefix + key, part), change, f"{prefix}{key}/")
        for key, part in settings.items()
        if isinstance(part, dict) and f"{prefix}{key}" in groups()
    }
