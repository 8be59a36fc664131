"""Mutation: from `children` `[count, genes]`, as many changed children."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from gaevo.core.draws import Draws
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.core.tracing import materialised
from gaevo.settings.kinds import NonNegative, PositiveRange, Range, Share

MOST_STRENGTH = 100.0  # Times `sigma`. Where scores tie, nothing else keeps an inherited strength from growing.


def gaussian(children: Offspring, *, sigma: NonNegative, rate: Share, noise: Noise) -> Offspring:
    """Add N(0, sigma²) to each gene with chance `rate`."""
    steps = noise.normal(len(children), lambda draw: draw.mul_(sigma))
    if rate == 1:
        return Offspring(lambda block, step: block.add_(step), children, steps)
    return Offspring(_add_scaled, children, steps, noise.uniform(len(children), lambda draw: draw.lt_(rate)))


def self_adaptive(
    children: Offspring, *, sigma: NonNegative, tau: NonNegative | None, strengths: Tensor, noise: Noise
) -> Offspring:
    """Mutate each child's inherited multiple of `sigma`, in `strengths`, then its genes by that much."""
    tau = noise.genes**-0.5 if tau is None else tau
    strengths *= noise.draws.normal(len(strengths)).mul_(tau).exp_()
    strengths.clamp_(max=MOST_STRENGTH)
    return Offspring(_add_scaled, children, noise.normal(len(children)), sigma * strengths[:, None])


def difference(
    children: Offspring,
    *,
    scale: Range,
    share: Share,
    sigma: PositiveRange,
    select: Callable[[int], Offspring],
    space: Space,
    noise: Noise,
) -> Offspring:
    """Add `scale` times the difference of two selected parents (Storn and Price, 1997).

    Steps follow the population's own size and shape. A `share` of the children get normal noise
    too, since differences alone never leave the subspace that the parents span.
    """
    count = len(children)
    scales, sigmas, chosen = noise.draws.uniform(3, count, 1)
    scales = scales.mul(scale[1] - scale[0]).add_(scale[0])
    sigmas = sigmas.mul(math.log(sigma[1] / sigma[0])).exp_().mul_(sigma[0]).masked_fill_(chosen >= share, 0)
    others = select(2 * count)
    differences = Offspring(
        lambda one, other: one.sub_(other), others.part(slice(count)), others.part(slice(count, None))
    )
    jitter: Offspring | Tensor = noise.normal(count)
    if not space.is_network:
        units = space.units if space.all_bounded else space.units_near(others[:1])
        jitter = Offspring(lambda draw: draw * units, jitter)
    return Offspring(
        _add_scaled, Offspring(_add_scaled, children, differences, materialised(scales)), jitter, materialised(sigmas)
    )


def reset(
    children: Offspring, *, rate: Share | None, share: Share, span: Range, biases: bool, space: Space, noise: Noise
) -> Offspring:
    """In a `share` of the children, redraw each gene with chance `rate`: within its bounds, or `span`."""
    count, chance = len(children), 1 / space.size if rate is None else rate
    start, width = space.span(span)
    open_genes = ~space.is_bias | biases

    def redraw(block: Tensor, chosen: Tensor, hit: Tensor, draw: Tensor) -> Tensor:
        return torch.where(chosen & hit & open_genes, torch.addcmul(start, width, draw), block)

    chosen = noise.draws.uniform(count, 1) < share
    return Offspring(redraw, children, chosen, noise.uniform(count, lambda d: d < chance), noise.uniform(count))


def multiplicative(children: Offspring, *, sigma: NonNegative, rate: Share, noise: Noise) -> Offspring:
    """Multiply each gene, with chance `rate`, by a draw from N(0, sigma²)."""
    hits = noise.uniform(len(children), lambda draw: draw < rate)
    factors = noise.normal(len(children), lambda draw: draw.mul_(sigma))
    return Offspring(lambda block, hit, factor: block.mul_(factor.where(hit, 1)), children, hits, factors)


def polynomial(children: Offspring, *, eta: NonNegative, rate: Share | None, space: Space, noise: Noise) -> Offspring:
    """Deb's (1996): with chance `rate`, a gene moves by a share of its range. An integer moves by at least 1."""
    count, chance, units = len(children), 1 / space.size if rate is None else rate, space.units

    def share(draw: Tensor) -> Tensor:
        return (draw - 0.5).sign() * (1 - (2 * draw.minimum(1 - draw)) ** (1 / (eta + 1)))

    def move(block: Tensor, shares: Tensor, hit: Tensor) -> Tensor:
        steps = shares * units * hit
        return block.add_(
            (steps.sign() * steps.abs().ceil()).where(space.is_integer, steps) if space.bounded else steps
        )

    return Offspring(move, children, noise.uniform(count, share), noise.uniform(count, lambda draw: draw.lt_(chance)))


def inversion(children: Offspring, *, space: Space, draws: Draws) -> Offspring:
    """Reverse the genes between two places. In a tour, that is a 2-opt move."""
    return rearrange(children, inversion=1, swap=0, insertion=0, space=space, draws=draws)


def rearrange(
    children: Offspring,
    *,
    inversion: NonNegative,
    swap: NonNegative,
    insertion: NonNegative,
    space: Space,
    draws: Draws,
) -> Offspring:
    """One move in each child, with these odds: reverse a stretch, swap its ends, or move one end past the other."""
    count, size = len(children), space.size
    places = torch.arange(size, dtype=torch.int32, device=space.device)
    one = draws.integers(size, count, 1)
    other = (one + 1 + draws.integers(max(1, size - 1), count, 1)) % size
    odds = draws.uniform(count, 1) * (inversion + swap + insertion)

    def move(block: Tensor, one: Tensor, other: Tensor, odds: Tensor) -> Tensor:
        first, last = one.minimum(other), one.maximum(other)
        inverts, swaps = odds <= inversion, odds <= inversion + swap
        inside = torch.where(inverts, first + last - places, places + (other - one).sign() * ~swaps)
        sources = inside.where((places >= first) & (places <= last), places).long()
        sources = sources.scatter(1, other.long(), one.long())
        return block.gather(1, sources.scatter(1, one.long(), other.where(swaps, one + (other - one).sign()).long()))

    return Offspring(move, children, one.int(), other.int(), odds)


def auto(
    children: Offspring,
    *,
    scale: Range,
    share: Share,
    sigma: PositiveRange,
    select: Callable[[int], Offspring],
    space: Space,
    noise: Noise,
) -> Offspring:
    """`rearrange` for a permutation, `reset` of about one gene where all are discrete, and elsewhere `difference`."""
    if space.is_permutation:
        return rearrange(children, inversion=2, swap=1, insertion=1, space=space, draws=noise.draws)
    if space.discrete:
        return reset(children, rate=None, share=1, span=[-1, 1], biases=True, space=space, noise=noise)
    return difference(children, scale=scale, share=share, sigma=sigma, select=select, space=space, noise=noise)


def _add_scaled(block: Tensor, step: Tensor, scale: Tensor) -> Tensor:
    return block.addcmul_(step, scale)
