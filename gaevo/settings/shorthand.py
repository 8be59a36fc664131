"""Other ways of saying a setting."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from gaevo.core.errors import GaevoError

OF_A_FITNESS = (
    "fitness",
    "maximise",
    "maximize",
    "genes",
    "kind",
    "bounds",
    "batched",
    "numpy",
    "dtype",
    "noisy",
    "repeats",
    "inputs",
    "outputs",
)
"""The settings of problem=custom. From Python they need no `problem.` in front."""


def is_fitness(problem: Any) -> bool:
    """A `Problem` is given as its class."""
    while isinstance(problem, partial):
        problem = problem.func
    return callable(problem) and not isinstance(problem, type)


def spelt_out(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords, with a function as the `problem` and the settings beside it put as those of problem=custom."""
    full = {f"problem.{key}" if key in OF_A_FITNESS else key: x for key, x in keywords.items()}
    if is_fitness(full.get("problem")):
        return full | {"problem": "custom", "problem.fitness": full["problem"]}
    return full


def with_one_spelling(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`maximize` stands for `maximise`."""
    american, british = f"{prefix}maximize", f"{prefix}maximise"
    if american not in values:
        return dict(values)
    if values.get(british) not in (None, values[american]):
        raise GaevoError(f"{british} and {american} are one setting, and they disagree. Give one of them.")
    return {name: x for name, x in values.items() if name != american} | {british: values[american]}
