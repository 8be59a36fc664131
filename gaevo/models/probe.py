"""A module is stored as its weights alone, so its answers to made-up inputs show whether its code is still the same.

The inputs follow from their shapes and dtypes, so that a stored champion holds none of the user's data.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from gaevo.core.errors import GaevoError

ROWS = 8
ANSWERS = 64  # Numbers that are kept of each output.

Inputs = list[dict[str, Any]]
Probe = dict[str, Any]
"""The `inputs` and the module's `answers`, as JSON's types."""


def describe(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Inputs:
    """Each tensor's `shape`, any `keyword`, and for integers the `high`est. Nothing, unless all of them are tensors."""
    inputs = [*arguments, *keywords.values()]
    names: Inputs = [*({} for _ in arguments), *({"keyword": name} for name in keywords)]
    if not inputs or not all(isinstance(x, Tensor) and x.dim() and x.numel() for x in inputs):
        return []
    # A lone matrix or batch is rows. Among several inputs, the first axis may mean anything.
    shapes = [[min(ROWS, len(x)), *x.shape[1:]] if len(inputs) == 1 and x.dim() > 1 else list(x.shape) for x in inputs]
    return [
        {"shape": shape, "high": None if x.is_floating_point() else int(x.max()), "bool": x.dtype == torch.bool} | name
        for x, shape, name in zip(inputs, shapes, names)
    ]


def waves(count: int, device: torch.device | None = None) -> Tensor:
    """Numbers from -1 to 1 that look random, and are the same everywhere."""
    return torch.arange(1, count + 1, dtype=torch.float64, device=device).square_().remainder_(1009).sin_().float()


def probe(module: nn.Module, inputs: Inputs) -> Probe | None:
    """None if the module cannot take made-up inputs, or answers them at random."""
    answers = _answers(module, inputs, seed=0)
    return {"inputs": inputs, "answers": answers} if answers and answers == _answers(module, inputs, seed=1) else None


def _answers(module: nn.Module, inputs: Inputs, seed: int) -> list[float]:
    device, tensors, keywords = next(module.parameters()).device, [], {}
    for one in inputs:
        values = waves(math.prod(one["shape"]), device).view(one["shape"])
        if one["high"] is not None:
            values = (values.abs() * max(0, one["high"])).round().to(torch.bool if one["bool"] else torch.int64)
        if "keyword" in one:
            keywords[one["keyword"]] = values
        else:
            tensors.append(values)
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            outputs = [
                x.flatten() for x in tree_leaves(module(*tensors, **keywords)) if isinstance(x, Tensor) and x.numel()
            ]
        return torch.cat([x[:: math.ceil(len(x) / ANSWERS)].double().nan_to_num(0, 0, 0) for x in outputs]).tolist()
    except Exception:  # The user's own, whatever it is.
        return []


def require_same_answers(module: nn.Module, stored: Probe | None) -> None:
    if not stored:
        return
    before, now = torch.tensor(stored["answers"]), torch.tensor(_answers(module, stored["inputs"], seed=0))
    if before.shape != now.shape or not now.allclose(before, 1e-3, 1e-3 * before.abs().max().item()):
        raise GaevoError(
            "this model is not the one that the run evolved: with the same weights it gives other outputs. Has an "
            "activation or its forward changed?"
        )
