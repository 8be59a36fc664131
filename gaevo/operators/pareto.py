"""Order among `costs` `[count, objectives]`. Sorting into fronts makes a trip to the host for each front."""

import torch
from torch import Tensor


def fronts(costs: Tensor, enough: int) -> Tensor:
    """Each row's front, from 0, until `enough` rows have one. The rest share the next, and so do failures.

    A row is dominated by any other that is nowhere worse; of identical rows, the later by the earlier.
    """
    order = torch.arange(len(costs), device=costs.device)
    for column in costs.flip(1).T:
        order = order[column[order].argsort(stable=True)]
    # In this order only an earlier row can dominate, and the first objective has had its say.
    rest, finite = costs[order, 1:].T.contiguous(), costs[order, 0].isfinite()
    waiting, ranks = finite.clone(), torch.zeros_like(order)
    if len(rest) > 1:
        dominates = torch.ones(len(costs), len(costs), dtype=torch.bool, device=costs.device).triu_(1)
        for column in rest:
            dominates &= column[:, None] <= column
        above = _column_sums(dominates)
    left = int(waiting.sum())
    leave = max(0, left - enough)
    while left > leave:
        if len(rest) > 1:
            front = waiting & (above == 0)
            above -= _column_sums(dominates[front])
        else:  # With two objectives, a row is on the front if it is the lowest so far.
            lowest = rest[0].where(waiting, torch.inf).cummin(0).values
            front = lowest < torch.nn.functional.pad(lowest[:-1], (1, 0), value=torch.inf)
        waiting ^= front
        ranks += waiting | ~finite
        left = int(waiting.sum())
    return torch.empty_like(ranks).scatter_(0, order, ranks + ~finite)


def crowding(costs: Tensor, ranks: Tensor) -> Tensor:
    """The room around each row within its front: the sum of the gaps between its neighbours. The ends have all."""
    room = torch.zeros_like(costs[:, 0])
    for column in costs.T:
        order = column.argsort(stable=True)
        order = order[ranks[order].argsort(stable=True)]
        values, rank = column[order], ranks[order]
        first, last = torch.searchsorted(rank, rank), torch.searchsorted(rank, rank, right=True) - 1
        gaps = ((values.roll(-1) - values.roll(1)) / (values[last] - values[first])).nan_to_num(0)
        places = torch.arange(len(order), device=order.device)
        room[order] += gaps.masked_fill((places == first) | (places == last), torch.inf)
    return room


def survivors(costs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best `count` rows in order, by front and then by room, and their fronts."""
    ranks = fronts(costs, count)
    order = crowding(costs, ranks).argsort(descending=True, stable=True)
    order = order[ranks[order].argsort(stable=True)][:count]
    return order, ranks[order]


def _column_sums(marks: Tensor) -> Tensor:
    # A few rows at a time, since summing makes a wider copy.
    return sum(rows.sum(0, dtype=torch.int32) for rows in marks.split(256))  # type: ignore[return-value]
