"""The settings that say what the data is, and the data as they make it."""

from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor

from gaevo.settings.kinds import Column, Data, Fraction, Location, Whole, Words


class TableSettings(TypedDict):
    path: Location | None
    data: Data | None
    target: Column | None
    task: Literal["classification", "regression"] | None
    ignore: Words
    numeric: Words
    categorical: Words
    extra: Words
    validation: Fraction
    test: Fraction | Location | Data
    time: Column | None
    group: Column | None
    split_seed: Whole
    missing: Words
    decimal: Literal[".", ","] | None
    day_first: bool | None
    sheet: Column | None
    header: bool | None
    names: Words
    legacy: bool


class Rows(NamedTuple):
    """Each part is raw inputs, targets, and the extra columns."""

    training: tuple[Tensor, ...]
    validation: tuple[Tensor, ...]
    test: tuple[Tensor, ...]
    labels: list[Any] | None
    schema: dict[str, Any] | None
    """How to read new rows, where they came with names."""

    notices: list[str]
    offsets: np.ndarray | None = None
    """What has been subtracted from each row of inputs that came as an array."""


def take(columns: list[np.ndarray], rows: np.ndarray | slice = slice(None)) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(np.ascontiguousarray(column[rows])) for column in columns)


def share_for_test(settings: TableSettings) -> float:
    """Zero if the test rows come on their own."""
    return settings["test"] if isinstance(settings["test"], int | float) else 0.0
