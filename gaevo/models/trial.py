"""Finds the fastest way to make a call that agrees with each individual's weights written out."""

import math
import warnings
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import LowRank, factor_sizes
from gaevo.core.scales import layer_sigmas, spread
from gaevo.models.calls import Call, flatten, map_tensors
from gaevo.models.copies import NARROW
from gaevo.models.probe import waves
from gaevo.models.ways import AlongBatchAxis, Host, Way, one_by_one, same_draws_again, under_vmap, with_channels_last

TOLERANCE = 1e-3
NARROW_TOLERANCE = 0.3  # Of how much the individuals differ. In 16 bits, a batch rounds far otherwise than its rows.


class Verdict(NamedTuple):
    way: Way
    width: int
    """The most numbers that one individual holds at once, for each row."""


class Evidence(NamedTuple):
    outputs: Any
    first_forward: Any
    """What the module gave when the method first called it. Unlike a token that is chosen, this shows every change."""


@torch.no_grad()
def try_ways(host: Host, centre: Tensor, call: Call) -> Verdict:
    """With individuals near `centre`, on the first one's inputs. It uses up no random numbers."""
    individuals, run = _trial_individuals(host, centre, call), partial(_with_evidence, host)
    if not call.shared:
        call = call.with_tensors([x[:1].expand(len(individuals), *x.shape[1:]) for x in call.tensors])
    sizes: list[int] = []
    with same_draws_again(host.space.device):
        first = one_by_one(host, individuals[:1], call, partial(_measured, host, sizes))
        truth = one_by_one(host, individuals, call, run)
        width = math.ceil(max(sizes, default=1) / max(1, call.rows))
        agree = partial(_agree, is_narrow=any(x.dtype in NARROW for x in host.network.parameters()))
        is_random = not _agree(first.outputs, map_tensors(lambda x: x[:1], truth.outputs), False, least_same=1)
        if is_random and not call.method:
            raise GaevoError("in eval mode the model gives other outputs each time. Is F.dropout missing training=?")
        along_batch_axis = AlongBatchAxis()
        has_images = centre.is_cpu and any(len(segment.shape) == 4 for segment in host.space.segments)
        ways: list[Way] = [with_channels_last, under_vmap, along_batch_axis]
        for way in ways[not has_images :]:
            if (found := _attempt(way, host, individuals, call, run)) is None:
                continue
            if truth.first_forward is None:
                is_right = agree(found.outputs, truth.outputs, least_same=1)
            else:  # One token that rounding has turned changes all that follow it.
                is_right = agree(found.first_forward, truth.first_forward, least_same=1)
                is_right &= agree(found.outputs, truth.outputs, least_same=0.5, shapes_only=is_random)
            if is_right:
                along_batch_axis.is_learning = False
                return Verdict(way, width)
    return Verdict(one_by_one, width)


def _attempt(way: Way, host: Host, individuals: LowRank, call: Call, run: Any) -> Evidence | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return way(host, individuals, call, run)
    except Exception:  # The module's own, whatever it is. It has run with its weights written out.
        return None


def _trial_individuals(host: Host, centre: Tensor, call: Call) -> LowRank:
    """So many that the size of their batch divides no length in the inputs, and cannot be mistaken for one."""
    space, lengths = host.space, {n for x in call.tensors for n in x.shape[not call.shared :] if n}
    many = next(n for n in count(2) if all(length % (n * max(1, call.rows)) for length in lengths))
    sigmas = layer_sigmas(space, centre)
    scales = spread(torch.stack([sigmas, torch.ones_like(sigmas)], 1).flatten() * 2**0.5, factor_sizes(space, 1))
    return LowRank(space, 1, centre, waves(many * len(scales), space.device).view(many, -1) * scales)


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


def _agree(found: Any, truth: Any, is_narrow: bool, least_same: float, shapes_only: bool = False) -> bool:
    """Of whole numbers, the share `least_same` must be equal."""

    def same(one: Any, other: Any) -> bool:
        if not (torch.is_tensor(one) and torch.is_tensor(other)):
            return type(one) is type(other)
        if shapes_only or (least_same < 1 and not one.is_floating_point()):
            if (one.shape[:2] != other.shape[:2] and one.dim() > 2) or one.dim() != other.dim():
                return False
            if shapes_only or is_narrow:
                return True
            common = tuple(slice(min(lengths)) for lengths in zip(one.shape, other.shape))
            one, other = one[common], other[common]
        if one.shape != other.shape or not one.numel():
            return one.shape == other.shape
        if not one.is_floating_point():
            return bool((one == other).sum() >= least_same * one.numel())
        return _are_close(one.float(), other.float(), is_narrow)

    ours, theirs = flatten(found)[0], flatten(truth)[0]
    return len(ours) == len(theirs) and all(map(same, ours, theirs))


def _are_close(found: Tensor, truth: Tensor, is_narrow: bool) -> bool:
    if not found.isfinite().equal(truth.isfinite()):
        return False
    found, truth = found.nan_to_num(0, 0, 0), truth.nan_to_num(0, 0, 0)
    if not is_narrow:
        return found.allclose(truth, TOLERANCE, TOLERANCE * truth.abs().max().item())
    allowed = NARROW_TOLERANCE * (truth - truth.roll(1, 0)).norm() + 2 * torch.finfo(torch.bfloat16).eps * truth.norm()
    return bool((found - truth).norm() <= allowed)
