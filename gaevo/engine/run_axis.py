"""Many runs in one tensor. The step is written for one run, and `vmap` gives it a leading axis of them."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gaevo.core.draws import Stream
from gaevo.core.tracing import transforming
from gaevo.engine.step import RunState, Step

UNBATCHED = {
    getattr(Tensor, f"{name}_"): getattr(Tensor, name)
    for name in ("addcmul", "addmm", "clamp", "ge", "lerp", "lt", "scatter", "square")
}
"""In-place methods that `vmap` would run one run at a time, and their twins that it batches."""


class _Batching(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result = UNBATCHED.get(function, function)(*arguments, **keywords or {})
        return arguments[0].copy_(result) if function in UNBATCHED else result


def over_runs(step: Step, states: RunState, keys: Tensor, first: int, count: int) -> tuple[RunState, Tensor]:
    """`count` generations of many runs at once, and their costs `[runs, count, P]`.

    Each tensor of the `states` has a leading axis of runs, and so have their `keys`. The step is that of one run.
    """

    def stretch(state: RunState, key: Tensor) -> tuple[RunState, Tensor]:
        breeding, cases, costs = Stream(key, "breeding"), Stream(key, "cases"), []
        for generation in range(first, first + count):
            state = step(state, breeding.at(generation), cases.at(generation))[0]
            costs.append(state.costs)
        return state, torch.stack(costs)

    with transforming("batching"), _Batching():
        return torch.vmap(stretch)(states, keys)
