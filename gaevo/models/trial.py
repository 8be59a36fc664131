"""Finds the fastest way to make a call that agrees with each individual's weights written out."""

import math
import warnings
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import LowRank, factor_sizes
from gaevo.core.scales import layer_sigmas, spread
from gaevo.models.agreement import Evidence, agrees
from gaevo.models.calls import Call, flatten, map_tensors
from gaevo.models.copies import NARROW
from gaevo.models.host import Host
from gaevo.models.probe import waves
from gaevo.models.ways import AlongBatchAxis, Caller, Way, one_by_one, same_draws_again, under_vmap, with_channels_last

WILD = 30  # Times as far from the centre as the other individuals.
UNSTEADY = (
    "in eval mode the model gives other outputs each time. Is F.dropout missing training=, or does the model change an "
    "argument, such as a cache?"
)


class Verdict(NamedTuple):
    way: Way
    width: int
    """The most numbers that one individual holds at once, for each row."""


@torch.no_grad()
def try_ways(host: Host, centre: Tensor, call: Call, earlier: Way | None = None) -> Verdict:
    """With a few individuals near `centre`, and adding to what the `earlier` way has learnt. It uses up no draws."""
    individuals, run, device = _trial_individuals(host, centre, call), partial(_with_evidence, host), centre.device
    call, sizes = _with_inputs_for(len(individuals), call), list[int]()
    is_narrow = any(x.dtype in NARROW for x in host.network.parameters())
    with same_draws_again(device, call):
        with same_draws_again(device, call):
            first = _first_run(host, individuals[:1], call, sizes)
        # The first of these has the same draws as that one, and the second has others.
        again, later = (one_by_one(host, individuals[:1], call, run) for _ in range(2))
        is_random = not agrees(later, again, is_narrow)
        if not agrees(first, again._replace(first_forward=None), is_narrow) or (is_random and not call.method):
            raise GaevoError(UNSTEADY)
        del first, again, later
        truth, width = one_by_one(host, individuals, call, run), math.ceil(max(sizes, default=1) / max(1, call.rows))

        def passes(way: Way, individuals: LowRank, call: Call) -> bool:
            found = _attempt(way, host, individuals, call, run)
            return found is not None and agrees(found, truth, is_narrow, is_random)

        has_images = centre.is_cpu and any(len(segment.shape) == 4 for segment in host.space.segments)
        for way in [with_channels_last, under_vmap] if has_images else [under_vmap]:
            if passes(way, individuals, call):
                return Verdict(way, width)
        along = AlongBatchAxis(dict(earlier.has_rows) if isinstance(earlier, AlongBatchAxis) else {})
        if along.suits(host, call) and passes(along, individuals, call):
            along.is_learning = False
            if passes(partial(_beside_a_stranger, along, 1 if is_narrow else WILD), individuals, call):
                return Verdict(along, width)
    return Verdict(one_by_one, width)


def _first_run(host: Host, individual: LowRank, call: Call, sizes: list[int]) -> Evidence:
    """It shows what the module keeps between calls, whether it writes into its weights, and its `sizes`."""
    genome = individual.written_out()
    total = genome.sum()
    with host.finding_caches():
        evidence = one_by_one(host, genome, call, partial(_measured, host, sizes))
    host.changes_weights |= not genome.sum().equal(total)
    return evidence


def _beside_a_stranger(way: Way, distance: float, host: Host, individuals: LowRank, call: Call, run: Caller) -> Any:
    """Their outputs in a batch of another size, whose first individual is far from them. Those must be the same."""
    factors = torch.cat([-individuals.factors[-1:] * math.sqrt(distance), individuals.factors])
    call = call if call.shared else call.with_tensors([torch.cat([x[-1:], x]) for x in call.tensors])
    return map_tensors(lambda x: x[1:], way(host, replace(individuals, factors=factors), call, run))


def _attempt(way: Way, host: Host, individuals: LowRank, call: Call, run: Caller) -> Evidence | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return way(host, individuals, call, run)
    except Exception:  # The module's own, whatever it is. It has run with its weights written out.
        return None


def _trial_individuals(host: Host, centre: Tensor, call: Call) -> LowRank:
    """So many that the size of their batch divides no length in the inputs, and cannot be mistaken for one."""
    space, lengths = host.space, {n for x in call.of_individual(0).tensors for n in x.shape if n}
    many = next(n for n in count(2) if all(length % (n * max(1, call.rows)) for length in lengths))
    sigmas = layer_sigmas(space, centre)
    scales = spread(torch.stack([sigmas, torch.ones_like(sigmas)], 1).flatten(), factor_sizes(space, 1))
    return LowRank(space, 1, centre, waves(many * len(scales), space.device).view(many, -1) * scales * math.sqrt(2))


def _with_inputs_for(count: int, call: Call) -> Call:
    """Where each has its own, they must differ, or a module that mixes them up would pass."""

    def own(tensor: Tensor) -> Tensor:
        rows = [tensor[n % len(tensor)] for n in range(count)]
        if tensor.is_floating_point() and rows[0].equal(rows[1]):
            rows = [row * (1 - 0.3 * n / count) for n, row in enumerate(rows)]
        return torch.stack(rows)

    return call if call.shared else call.with_tensors([own(tensor) for tensor in call.tensors])


def _with_evidence(host: Host, call: Call) -> Evidence:
    seen: list[Any] = []

    def note(module: nn.Module, inputs: Any, outputs: Any) -> None:
        if not seen:
            seen.append([x.clone() for x in flatten(outputs)[0] if torch.is_tensor(x)] or None)

    if not call.method:
        return Evidence(host.run(call), None)
    with host.network.register_forward_hook(note):
        return Evidence(host.run(call), seen[0] if seen else None)


def _measured(host: Host, sizes: list[int], call: Call) -> Evidence:
    """Notes the `sizes` of the layers' outputs. A view of inputs that everyone shares takes nobody's memory."""
    inputs = {x.untyped_storage().data_ptr() for x in call.tensors} if call.shared else set()

    def measure(layer: nn.Module | None, given: Any, outputs: Any) -> None:
        tensors = (x for x in flatten(outputs)[0] if torch.is_tensor(x) and x.layout == torch.strided)
        sizes.extend(x.numel() for x in tensors if x.untyped_storage().data_ptr() not in inputs)

    hooks = [layer.register_forward_hook(measure) for layer in host.network.modules()]
    try:
        measure(None, None, outputs := host.run(call))
    finally:
        for hook in hooks:
            hook.remove()
    return Evidence(outputs, None)
