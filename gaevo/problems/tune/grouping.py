"""Which designs to train together: each batch has its overhead, and each mixture of widths its padding."""

from collections.abc import Iterator, Sequence

import numpy as np

from gaevo.problems.tune.designs import Design

OVERHEAD = 1 / 128  # A batch's calls take as long as the arithmetic on this share of `room` weights.
LARGEST = 1 / 8  # Of `room`: training keeps eight numbers or so for each weight.


def groups(designs: Sequence[Design], features: int, room: int) -> Iterator[list[int]]:
    """Indices of designs of one depth, sorted by activation. `room` is how many numbers to work on at once."""
    for depth in sorted({len(design.hidden) for design in designs}):
        members = np.array([index for index, design in enumerate(designs) if len(design.hidden) == depth])
        sizes = np.array([[features, *designs[index].hidden, designs[index].outputs] for index in members.tolist()])
        for group in _divide(members, sizes, room):
            yield sorted(group.tolist(), key=lambda index: designs[index].activation)


def _divide(members: np.ndarray, sizes: np.ndarray, room: int) -> Iterator[np.ndarray]:
    """Cuts at the width that saves the most padding, for as long as that saves more than a batch costs."""
    whole, cuts = _padded(sizes)[-1], []
    for widths in sizes.T[1:-1] if len(members) > 1 else ():
        order = widths.argsort(kind="stable")
        costs = _padded(sizes[order])[:-1] + _padded(sizes[order][::-1])[-2::-1]
        cuts.append((costs.min(), np.split(order, [costs.argmin() + 1])))
    cost, halves = min(cuts, key=lambda cut: cut[0], default=(whole, []))
    if whole - cost > OVERHEAD * room:
        for half in halves:
            yield from _divide(members[half], sizes[half], room)
    else:
        yield from np.array_split(members, min(len(members), int(whole / (LARGEST * room)) + 1))


def _padded(sizes: np.ndarray) -> np.ndarray:
    """The weights in a batch of the first design, of the first two, and so on."""
    widest = np.maximum.accumulate(sizes)
    return ((widest[:, :-1] + 1) * widest[:, 1:]).sum(1) * np.arange(1, len(sizes) + 1)
