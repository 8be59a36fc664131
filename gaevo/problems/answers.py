"""From whatever a fitness function returns to an `Evaluation` of float64 tensors, or an error that says why not."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaevo.core.answer import Evaluation
from gaevo.core.columns import RESERVED
from gaevo.core.errors import GaevoError

METRIC_NAME = re.compile(r"[^\W\d][\w ./()%-]*")  # Such a name is plain text in a spreadsheet and in TensorBoard.


class WrongShape(GaevoError):
    """The answer is not one for the individuals that were given."""


def checked_answer(answer: Any, rows: tuple[int, ...], objectives: int, device: torch.device) -> Evaluation:
    """`rows` is `(P,)` for a batch, and `()` for one individual, whose tensors then have no axis of rows."""
    shape = (*rows, objectives) if objectives > 1 else rows
    if not isinstance(answer, Evaluation):
        return Evaluation(_scores(answer, shape, bool(rows), device))
    constraints = None if answer.constraints is None else _constraints(answer.constraints, rows, device)
    descriptors = None if answer.descriptors is None else _table("descriptors", answer.descriptors, rows, device)
    if not isinstance(answer.metrics, Mapping | None):
        raise GaevoError(f"an Evaluation's metrics must be a dict, but they are a {type(answer.metrics).__name__}.")
    metrics = {_name(name): _metric(name, values, rows, device) for name, values in (answer.metrics or {}).items()}
    return Evaluation(_scores(answer.score, shape, bool(rows), device), constraints, metrics or None, descriptors)


def _numbers(values: Any, device: torch.device) -> Tensor | None:
    try:
        plain = np.ascontiguousarray(values).reshape(values.shape) if isinstance(values, np.ndarray) else values
        return torch.as_tensor(plain, dtype=torch.float64, device=device).detach().clone()
    except (TypeError, ValueError, RuntimeError):
        return None


def _fitted(values: Any, shape: tuple[int, ...], device: torch.device, what: str, advice: str = "") -> Tensor:
    numbers = _numbers(values, device)
    if numbers is not None and numbers.shape in (shape, (*shape, 1)):
        return numbers.reshape(shape)
    came = type(values).__name__ if numbers is None else f"shape {list(numbers.shape)}"
    raise WrongShape(
        f"{what} must be {f'of shape {list(shape)}' if shape else 'one number'}, but it is {came}.{advice}"
    )


def _scores(scores: Any, shape: tuple[int, ...], is_batch: bool, device: torch.device) -> Tensor | float:
    if isinstance(scores, float) and not shape:  # A tensor would cost more than many a function does.
        return scores
    if isinstance(scores, float) and not is_batch and not math.isfinite(scores):  # A failure in every objective.
        return torch.full(shape, scores, dtype=torch.float64, device=device)
    if isinstance(scores, Tensor) and not shape and not scores.dim():
        return float(scores.item())
    if isinstance(scores, tuple):  # One entry for each objective.
        parts: list[Any] = [_numbers(part, device) for part in scores]
        if parts and all(part is not None and part.shape == parts[0].shape for part in parts):
            scores = torch.stack(parts, -1)
    advice = " If your function takes one individual at a time, set problem.batched=false." * is_batch
    advice += " If it has several objectives, give problem.maximise as a list."
    return _fitted(scores, shape, device, "the fitness", " Does it return its score?" if scores is None else advice)


def _constraints(given: Any, rows: tuple[int, ...], device: torch.device) -> Tensor | None:
    parts = given if isinstance(given, Sequence) else [given]
    if any(isinstance(part, bool) or "bool" in str(getattr(part, "dtype", "")) for part in parts):
        raise GaevoError(
            "a constraint is true or false, but it must be a number that is at most 0 where it is met. "
            "For x <= 5, give x - 5."
        )
    return _table("constraints", given, rows, device)


def _table(name: str, given: Any, rows: tuple[int, ...], device: torch.device) -> Tensor | None:
    """`[*rows, count]`. A list has an entry for each column, or for each group of them."""
    if not rows and (numbers := _numbers(given, device)) is not None:
        return numbers.flatten() if numbers.numel() else None
    columns = []
    for part in given if isinstance(given, Sequence) else [given]:
        numbers = _numbers(part, device)
        if numbers is None or numbers.shape[: len(rows)] != rows:
            came = f"a {type(part).__name__}" if numbers is None else f"of shape {list(numbers.shape)}"
            wanted = f"[{rows[0]}] or [{rows[0]}, count], or a list of those" if rows else "numbers"
            raise WrongShape(f"an Evaluation's {name} must be {wanted}, but one is {came}.")
        columns.append(numbers.reshape(*rows, -1))
    return torch.cat(columns, -1) if columns[1:] else next(iter(columns), None)


def _metric(name: str, values: Any, rows: tuple[int, ...], device: torch.device) -> Tensor:
    return _fitted(values, rows, device, f'the metric "{name}"')


def _name(name: Any) -> str:
    if not isinstance(name, str) or not METRIC_NAME.fullmatch(name):
        raise GaevoError(f"a metric is named {name!r}. Begin with a letter, and use no marks but . / ( ) % _ and -.")
    if name in RESERVED:
        raise GaevoError(f'a metric is named "{name}", as one of the history\'s own columns is. Rename it.')
    return name
