"""Many runs in one tensor. Code is written for one run, and PyTorch's `vmap` gives it a leading axis of them.

An operation on a batch need not round as it does on one run. So on the CPU, those that might not are tried on random
numbers, once for each shape, and go run by run if they differ.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C._functorch import _add_batch_dim, _unwrap_batched
from torch._functorch.pyfunctorch import temporarily_pop_interpreter_stack
from torch._functorch.vmap import vmap_increment_nesting
from torch.overrides import TorchFunctionMode, _pop_mode_temporarily

from gaevo.core.per_run import PerRun
from gaevo.core.tracing import is_compiling, transforming, untraced

LEVEL = 1  # Of `vmap`. One run axis is never inside another.

NO_RULE = {"addcmul_", "addmm_", "clamp_", "ge_", "lerp_", "lt_", "scatter_", "square_"}
"""In-place methods that `vmap` cannot batch, though it can their twins."""
SUMS = {"addmm", "addmm_", "baddbmm", "bmm", "matmul", "log_softmax", "mean", "nanmean", "norm", "sum"}
"""These add in an order that may depend on the size of the batch, on the threads, and on where in memory a row lies."""
UNEVEN = {"conv2d", "elu_", "gelu", "sigmoid_", "silu", "var", "pow", "__pow__", "__rpow__"}
"""These differ in too few places for a trial to find, such as in the numbers that do not fill a last vector."""
PLAIN = {"add", "add_", "sub", "sub_", "mul", "mul_", "div", "lt", "lt_", "gt", "ge", "le", "__rmul__", "__radd__"}
"""These treat a tensor as they do a Python number."""

TRIED = 512  # Results that must agree, in as many as...
MOST_TRIALS = 32  # ...this many trials.
PERIOD = 4099  # After this many, the random numbers of a trial repeat. It is prime, so that rows do not.
ALIGNMENT = 64  # Bytes.

_AGREES: dict[Any, bool] = {}


def mapped(function: Callable[..., Any], nest: Any, *others: Any) -> Any:
    """`nest` with `function` applied to each tensor and its fellows in the `others`. It is quicker than `tree_map`."""
    if isinstance(nest, Tensor):
        return function(nest, *others)
    if isinstance(nest, dict):
        return {key: mapped(function, x, *(other[key] for other in others)) for key, x in nest.items()}
    if isinstance(nest, tuple | list):
        items = [mapped(function, *fellows) for fellows in zip(nest, *others)]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    return nest


def stacked(nests: Any) -> Any:
    """One nest with a leading axis, from several. What is not a tensor is taken from the first."""
    return mapped(lambda *tensors: torch.stack(tensors), *nests)


def one_run(nest: Any, index: int) -> Any:
    """That run's part of a nest with a leading axis."""
    return mapped(lambda tensor: tensor[index], nest)


def batched(tensor: Tensor) -> Tensor:
    """A tensor `[runs, ...]` as code for one run sees it."""
    return _add_batch_dim(tensor, 0, LEVEL)


def of_all_runs(tensor: Tensor) -> Tensor:
    """The numbers of every run, or outside a batch the tensor itself. They serve to skip work that changes nothing."""
    return _unwrap_batched(tensor, LEVEL)[0]


def as_rows(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` of tensors with a row for each individual. In a batch it is given every run's rows at once."""
    first, axis = _unwrap_batched(arguments[0], LEVEL)
    if axis is None:
        return function(*arguments)
    runs = first.shape[axis]
    with _pop_mode_temporarily(), temporarily_pop_interpreter_stack():  # It then runs at the speed of plain code.
        result = function(*mapped(lambda x: _with_axis(x, runs).flatten(0, 1), arguments))
    return mapped(lambda x: batched(x.unflatten(0, (runs, len(x) // runs))), result)


class RunAxis(TorchFunctionMode):
    def __init__(self, runs: int, is_exact: bool) -> None:
        """With `is_exact`, each run is rounded as it would be alone."""
        super().__init__()
        self.runs, self.is_exact = runs, is_exact
        self._numbers: dict[Any, Tensor] = {}

    def over(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function` for each run. Every tensor among the `arguments` and in the result has a leading axis of runs."""
        with vmap_increment_nesting(self.runs, "error"), transforming("batching"), self:
            result = function(*mapped(batched, arguments))
        return mapped(lambda x: _with_axis(x, self.runs).contiguous(), result)

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name, keywords = _special_name(function), keywords or {}
        if PerRun in types:
            if function.__name__ not in PLAIN or keywords or not arguments[0].is_floating_point():
                return self._run_by_run(function, arguments, keywords)
            arguments = arguments[0], self._as_tensor(arguments[1], arguments[0])
        if not name:
            return function(*arguments, **keywords)
        is_inexact = name in UNEVEN or name in SUMS
        if is_inexact and self.is_exact and not is_compiling() and not self._may_batch(function, arguments, keywords):
            return self._run_by_run(function, arguments, keywords)
        return self._at_once(function, arguments, keywords)

    def _at_once(self, function: Any, arguments: Any, keywords: Any) -> Any:
        name = function.__name__
        if name == "index_select" and arguments[1] == 0:
            return batched(_rows(_with_axis(arguments[0], self.runs), _with_axis(arguments[2], self.runs)))
        if name == "as_strided":  # From `materialised`. The compiler has to see it on the whole tensor.
            whole = _with_axis(arguments[0], self.runs)
            return batched(whole.as_strided(whole.shape, whole.stride()))
        if name in ("addmm", "addmm_", "baddbmm"):  # `vmap` would take them apart, into three passes.
            result = batched(_affine(*(_with_axis(x, self.runs) for x in arguments), **keywords))
        else:
            result = (getattr(Tensor, name[:-1]) if name in NO_RULE else function)(*arguments, **keywords)
        return arguments[0].copy_(result) if name in NO_RULE else result

    def _run_by_run(self, function: Any, arguments: Any, keywords: Any) -> Tensor:
        is_in_place = function.__name__.endswith("_") and not function.__name__.endswith("__")
        if is_in_place and _unwrap_batched(arguments[0], LEVEL)[1] is None:
            raise TypeError("a tensor that all the runs share would be changed by each")
        count, rows = len(arguments), zip(*map(self._each, [*arguments, *keywords.values()]))
        result = batched(torch.stack([function(*row[:count], **dict(zip(keywords, row[count:]))) for row in rows]))
        return arguments[0].copy_(result) if is_in_place else result

    def _each(self, argument: Any) -> Any:
        if isinstance(argument, PerRun):
            return argument.values
        whole, axis = _unwrap_batched(argument, LEVEL) if isinstance(argument, Tensor) else (argument, None)
        if axis is None:
            return [argument] * self.runs
        return _aligned(whole.movedim(axis, 0)) if self.is_exact and not is_compiling() else whole.unbind(axis)

    def _may_batch(self, function: Any, arguments: Any, keywords: Any) -> bool:
        if function.__name__ in UNEVEN:
            return False
        if not arguments[0].is_floating_point():
            return True
        key = function, self.runs, torch.get_num_threads(), *map(_layout, arguments), *keywords.items()
        if key not in _AGREES:
            _AGREES[key] = self._agrees_on_trial(function, arguments, keywords)
        return _AGREES[key]

    def _agrees_on_trial(self, function: Any, arguments: Any, keywords: Any) -> bool:
        tried = 0
        for trial in range(MOST_TRIALS):
            results = [
                _with_axis(way(function, _random_like(arguments, trial), keywords), self.runs)
                for way in (self._at_once, self._run_by_run)
            ]
            if not torch.equal(*results):
                return False
            if (tried := tried + results[0].numel()) >= TRIED:
                break
        return True

    def _as_tensor(self, number: PerRun, like: Tensor) -> Tensor:
        """Kept, since a CUDA graph cannot copy from the host, and goes on reading the same memory."""
        if (key := (number.values, like.dtype)) not in self._numbers:
            with untraced():
                self._numbers[key] = torch.tensor(number.values, dtype=like.dtype, device=like.device)
        return batched(self._numbers[key])


def _rows(source: Tensor, indices: Tensor) -> Tensor:
    """Each run's own rows. `vmap` would gather them number by number."""
    if source.stride(0) == 0:
        return source[0].index_select(0, indices.flatten()).unflatten(0, indices.shape)
    firsts = torch.arange(0, source.shape[:2].numel(), source.shape[1], device=source.device)
    return source.flatten(0, 1).index_select(0, (indices + firsts[:, None]).flatten()).unflatten(0, indices.shape)


def _affine(added: Tensor, left: Tensor, right: Tensor, **factors: Any) -> Tensor:
    """`added + left @ right` as one product, over runs and perhaps over individuals."""
    if left.dim() == 4 and right.stride(1) == 0:  # A run's individuals share their inputs, which are not copied.
        operands = added.flatten(1, 2), left.flatten(1, 2), right[:, 0]
    else:
        operands = added.flatten(0, -3), left.flatten(0, -3), right.flatten(0, -3)
    return torch.baddbmm(*operands, **factors).view(*left.shape[:-1], -1)


@cache
def _special_name(function: Any) -> str | None:
    name = getattr(function, "__name__", None)
    return name if name in {*NO_RULE, *SUMS, *UNEVEN, "as_strided", "index_select"} else None


def _with_axis(tensor: Tensor, runs: int) -> Tensor:
    """`[runs, ...]`, from a tensor as code for one run sees it."""
    whole, axis = _unwrap_batched(tensor, LEVEL)
    return whole.expand(runs, *whole.shape) if axis is None else whole.movedim(axis, 0) if axis else whole


def _layout(argument: Any) -> Any:
    if not isinstance(argument, Tensor):
        return argument
    whole, axis = _unwrap_batched(argument, LEVEL)
    return axis, whole.shape, whole.stride(), whole.dtype, whole.storage_offset() % ALIGNMENT


def _extent(tensor: Tensor) -> int:
    """How many numbers of its storage it reaches over."""
    return int(tensor.storage_offset()) + 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride()))


def _aligned(whole: Tensor) -> Any:
    """Each run's part, aligned in memory as the first is, and so as it would be alone."""
    first, step = whole[0], whole.stride(0)
    if step * whole.element_size() % ALIGNMENT == 0 or not whole.numel():
        return whole.unbind()
    extent = _extent(first)
    spaced = whole.new_empty(len(whole), math.ceil(extent / ALIGNMENT) * ALIGNMENT)
    spaced[:, :extent] = whole.as_strided((len(whole), extent), (step, 1), 0)
    return spaced.as_strided(whole.shape, (spaced.stride(0), *first.stride()), first.storage_offset()).unbind()


def _random_like(arguments: Any, seed: int) -> Any:
    """The `arguments` with other numbers in their tensors, which lie in memory in the same way."""
    generator = np.random.default_rng(seed)

    def fresh(tensor: Tensor) -> Tensor:
        whole, axis = _unwrap_batched(tensor, LEVEL)
        numbers = torch.from_numpy(generator.random(PERIOD) - 0.5)
        flat = numbers.to(whole.dtype).repeat(math.ceil(_extent(whole) / PERIOD))
        twin = flat.as_strided(whole.shape, whole.stride(), whole.storage_offset())
        return twin if axis is None else _add_batch_dim(twin, axis, LEVEL)

    return mapped(fresh, arguments)
