"""A tic-tac-toe champion: a network that sees each board in one of its eight orientations."""

import torch
from torch import Tensor, nn

_GRID = torch.arange(9).view(3, 3)
SYMMETRIES = torch.stack([grid.rot90(turns).flatten() for grid in (_GRID, _GRID.T) for turns in range(4)])
INVERSES = SYMMETRIES.argsort(1)
DIGITS = 3.0 ** torch.arange(9, dtype=torch.float32)


def fold(boards: Tensor) -> tuple[Tensor, Tensor]:
    """Each of `boards` `[N, 9]` in its standard orientation, and which symmetry gave that."""
    symmetries = SYMMETRIES.to(boards.device)
    chosen = (boards[:, symmetries] * DIGITS.to(boards.device)).sum(2).argmin(1)
    return boards.gather(1, symmetries[chosen]), chosen


def planes(boards: Tensor) -> Tensor:
    """What the network sees, `[N, 18]`: where my marks are, and then where theirs are."""
    return torch.cat([boards > 0, boards < 0], 1).to(torch.promote_types(boards.dtype, torch.float32))


class BoardPlayer(nn.Sequential):
    """From boards `[N, 9]`, with 1 for mine and -1 for theirs, to a score for each cell. Taken cells score lowest."""

    def forward(self, boards: Tensor) -> Tensor:
        folded, chosen = fold(boards)
        scores = super().forward(planes(folded)).gather(1, INVERSES.to(boards.device)[chosen])
        return scores.masked_fill(boards != 0, torch.finfo(torch.float32).min)
