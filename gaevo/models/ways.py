"""The ways to make a call for many individuals. Each tensor that they give is `[P, ...]`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import vmap

from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import Change, Individuals, LowRank, as_genomes, views_of
from gaevo.core.space import Space
from gaevo.models.calls import Call, LeftOut, output_leaves
from gaevo.models.copies import NARROW, Slots
from gaevo.models.images import ChannelsLast
from gaevo.models.varied import BatchAxis, Varied, values_of, varied


class Host:
    """The one working copy of a module. Its genes have no values, except while it holds someone's."""

    def __init__(self, network: nn.Module, space: Space) -> None:
        self.network, self.space = network, space
        self.names = [segment.name for segment in space.segments]
        self.slots = Slots(network, self.names)

    def run(self, call: Call) -> Any:
        method = attrgetter(call.method)(self.network) if call.method else self.network
        return method(*call.arguments, **call.keywords)

    def weights(self, genome: Tensor) -> list[Tensor]:
        return [view[0] for view in self.space.views(genome[None])]

    def views(self, individuals: Individuals) -> list[Tensor | Change]:
        """In each parameter's dtype. Under autocast, matrices stay in the narrower one that they come in."""

        def cast(view: Tensor | Change, dtype: torch.dtype) -> Tensor | Change:
            if isinstance(view, Tensor):
                return view.to(dtype)
            stays = view.left.dtype == dtype or (view.left.dtype in NARROW and dtype not in NARROW)
            return view if stays else Change(view.centre.to(dtype), view.left.to(dtype), view.right.to(dtype), {})

        return [cast(view, x.dtype) for view, x in zip(views_of(individuals, self.space), self.slots.parameters)]


Run = Callable[[Call], Any]
"""Makes a call on the host's module, with whatever weights it has then."""

Way = Callable[[Host, Individuals, Call, Run], Any]


def under_vmap(host: Host, individuals: Individuals, call: Call, run: Run) -> Any:
    """What does not yet depend on the weights is worked out once, and so is the centre's first product."""
    views, found = host.views(individuals), []

    def one(*tensors: Tensor) -> tuple[Tensor, ...]:
        own = iter(tensors)
        weights = [_for_one(view, own, x, name) for view, x, name in zip(views, host.slots.parameters, host.names)]
        with host.slots.standing_in(weights):
            leaves, rebuild = output_leaves(run(call.with_tensors([*own])), host.space.device)
            leaves = [values_of(leaf)[0].clone() if isinstance(leaf, Varied) else leaf for leaf in leaves]
        found.append((leaves, rebuild))
        return tuple(leaf for leaf in leaves if torch.is_tensor(leaf))

    genes = [x for view in views for x in ((view.left, view.right) if isinstance(view, Change) else [view])]
    inputs = [x.clone() for x in call.tensors]
    tensors = iter(vmap(one, (0,) * len(genes) + (None if call.shared else 0,) * len(inputs))(*genes, *inputs))
    leaves, rebuild = found[0]
    return rebuild([next(tensors) if torch.is_tensor(leaf) else _no_text(leaf) for leaf in leaves])


def with_channels_last(host: Host, individuals: Individuals, call: Call, run: Run) -> Any:
    """`under_vmap`, for convolutions on a CPU."""

    def reordered(call: Call) -> Any:
        with ChannelsLast():
            return run(call)

    return under_vmap(host, individuals, call, reordered)


@dataclass
class AlongBatchAxis:
    """Everyone's rows as one batch, for a method that `vmap` cannot follow, since it looks at values."""

    shared: set[Hashable] = field(default_factory=set)
    is_learning: bool = True

    def __call__(self, host: Host, individuals: Individuals, call: Call, run: Run) -> Any:
        count = len(individuals)
        axis = BatchAxis(count, count * call.rows, self.shared, self.is_learning)
        if not (call.rows and (call.shared or all(call.have_rows))):
            raise ValueError("these inputs cannot be laid along one axis.")
        inputs = [
            torch.cat([x] * count if call.shared else x.unbind()) if has_rows else x.clone()
            for x, has_rows in zip(call.tensors, call.have_rows)
        ]
        parts = zip(host.slots.parameters, host.views(individuals), host.names)
        with host.slots.standing_in([varied(like.data, own, axis, name) for like, own, name in parts]):
            leaves, rebuild = output_leaves(run(call.with_tensors(inputs)), host.space.device)

        def split(tensor: Tensor) -> Tensor:
            return values_of(tensor).clone() if isinstance(tensor, Varied) else tensor.unflatten(0, (count, -1))

        return rebuild([split(leaf) if torch.is_tensor(leaf) else _no_text(leaf) for leaf in leaves])


def one_by_one(host: Host, individuals: Individuals, call: Call, run: Run) -> Any:
    """With each one's weights written out. They all meet the same random numbers."""
    device, answers = host.space.device, []
    for index in range(len(individuals)):
        genome = as_genomes(individuals[index : index + 1])[0]
        # A module may change its own weights, as an embedding with `max_norm` does.
        weights = host.weights(genome if host.space.is_large or isinstance(individuals, LowRank) else genome.clone())
        with host.slots.holding(weights), same_draws_again(device, index < len(individuals) - 1):
            leaves, rebuild = output_leaves(run(call.of_individual(index)), device)
            answers.append(
                [leaf.clone() if torch.is_tensor(leaf) and len(individuals) > 1 else leaf for leaf in leaves]
            )
        del genome, weights  # Before the next are written out.
    if len({len(leaves) for leaves in answers}) > 1:
        raise GaevoError("the model gives each individual another number of outputs. Set problem.batched=false.")
    return rebuild([_stacked(fellows, host, call) for fellows in zip(*answers)])


@contextmanager
def same_draws_again(device: torch.device, enabled: bool = True) -> Iterator[None]:
    with torch.random.fork_rng([device] if device.type == "cuda" else [], enabled):
        yield


def _for_one(view: Tensor | Change, own: Iterator[Tensor], like: Tensor, name: str) -> Tensor:
    """One individual's weight, from the next of its `own` tensors."""
    if isinstance(view, Change):
        return varied(like.data, Change(view.centre, next(own)[None], next(own)[None], {}), None, name)
    return next(own) if like.dim() < 2 else varied(like.data, next(own)[None], None, name)


def _no_text(leaf: Any) -> Any:
    if isinstance(leaf, str):
        raise ValueError("text cannot be laid out individual by individual.")
    return leaf


def _stacked(fellows: Sequence[Any], host: Host, call: Call) -> Any:
    """Sequences of tokens that end sooner than others are padded, as they would be in one batch."""
    if not torch.is_tensor(first := fellows[0]):
        return first if isinstance(first, LeftOut | None) else list(fellows)
    if len({x.shape for x in fellows}) == 1:
        return torch.stack(tuple(fellows))
    padding = _padding(host.network, call.keywords)
    if padding is None or first.is_floating_point() or len({x.shape[:-1] for x in fellows}) > 1:
        shapes = " and ".join(str(list(shape)) for shape in list(dict.fromkeys(x.shape for x in fellows))[:2])
        raise GaevoError(f"the model gives individuals outputs of the shapes {shapes}. Set problem.batched=false.")
    longest = max(x.shape[-1] for x in fellows)
    return torch.stack([F.pad(x, (0, longest - x.shape[-1]), value=padding) for x in fellows])


def _padding(network: nn.Module, keywords: dict[str, Any]) -> int | None:
    """The token that Hugging Face's `generate` pads with."""
    configs = keywords.get("generation_config"), getattr(network, "generation_config", None)
    for name in ("pad_token_id", "eos_token_id"):
        for token in (keywords.get(name), *(getattr(config, name, None) for config in configs)):
            if token is not None:
                return int(torch.as_tensor(token).flatten()[0])
    return None
