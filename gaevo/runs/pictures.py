"""Draws a problem's `Picture`. Matplotlib is slow to import, so that waits until there is something to draw."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from gaevo.problems.showing import Picture

MOST_NUMBERED = 15  # Classes, for each cell of a grid to show its count.


@contextmanager
def axes_into(buffer: io.BytesIO, format: str, size: tuple[float, float] = (5.0, 4.2)) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": True, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(size, dpi=110, layout="constrained")
        yield figure.add_subplot()
        figure.savefig(buffer, format=format)


def as_text(label: str) -> str:
    """Matplotlib would take what is between dollar signs for mathematics."""
    return label.replace("$", r"\$")


def draw(picture: "Picture", format: str) -> bytes:
    with axes_into(buffer := io.BytesIO(), format) as axes:
        axes.set(title=as_text(picture.title), xlabel=as_text(picture.x_label), ylabel=as_text(picture.y_label))
        if picture.points is not None:
            axes.scatter(*picture.points, s=14, alpha=0.7, linewidths=0)
            if picture.diagonal:
                axes.axline([picture.points[0][0]] * 2, slope=1, color="grey", linewidth=0.8)
        elif picture.labels is None:
            axes.figure.colorbar(axes.imshow(picture.grid, cmap="Blues", origin="lower", vmin=0))
        else:
            _counts(axes, np.array(picture.grid), [as_text(label[:24]) for label in picture.labels])
    return buffer.getvalue()


def _counts(axes: Any, counts: np.ndarray, labels: list[str]) -> None:
    axes.imshow(counts, cmap="Blues", vmin=0)
    tilt = {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 30 else {}
    size = min(10, 250 / len(labels))
    axes.set_xticks(range(len(labels)), labels, fontsize=size, **tilt)
    axes.set_yticks(range(len(labels)), labels, fontsize=size)
    if len(labels) <= MOST_NUMBERED:
        for (y, x), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            axes.text(x, y, count or "", ha="center", va="center", color=colour, fontsize=8)
