"""The ways to make a call for many individuals. Each tensor that they give is `[P, ...]`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from inspect import isroutine
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import vmap

from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import Change, Individuals, LowRank, as_genomes
from gaevo.core.users_code import global_generators, set_global_generators
from gaevo.models.calls import Call, LeftOut, output_leaves
from gaevo.models.host import Host
from gaevo.models.images import ChannelsLast
from gaevo.models.varied import BatchAxis, Varied, values_of, varied

Caller = Callable[[Call], Any]
"""Makes a call on the host's module, with whatever weights it has then."""

Way = Callable[[Host, Individuals, Call, Caller], Any]


def under_vmap(host: Host, individuals: Individuals, call: Call, run: Caller) -> Any:
    """What does not yet depend on the weights is worked out once, and so is the centre's first product."""
    views, found = host.views(individuals), []

    def one(*tensors: Tensor) -> tuple[Tensor, ...]:
        own = iter(tensors)
        weights = [_for_one(view, own, x, name) for view, x, name in zip(views, host.genes, host.names)]
        with host.standing_in(weights):
            leaves, rebuild = output_leaves(run(call.with_tensors([*own])), host.space.device)
            leaves = [values_of(leaf)[0].clone() if isinstance(leaf, Varied) else leaf for leaf in leaves]
        found.append((leaves, rebuild))
        return tuple(leaf for leaf in leaves if torch.is_tensor(leaf))

    genes = [x for view in views for x in ((view.left, view.right) if isinstance(view, Change) else [view])]
    inputs = [x.clone() for x in call.tensors]
    tensors = iter(vmap(one, (0,) * len(genes) + (None if call.shared else 0,) * len(inputs))(*genes, *inputs))
    leaves, rebuild = found[0]
    return rebuild([next(tensors) if torch.is_tensor(leaf) else _no_text(leaf) for leaf in leaves])


def with_channels_last(host: Host, individuals: Individuals, call: Call, run: Caller) -> Any:
    """`under_vmap`, for convolutions on a CPU."""

    def reordered(call: Call) -> Any:
        with ChannelsLast():
            return run(call)

    return under_vmap(host, individuals, call, reordered)


@dataclass
class AlongBatchAxis:
    """Everyone's rows as one batch, for a method that `vmap` cannot follow, since it looks at values."""

    has_rows: dict[Hashable, bool] = field(default_factory=dict)
    is_learning: bool = True

    @staticmethod
    def suits(host: Host, call: Call) -> bool:
        """A `forward` that looks at values may do so across its rows, but not one of Hugging Face's.

        A function among the arguments may be told which row it is asked about.
        """
        keeps_rows_apart = call.method not in ("", "forward") or hasattr(host.network, "save_pretrained")
        has_function = any(isroutine(leaf) or isinstance(leaf, partial) for leaf in call.leaves)
        return keeps_rows_apart and not has_function and call.rows > 0 and (call.shared or all(call.have_rows))

    def __call__(self, host: Host, individuals: Individuals, call: Call, run: Caller) -> Any:
        count = len(individuals)
        axis = BatchAxis(count, count * call.rows, self.has_rows, self.is_learning)
        inputs = [
            torch.cat([x] * count if call.shared else x.unbind()) if has_rows else x.clone()
            for x, has_rows in zip(call.tensors, call.have_rows)
        ]
        parts = zip(host.genes, host.views(individuals), host.names)
        with host.standing_in([varied(like.data, own, axis, name) for like, own, name in parts]):
            leaves, rebuild = output_leaves(run(call.with_tensors(inputs)), host.space.device)

        def split(tensor: Tensor) -> Tensor:
            return values_of(tensor).clone() if isinstance(tensor, Varied) else tensor.unflatten(0, (count, -1))

        return rebuild([split(leaf) if torch.is_tensor(leaf) else _no_text(leaf) for leaf in leaves])


def one_by_one(host: Host, individuals: Individuals, call: Call, run: Caller) -> Any:
    """With each one's weights written out. They all meet the same random numbers."""
    device, answers = host.space.device, []
    for index in range(len(individuals)):
        genome = as_genomes(individuals[index : index + 1])[0]
        genome = genome.clone() if host.changes_weights and not isinstance(individuals, LowRank) else genome
        with host.holding(genome), same_draws_again(device, call) if index < len(individuals) - 1 else nullcontext():
            leaves, rebuild = output_leaves(run(call.of_individual(index)), device)
            answers.append(
                [leaf.clone() if torch.is_tensor(leaf) and len(individuals) > 1 else leaf for leaf in leaves]
            )
        del genome  # Before the next is written out.
    if len({len(leaves) for leaves in answers}) > 1:
        raise GaevoError("the model gives each individual another number of outputs. Set problem.batched=false.")
    return rebuild([_stacked(fellows, host, call) for fellows in zip(*answers)])


def saved_draws(device: torch.device, call: Call) -> Callable[[], None]:
    """A way to put the global generators, and any among the call's arguments, back as they are now."""
    own = [(x, x.get_state()) for x in call.leaves if isinstance(x, torch.Generator)]
    shared = global_generators(device)

    def restore() -> None:
        set_global_generators(device, *shared)
        for generator, state in own:
            generator.set_state(state)

    return restore


@contextmanager
def same_draws_again(device: torch.device, call: Call) -> Iterator[None]:
    restore = saved_draws(device, call)
    try:
        yield
    finally:
        restore()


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
