"""The kinds of value that settings take. A part declares its settings by annotating with these."""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, GetCoreSchemaHandler

OBJECT = "<Python object> "  # In stored settings, marks the place of a value that is not data.


class Rule(NamedTuple):
    """What pydantic requires of a value besides its type, with the words for an error message."""

    words: str
    holds: Callable[[Any], object] = lambda value: True
    tidy: Callable[[Any], object] = lambda value: value

    def apply(self, value: Any) -> object:
        if not self.holds(value):
            raise ValueError(self.words)
        return self.tidy(value)

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return handler(Annotated[source, AfterValidator(self.apply)])


def _names_code(value: Any) -> bool:
    if isinstance(value, dict):
        return callable(value.get("_target_")) or isinstance(value.get("_target_"), str)
    return callable(value) or (isinstance(value, str) and bool(re.fullmatch(r"\w+(\.\w+)+", value)))


def is_bounds(value: Any) -> bool:
    """Whether it is `[low, high]`, of which either may be None or infinite."""
    ends = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(ends, list | tuple) or len(ends) != 2 or any(type(x) not in (int, float, NoneType) for x in ends):
        return False
    low, high = -math.inf if ends[0] is None else ends[0], math.inf if ends[1] is None else ends[1]
    return low <= high and low < math.inf and high > -math.inf


def _is_span(ends: Any) -> bool:
    return is_bounds(ends) and None not in list(ends) and 0 < ends[1] - ends[0] < math.inf


def _as_list(value: Any) -> list[Any]:
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _are_names(genes: Any) -> bool:
    return isinstance(genes, Mapping) and len(genes) > 0 and all(isinstance(x, str) and x.isidentifier() for x in genes)


def names_a_run(start: Any) -> bool:
    return isinstance(start, str) and not start.startswith(OBJECT)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


_WHOLE_FLOATS = BeforeValidator(lambda x: int(x) if isinstance(x, float) and x.is_integer() else x)  # Such as 1e6.
_NUMBERS_ONLY = BeforeValidator(Rule("a number", lambda x: isinstance(x, int | float)).apply)  # Not NumPy's bools.
Integer = Annotated[int, _WHOLE_FLOATS, Rule("a whole number")]
Number = Annotated[int | float, _NUMBERS_ONLY, Rule("a number")]  # A plain `float` would turn 3 into 3.0.
Count = Annotated[Integer, Rule("a whole number, 1 or more", lambda n: n >= 1)]
Whole = Annotated[Integer, Rule("a whole number, 0 or more", lambda n: n >= 0)]
Size = Annotated[Integer, Rule("a whole number, 2 or more", lambda n: n >= 2)]
Positive = Annotated[Number, Rule("a number above 0", lambda x: x > 0)]
NonNegative = Annotated[Number, Rule("a number, 0 or more", lambda x: x >= 0)]
Share = Annotated[Number, Rule("a number from 0 to 1", lambda x: 0 <= x <= 1)]
Fraction = Annotated[Number, Rule("a number above 0 and at most 1", lambda x: 0 < x <= 1)]
Momentum = Annotated[Number, Rule("a number from 0 to below 1", lambda x: 0 <= x < 1)]
Pressure = Annotated[Number, Rule("a number from 1 to 2", lambda x: 1 <= x <= 2)]
CountOrShare = Annotated[
    Number, Rule("a whole number, or a share from 0 to below 1", lambda x: x >= 0 and (x < 1 or x == int(x)))
]
Range = Annotated[list[Number], Rule("[low, high]", lambda r: len(r) == 2 and r[0] <= r[1])]
GridAxis = Annotated[
    list[Number],
    Rule(
        "[low, high, cells], with low below high and a whole number of cells",
        lambda x: len(x) == 3 and x[0] < x[1] and 1 <= x[2] == int(x[2]),
    ),
]
Bounds = Annotated[object, Rule("[low, high] in that order, with null for an open side", is_bounds, _as_list)]
Options = Annotated[
    object,
    Rule(
        "a list that is not empty",
        lambda x: (isinstance(x, list | tuple | range) or getattr(x, "ndim", 0)) and len(x),
        _as_list,
    ),
]
NamedGenes = Annotated[object, Rule("a dict of genes, whose names could be a function's parameters", _are_names, dict)]
Keywords = Annotated[
    object,
    Rule("a dict such as {gravity: -5}", lambda x: isinstance(x, Mapping) and all(isinstance(k, str) for k in x), dict),
]
Descriptors = Annotated[
    object,
    Rule(
        "a dict with a name and [low, high] for each, such as {height: [0, 2]}",
        lambda x: isinstance(x, Mapping) and all(isinstance(name, str) and _is_span(ends) for name, ends in x.items()),
    ),
]
PositiveRange = Annotated[list[Number], Rule("[low, high], above 0", lambda r: len(r) == 2 and 0 < r[0] <= r[1])]
CountRange = Annotated[list[Count], Rule("[low, high], whole numbers from 1", lambda r: len(r) == 2 and r[0] <= r[1])]
DropoutRange = Annotated[list[Momentum], Rule("[low, high], from 0 to below 1", lambda r: len(r) == 2 and r[0] <= r[1])]
Activations = Annotated[list[Literal["relu", "tanh", "gelu", "silu"]], Rule("a list from relu, tanh, gelu, silu", len)]
Text = Annotated[str, Rule("text that is not empty", len)]
Location = Annotated[str, Rule("the path of your data", len, _absolute)]
Data = Annotated[object, Rule("a DataFrame, or (inputs, targets)", lambda x: not isinstance(x, int | float | None))]
Start = Annotated[
    object,
    Rule(
        "a run folder, a Result, a genome, a population or a dict of named genes",
        lambda x: (
            isinstance(x, str | list | tuple | dict) or any(hasattr(x, name) for name in ("shape", "genome", "forward"))
        ),
        lambda x: _absolute(x) if names_a_run(x) else x,
    ),
]
Column = Annotated[str | Integer, Rule("a column's name", tidy=str)]
Words = Annotated[
    list[Annotated[str | Number, Rule("text", tidy=str)]] | str,
    Rule("a list such as [a,b]", tidy=lambda words: [words] if isinstance(words, str) else words),
]
Code = Annotated[
    object,
    Rule("a function or its dotted path", _names_code, lambda x: x if isinstance(x, dict) else {"_target_": x}),
]
"""The user's own. It is stored as a part, so that resuming treats it as it does any other code."""
# Gymnasium would import whatever comes before a colon.
GymId = Annotated[str, Rule("an id such as Acrobot-v1", re.compile(r"[\w/-]+|[\w./-]+-v\d+").fullmatch)]
MetricName = Literal["accuracy", "balanced_accuracy", "f1", "auc", "cross_entropy", "d2", "mse", "mae", "r2"]
Directions = Annotated[list[bool], Rule("a list of those, one for each objective", len)]
GeneKind = Literal["real", "integer", "binary"]
Device = Annotated[str, Rule("auto, cpu, cuda or cuda:N", re.compile(r"auto|cpu|cuda(:(0|[1-9]\d?))?").fullmatch)]
Activation = Literal["identity", "relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "sigmoid"]

Part = partial[Any]
"""A function or class together with its settings: in YAML, a mapping with a `_target_`."""

_PLAIN = {bool: "true or false", int: "a whole number", float: "a number", str: "text", NoneType: "null"}


def is_kind(annotation: Any) -> bool:
    """Whether a parameter with this annotation is a setting. The run supplies the others, such as a `Space`."""
    if get_origin(annotation) in (Union, UnionType, list):
        return all(map(is_kind, get_args(annotation)))
    return get_origin(annotation) in (Annotated, Literal) or annotation in (Part, *_PLAIN)


def describe(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return arguments[-1].words
    if origin in (Union, UnionType):
        return ", or ".join(map(describe, arguments))
    if origin is list:
        return f"a list such as [a,b], each entry {describe(arguments[0])}"
    if origin is Literal:
        return f"one of {', '.join(arguments)}" if len(arguments) > 1 else arguments[0]
    return _PLAIN[kind]
