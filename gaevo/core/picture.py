"""A picture as data, which a run stores and the report draws."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Picture(NamedTuple):
    """What to draw, as data: a grid with a row for each y and a column for each x, or else points `[[x], [y]]`."""

    title: str
    x_label: str
    y_label: str
    grid: list[list[Any]] | None = None
    labels: Sequence[str] | None = None
    points: list[list[float]] | None = None
    diagonal: bool = False
    extent: Sequence[float] | None = None
    """For a grid of scores, in which an empty cell is None: the ends of its x and then of its y."""
    measure: Sequence[Any] | None = None
    """The name of those scores, and whether higher is better."""
    links: list[list[Any]] | None = None
    """Between points that have `labels`: each one's source, target and weight, and whether it is delayed."""
