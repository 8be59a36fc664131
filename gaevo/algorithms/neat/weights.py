"""The crossover and the mutation of weights, each for all the children at once."""

import torch
from torch import Tensor

from gaevo.algorithms.neat.links import Networks, innovations, looked_up, sums
from gaevo.core.draws import Draws
from gaevo.core.wiring import Wiring

BLEND = 0.7  # The spread of a child's step from its mother's weights towards its father's, as a share of the way.
FINEST, SPARSEST = 0.03, 0.05  # The least share of `sigma` that a child takes, and of its weights that it changes.
SCALED = 0.5  # The share of children whose weights are all scaled...
GAIN = 0.35  # ...and the spread of that factor's logarithm.
LARGE_SCALE = 3.0  # Larger weights are mostly scaled down. Where only signs count, they would drift to infinity.
PULL = 0.1
LEAST_SCALE = 0.1  # Smaller weights move as if they had this size.


def crossed(parents: Networks, mothers: Tensor, fathers: Tensor, space: Wiring, draws: Draws) -> Networks:
    """Each child has its mother's wiring. Where its father has the same link, the weight is a blend of theirs."""
    counts = parents.link_counts()
    inherited = counts[mothers]
    owners = torch.repeat_interleave(inherited)
    shifts = (counts.cumsum(0) - counts)[mothers] - (inherited.cumsum(0) - inherited)
    rows = torch.arange(len(owners), device=owners.device) + shifts.index_select(0, owners)
    links = parents.links.at(rows)._replace(owners=owners)

    known, kinds = innovations(parents, space).unique(return_inverse=True)
    keys, order = (parents.links.owners * len(known) + kinds).sort()
    places = looked_up(keys, fathers.index_select(0, owners) * len(known) + kinds.index_select(0, rows))
    his = torch.cat([parents.links.weights[order], links.weights.new_zeros(1)]).index_select(0, places)
    shares = (BLEND * draws.normal(len(mothers))).index_select(0, owners) * (places < len(keys))
    return Networks(parents.ids[mothers], links._replace(weights=links.weights.lerp(his, shares)))


def perturbed(networks: Networks, sigma: float, draws: Draws) -> Networks:
    """Each network draws how many of its weights move, and how far, so that one setting serves coarse and fine work.

    The largest steps are `sigma` times the size of its weights. Scaling them all makes its nodes steeper or softer.
    """
    count, (owners, _, _, weights) = len(networks.ids), networks.links
    counts = networks.link_counts()
    scales = (sums(weights.square(), counts) / counts.clamp(min=1)).sqrt().clamp(min=LEAST_SCALE)
    sigmas = sigma * scales * FINEST ** draws.uniform(count)
    rates, pulls = SPARSEST ** draws.uniform(count), PULL * (scales / LARGE_SCALE).log().clamp(min=0)
    gains = (GAIN * draws.normal(count) - pulls).exp().where(draws.uniform(count) < SCALED, 1)
    moves = draws.uniform(len(owners)) < rates.index_select(0, owners)
    steps = sigmas.index_select(0, owners) * draws.normal(len(owners)) * moves
    return networks._replace(links=networks.links._replace(weights=weights * gains.index_select(0, owners) + steps))
