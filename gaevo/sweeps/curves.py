"""A chart of the report: for each setting, the median and the quartiles of a column of the history."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gaevo.runs.folder import HISTORY
from gaevo.runs.history_file import Columns, read_history
from gaevo.runs.pictures import as_text, axes_into
from gaevo.sweeps.groups import Run

POINTS = 300
SIZE = (4.0, 3.1)  # Inches. On a phone its text is then about as large as the page's.
WIDE_RANGE = 30  # An axis whose ends differ by a larger factor is logarithmic.
NEAR = 0.03  # As a share of the axes. Curves that end this near each other get marks of different sizes.


class Curve(NamedTuple):
    x: np.ndarray
    lower: np.ndarray
    median: np.ndarray
    upper: np.ndarray
    end: np.ndarray
    """The median x and y at which the runs ended."""


def history_of(run: Run) -> Columns:
    """With the closing validation in its last row."""
    history = read_history(run.folder / HISTORY, run.result["generations"])
    known = np.isfinite(history["seconds"])
    history = {name: column[known] for name, column in history.items()}
    if not known.any():  # It ended before its first generation did.
        history = {name: np.array([run.result.get(name, np.nan)], float) for name in history}
    if np.isnan(history.get("env_steps", 0)).any():  # It was begun by a release that counted none.
        del history["env_steps"]
    history["validation"][-1] = run.result["validation"]
    if run.settings["choices.problem"] in ("custom", "function") and run.result["objective_error"] == 0:
        # With no noise the best so far is the champion, also between two validations.
        better = np.fmax if run.result["maximise"] else np.fmin
        history["validation"] = better.accumulate(better(history["validation"], history["best"]))
    return history


def curve_of(histories: Sequence[Columns], x: str, y: str) -> Curve | None:
    """From where every run has a figure, if that comes. A run that has ended keeps its last."""
    steps = [(run[x][known], run[y][known]) for run in histories if y in run and (known := np.isfinite(run[y])).any()]
    if not steps:
        return None
    first, last = max(xs[0] for xs, _ in steps), max(xs[-1] for xs, _ in steps)
    grid = np.union1d(np.geomspace(max(first, 1e-6), max(last, 1e-6), POINTS), np.linspace(first, last, POINTS))
    grid = np.unique(grid.clip(first, last))
    values = [ys[np.searchsorted(xs, grid, "right") - 1] for xs, ys in steps]
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    return Curve(grid, lower, median, upper, np.median([(xs[-1], ys[-1]) for xs, ys in steps], axis=0))


def chart(curves: Mapping[str, Curve], x_label: str, y_label: str) -> bytes:
    """A PNG of the `curves`, by their colours. Each has a ring, so that one of a single point shows too."""
    with axes_into(buffer := io.BytesIO(), "png", SIZE) as axes:
        for colour, curve in reversed([*curves.items()]):  # The leader on top.
            axes.plot(curve.x, curve.median, color=colour)
            axes.fill_between(curve.x, curve.lower, curve.upper, color=colour, alpha=0.15, linewidth=0)
        axes.update_datalim([curve.end for curve in curves.values()])
        axes.set(xlabel=x_label, ylabel=as_text(textwrap.fill(y_label, 34)))
        _scale(axes.xaxis, axes.set_xscale, np.concatenate([curve.x for curve in curves.values()]))
        # An error falls by orders of magnitude. What rises, such as an accuracy, is read on a linear scale.
        if any(curve.median[-1] < curve.median[0] for curve in curves.values()):
            bands = [edge for curve in curves.values() for edge in (curve.lower, curve.upper)]
            _scale(axes.yaxis, axes.set_yscale, np.concatenate(bands))
        axes.margins(0.08)
        axes.grid(alpha=0.3)
        _mark_ends(axes, curves)
    return buffer.getvalue()


def _scale(axis: Any, set_scale: Any, values: np.ndarray) -> None:
    from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

    lowest, highest = values.min(), values.max()
    if 0 < WIDE_RANGE * lowest < highest:
        set_scale("log")
        axis.set(major_locator=LogLocator(numticks=6), minor_formatter=NullFormatter())
    elif lowest == 0 and WIDE_RANGE**2 * (least := values[values > 0].min(initial=np.inf)) < highest:
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(least)))
        axis.get_major_locator().set_params(numticks=6)
    else:
        axis.set_major_locator(MaxNLocator(4))
        if highest >= 10_000 and highest > 1.1 * lowest:
            axis.set_major_formatter(EngFormatter(sep=""))


def _mark_ends(axes: Any, curves: Mapping[str, Curve]) -> None:
    axes.autoscale_view()
    ends = np.array([curve.end for curve in curves.values()])
    places = (axes.transData - axes.transAxes).transform(ends)
    for number, (colour, end) in enumerate(zip(curves, ends)):
        crowd = (np.abs(places[:number] - places[number]) < NEAR).all(1).sum()
        ring = {"markersize": 6 + 4.5 * crowd, "markeredgewidth": 2, "fillstyle": "none", "clip_on": False}
        height = 3 + len(curves) - crowd  # A small ring lies above the larger ones that cross it.
        axes.plot(*end, "o", color=colour, zorder=height, scalex=False, scaley=False, in_layout=False, **ring)
