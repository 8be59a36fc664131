"""Draws a problem's `Picture`. Matplotlib is slow to import, so that waits until there is something to draw."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gaevo.core.directions import described
from gaevo.core.picture import Picture

MOST_NUMBERED = 15  # Classes, for each cell of a grid to show its count.
FEW_CLASSES = 5  # A grid of more gets a wider picture.
MOST_NAMED = 24  # Nodes in one column of a graph.


@contextmanager
def axes_into(buffer: io.BytesIO, format: str, size: tuple[float, float]) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": True, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(size, dpi=150, layout="constrained")
        yield figure.add_subplot()
        figure.savefig(buffer, format=format)


def as_text(label: str) -> str:
    """Matplotlib would take what is between dollar signs for mathematics."""
    return label.replace("$", r"\$")


def draw(picture: Picture, format: str) -> bytes:
    is_crowded = picture.links is None and len(picture.labels or ()) > FEW_CLASSES
    with axes_into(buffer := io.BytesIO(), format, (6.6 if is_crowded else 4.6, 4.0)) as axes:
        axes.set(title=as_text(picture.title), xlabel=as_text(picture.x_label), ylabel=as_text(picture.y_label))
        if picture.links is not None:
            _graph(axes, picture)
        elif picture.extent is not None:
            _heat_map(axes, picture)
        elif picture.points is not None:
            axes.scatter(*picture.points, s=14, alpha=0.7, linewidths=0)
            if picture.diagonal:
                axes.axline([picture.points[0][0]] * 2, slope=1, color="grey", linewidth=0.8)
        elif picture.labels is None:
            axes.figure.colorbar(axes.imshow(picture.grid, cmap="Blues", origin="lower", vmin=0))
        else:
            _counts(axes, np.array(picture.grid), [as_text(_shortened(label)) for label in picture.labels])
    return buffer.getvalue()


def _shortened(label: str) -> str:
    """In the middle, since labels often differ only at their end."""
    return label if len(label) <= 16 else f"{label[:7]}…{label[-8:]}"


def _counts(axes: Any, counts: np.ndarray, labels: list[str]) -> None:
    """Everything is as large as its cell allows, since TensorBoard shows the picture on a small card."""
    axes.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    size = min(14, 200 / len(labels))
    room = 600 if len(labels) > FEW_CLASSES else 430  # For the labels' letters, times their size.
    tilt = {"rotation": 40, "ha": "right"} if max(map(len, labels)) * len(labels) * size > room else {}
    axes.set_xticks(range(len(labels)), labels, fontsize=size, **tilt)
    axes.set_yticks(range(len(labels)), labels, fontsize=size)
    for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
        text.set_fontsize(14)
    if len(labels) <= MOST_NUMBERED:
        axes.figure.get_layout_engine().execute(axes.figure)
        width, height = axes.bbox.size * 72 / axes.figure.dpi / len(labels)  # Of a cell, in points.
        for (y, x), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            font = {"size": min(24, 0.85 * height, 1.35 * width / len(str(count))), "weight": "bold"}
            axes.text(x, y, count or "", font, ha="center", va="center_baseline", color=colour)


def _heat_map(axes: Any, picture: Any) -> None:
    """Brighter is better. A few very bad scores would otherwise take up all the colours."""
    scores, (name, maximise) = np.array(picture.grid, float), picture.measure
    low, high = np.nanquantile(scores, [0.02, 1] if maximise else [0, 0.98])
    colours = {"cmap": "viridis" if maximise else "viridis_r", "vmin": low, "vmax": high}
    image = axes.imshow(
        scores, origin="lower", extent=picture.extent, aspect="auto", interpolation="nearest", **colours
    )
    label = as_text(described(name, maximise))
    axes.figure.colorbar(image, label=label, extend="min" if maximise else "max")
    if not picture.y_label:
        axes.set_yticks([])


def _graph(axes: Any, picture: Any) -> None:
    from matplotlib.patches import FancyArrowPatch

    points, strongest = np.array(picture.points).T, max((abs(link[2]) for link in picture.links), default=1)
    crowds = (points[:, :1] == points[:, 0]).sum(1)
    for source, target, weight, is_delayed in picture.links:
        line: Any = {"color": "tab:blue" if weight > 0 else "tab:red", "linewidth": 0.3 + 2.5 * abs(weight) / strongest}
        line |= {"linestyle": "--" if is_delayed else "-", "alpha": 0.7}
        if source == target:
            turn = np.linspace(0, 2 * np.pi)
            axes.plot(
                points[source, 0] + 0.04 * points[:, 0].max() * np.sin(turn),
                points[source, 1] + 0.04 * (1 + np.cos(turn)),
                **line,
            )
        else:
            bend = 0.3 if is_delayed else 0.1 if points[target, 0] > points[source, 0] + 1 else 0
            shape: Any = {"arrowstyle": "-|>", "mutation_scale": 8, "shrinkB": 6, "connectionstyle": f"arc3,rad={bend}"}
            axes.add_artist(FancyArrowPatch(points[source], points[target], **shape, **line))
    axes.scatter(*points.T, s=np.clip(1500 / crowds, 2, 90), color="white", edgecolors="black", zorder=3)
    for (x, y), label, crowd in zip(points, picture.labels, crowds):
        if crowd <= MOST_NAMED:
            side = {"xytext": (9 if x else -9, 0), "ha": "left" if x else "right", "va": "center"}
            axes.annotate(label, (x, y), textcoords="offset points", fontsize=8, **side)
    axes.set(xticks=[], yticks=[], ylim=(-1.03, 0.05), frame_on=False)
    axes.margins(x=0.15)
