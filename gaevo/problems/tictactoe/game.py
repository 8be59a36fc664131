"""The rules, and every position that they allow. A board is seen by whoever is to move: 1 is their own."""

from typing import NamedTuple

import torch
from torch import Tensor

from gaevo.models.board import fold

LINES = torch.tensor([[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]])


def moved(boards: Tensor, cells: Tensor) -> Tensor:
    """The boards after a move each, as the next player sees them."""
    return -boards.scatter(1, cells[:, None], 1)


def lost(boards: Tensor) -> Tensor:
    """Whether the move before this one made a line."""
    return (boards[:, LINES].sum(2) == -3).any(1)


class Level(NamedTuple):
    """The undecided positions with one number of marks, each in its standard orientation."""

    boards: Tensor
    children: Tensor
    """`[positions, 9]`: each move's place in the next level. After that level's own places come "won" and "drawn"."""

    ways: Tensor
    """`[places in the next level, positions]`: how many moves lead there."""


def levels(device: torch.device) -> list[Level]:
    found, boards = [], torch.zeros(1, 9)
    while len(boards):
        parents, cells = (boards == 0).nonzero().T
        after = fold(moved(boards[parents], cells))[0]
        won = lost(after)
        undecided = ~won & (after == 0).any(1)
        following, places = after[undecided].long().unique(dim=0, return_inverse=True)
        reached = (len(following) + (~won).long()).masked_scatter(undecided, places)
        children = torch.zeros(len(boards), 9, dtype=torch.int64).index_put((parents, cells), reached)
        ways = torch.zeros(len(following) + 2, len(boards)).index_put((reached, parents), torch.ones(()), True)
        found.append(Level(boards.to(device), children.to(device), ways.to(device)))
        boards = following.float()
    return found


def walk(player: torch.nn.Module, first: bool) -> dict[str, float]:
    """Every game that `player` can be led into, with no use of symmetry, and its probabilities against random moves."""
    boards, probabilities = torch.zeros(1, 9), torch.ones(1, dtype=torch.float64)
    tally = {"lost_lines": 0.0, "wins": 0.0, "losses": 0.0}
    for turn in range(9):
        if own := turn % 2 != first:
            cells = player(boards).argmax(1)
        else:
            parents, cells = (boards == 0).nonzero().T
            boards, probabilities = boards[parents], probabilities[parents] / (9 - turn)
        boards = moved(boards, cells)
        over = lost(boards)
        tally["wins" if own else "losses"] += probabilities[over].sum().item()
        tally["lost_lines"] += 0 if own else int(over.sum())
        boards, probabilities = boards[~over], probabilities[~over]
        if not len(boards):
            break
    return tally
