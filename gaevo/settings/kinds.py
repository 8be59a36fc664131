"""The kinds of value that settings take. A part declares its settings by annotating with these."""

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

OBJECT = "<Python object> "  # In stored settings, marks the place of a value that is not data.


class Rule(NamedTuple):
    words: str
    holds: Callable[[Any], object] = lambda value: True
    tidy: Callable[[Any], object] = lambda value: value


def _names_code(value: Any) -> bool:
    if isinstance(value, dict):
        return callable(value.get("_target_")) or isinstance(value.get("_target_"), str)
    return callable(value) or (isinstance(value, str) and bool(re.fullmatch(r"\w+(\.\w+)+", value)))


def names_a_run(start: Any) -> bool:
    return isinstance(start, str) and not start.startswith(OBJECT)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


Count = Annotated[int, Rule("a whole number, 1 or more", lambda n: n >= 1)]
Whole = Annotated[int, Rule("a whole number, 0 or more", lambda n: n >= 0)]
Size = Annotated[int, Rule("a whole number, 2 or more", lambda n: n >= 2)]
Positive = Annotated[float, Rule("a number above 0", lambda x: x > 0)]
NonNegative = Annotated[float, Rule("a number, 0 or more", lambda x: x >= 0)]
Share = Annotated[float, Rule("a number from 0 to 1", lambda x: 0 <= x <= 1)]
Fraction = Annotated[float, Rule("a number above 0 and at most 1", lambda x: 0 < x <= 1)]
Momentum = Annotated[float, Rule("a number from 0 to below 1", lambda x: 0 <= x < 1)]
Pressure = Annotated[float, Rule("a number from 1 to 2", lambda x: 1 <= x <= 2)]
CountOrShare = Annotated[
    float, Rule("a whole number, or a share from 0 to below 1", lambda x: x >= 0 and (x < 1 or x == int(x)))
]
Range = Annotated[list[float], Rule("[low, high]", lambda r: len(r) == 2 and r[0] <= r[1])]
PositiveRange = Annotated[list[float], Rule("[low, high], above 0", lambda r: len(r) == 2 and 0 < r[0] <= r[1])]
CountRange = Annotated[list[Count], Rule("[low, high], whole numbers from 1", lambda r: len(r) == 2 and r[0] <= r[1])]
DropoutRange = Annotated[list[Momentum], Rule("[low, high], from 0 to below 1", lambda r: len(r) == 2 and r[0] <= r[1])]
Activations = Annotated[list[Literal["relu", "tanh", "gelu", "silu"]], Rule("a list from relu, tanh, gelu, silu", len)]
Text = Annotated[str, Rule("text that is not empty", len)]
Location = Annotated[str, Rule("the path of your data", len, _absolute)]
Data = Annotated[object, Rule("a DataFrame, or (inputs, targets)", lambda x: not isinstance(x, int | float | None))]
Start = Annotated[
    object,
    Rule(
        "a run folder, a Result, a genome or a population",
        lambda x: isinstance(x, str | list | tuple) or hasattr(x, "shape") or hasattr(x, "genome"),
        lambda x: _absolute(x) if names_a_run(x) else x,
    ),
]
Column = Annotated[str | int, Rule("a column's name", tidy=str)]
Words = Annotated[
    list[Annotated[str | float, Rule("text", tidy=str)]] | str,
    Rule("a list such as [a,b]", tidy=lambda words: [words] if isinstance(words, str) else words),
]
Code = Annotated[
    object,
    Rule("a function or its dotted path", _names_code, lambda x: x if isinstance(x, dict) else {"_target_": x}),
]
"""The user's own. It is stored as a part, so that resuming treats it as it does any other code."""
# Gymnasium would import whatever comes before a colon.
GymId = Annotated[str, Rule("an id such as Acrobot-v1", re.compile(r"[\w/-]+|[\w./-]+-v\d+").fullmatch)]
MetricName = Literal["accuracy", "balanced_accuracy", "f1", "auc", "cross_entropy", "mse", "mae", "r2"]
Directions = Annotated[list[bool], Rule("a list of those, one for each objective", len)]
GeneKind = Literal["real", "integer", "binary"]
Device = Annotated[str, Rule("auto, cpu, cuda or cuda:N", re.compile(r"auto|cpu|cuda(:(0|[1-9]\d?))?").fullmatch)]
Activation = Literal["identity", "relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "sigmoid"]

Part = partial[Any]
"""A function or class together with its settings: in YAML, a mapping with a `_target_`."""

_PLAIN = {bool: "true or false", int: "a whole number", float: "a number", str: "text", NoneType: "null"}


def conform(value: Any, kind: Any) -> Any:
    """`value` as this kind, so that 1e6 serves as a whole number; `ValueError` if it is not of the kind."""
    origin, arguments = get_origin(kind), get_args(kind)
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf
    if origin is Annotated:
        if arguments[1].holds(value := conform(value, arguments[0])):
            return arguments[1].tidy(value)
    elif origin in (Union, UnionType):
        for option in arguments:
            try:
                return conform(value, option)
            except ValueError:
                continue
    elif origin is list:
        items = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(items, list | tuple):
            return [conform(item, arguments[0]) for item in items]
    elif origin is Literal:
        if isinstance(value, str) and value in arguments:
            return value
    elif kind in (int, float):
        if is_number and (kind is float or value == int(value)):
            return value if kind is float else int(value)
    elif isinstance(value, kind):
        return value
    raise ValueError(value)


def describe(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return arguments[1].words
    if origin in (Union, UnionType):
        return ", or ".join(map(describe, arguments))
    if origin is list:
        return f"a list such as [a,b], each entry {describe(arguments[0])}"
    return f"one of {', '.join(arguments)}" if origin is Literal else _PLAIN[kind]
