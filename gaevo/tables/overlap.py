"""Keeps the rows that an earlier run trained on out of the test of a run that starts from it.

A row's mark is a hash of its features and target, in whose last two bits is its part: 0 for training, 1 for validation
and 2 for the test.
"""

import numpy as np
import torch
from torch import Tensor

from gaevo.core.errors import GaevoError
from gaevo.tables.rows import Rows, TableSettings, share_for_test

PART = 3  # The bits that hold it.


def marks_of(rows: Rows, earlier: Tensor | None) -> Tensor:
    """In order, with the `earlier` ones of rows that are not among these."""
    marks = torch.cat([_hashes(part) | number for number, part in enumerate(rows[:3])])
    if earlier is not None:
        marks = torch.cat([marks, earlier[~torch.isin(earlier & ~PART, marks & ~PART)]])
    return torch.from_numpy(np.sort(marks.numpy()))


def kept_apart(rows: Rows, earlier: Tensor, settings: TableSettings) -> Rows:
    """`rows`, of which those that the `earlier` run knew are back in the part that they had there."""
    parts = rows[:3] if share_for_test(settings) else rows[:2]  # Test rows of their own stay the user's choice.
    now = torch.cat([torch.full((len(part[0]),), number) for number, part in enumerate(parts)])
    then = torch.cat([_earlier_parts(part, earlier) for part in parts])
    at_random = len(parts) == 3 and settings["time"] is None and settings["group"] is None
    chosen = (then if at_random else then.minimum(now)).where(then >= 0, now)
    columns = [torch.cat(pieces) for pieces in zip(*parts)]
    training, validation, test = (tuple(column[chosen == number] for column in columns) for number in range(3))
    test, notices = test if len(parts) == 3 else rows.test, [*rows.notices]
    if not all(len(part[0]) for part in (training, validation, test)):
        raise GaevoError("the rows that start has not seen are too few for a validation and a test. Add new ones.")
    if moved := int((chosen != now).sum()):
        notices.append(f"{moved:,} rows keep the part that they had for start, so that none is tested after training.")
    if seen := int(_earlier_parts(test, earlier).eq(0).sum()):
        notices.append(f"start has trained on {seen:,} rows of problem.test, which flatters the test score.")
    return rows._replace(training=training, validation=validation, test=test, notices=notices)


def _earlier_parts(part: tuple[Tensor, ...], earlier: Tensor) -> Tensor:
    """Each row's part in the earlier run; or -1, if it was not there or had copies in several."""
    hashes = _hashes(part)
    first, end = torch.searchsorted(earlier, hashes), torch.searchsorted(earlier, hashes | PART, right=True)
    lowest, highest = earlier[first.clamp(max=len(earlier) - 1)], earlier[end - 1]
    return (lowest & PART).where((first < end) & (lowest == highest), -1)


def _hashes(part: tuple[Tensor, ...]) -> Tensor:
    hashes = []
    for pieces in zip(*(column.split(4096) for column in part[:2])):
        words = np.hstack([piece.reshape(len(piece), -1).contiguous().numpy().view(np.uint32) for piece in pieces])
        hashes.append(words @ np.full(words.shape[1], 0x9E3779B97F4A7C15, np.uint64).cumprod())
    return torch.from_numpy(np.concatenate(hashes).view(np.int64)) & ~PART
