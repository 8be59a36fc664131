"""`report`: the table as CSV, and one HTML page that needs no other file."""

import base64
import io
import json
from collections.abc import Iterator
from html import escape
from os import PathLike
from pathlib import Path

import numpy as np

from gaevo.core.errors import GaevoError
from gaevo.core.spreadsheets import as_csv
from gaevo.problems.showing import Picture
from gaevo.runs.folder import HISTORY, PICTURES, write_text, writing
from gaevo.runs.history_file import read_history
from gaevo.runs.pictures import as_text, axes_into, draw
from gaevo.sweeps.table import Run, Sweep, compare

POINTS = 300
MOST_SHOWN = 10  # Settings of one problem, as many as there are colours.
PROGRESS = {
    "coverage": "the share of the grid that is filled",
    "qd_score": "the QD score, in which higher is better",
    "species": "the number of species",
    "nodes": "a network's hidden nodes, on average",
    "links": "a network's links, on average",
}
STYLE = """body { font: 15px/1.5 sans-serif; max-width: 1180px; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse } th, td { padding: .3em .8em; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left } figure { display: inline-block; margin: .5em 1em .5em 0 }
img { max-width: 100% } figcaption { color: #555; max-width: 540px; overflow-wrap: anywhere }"""


def report(*paths: str | PathLike[str], out: str | PathLike[str] | None = None) -> list[Path]:
    """Writes report.csv and report.html for every run in or below `paths`, into `out` or the first path."""
    folders = [Path(path).expanduser() for path in paths]
    table, folder = compare(folders), folders[0] if out is None else Path(out).expanduser()
    if not table.groups:
        raise GaevoError("\n".join(["no run there has finished.", *table.notes]))
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    rows = table.rows
    write_text(folder / "report.csv", as_csv(rows[0], (row.values() for row in rows)))
    write_text(folder / "report.html", "\n".join(_page(table)))
    return [folder / "report.csv", folder / "report.html"]


def _page(table: Sweep) -> Iterator[str]:
    yield f'<!doctype html><html lang="en"><meta charset="utf-8"><title>gaevo report</title><style>{STYLE}</style>'
    yield "<h1>gaevo report</h1><table>"
    for tag, cells in [("th", table.headings), *(("td", cells) for cells in table.cells)]:
        yield "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
    yield "</table><p>The objective is measured on test cases. Evaluations and seconds are medians.</p>"
    yield from (f"<p>{escape(note)}</p>" for note in table.notes)
    problems: dict[str, dict[str, list[Run]]] = {}
    for label, runs in table.groups.items():
        problems.setdefault(f"{runs[0].settings['choices.problem']}: {runs[0].result['objective_name']}", {})[label] = (
            runs
        )
    for title, everything in problems.items():
        sign = -1 if next(iter(everything.values()))[0].result["maximise"] else 1
        merit = {
            label: sign * np.median([run.result["validation"] for run in runs]) for label, runs in everything.items()
        }
        best = sorted(merit, key=merit.__getitem__)[:MOST_SHOWN]
        groups = {label: runs for label, runs in everything.items() if label in best}
        yield f"<h2>{escape(title)}</h2><p>Lines are medians over seeds, and bands run between the quartiles."
        yield (
            f"These are the best {MOST_SHOWN} settings on validation.</p>" if len(groups) < len(everything) else "</p>"
        )
        histories = {label: [_history(run) for run in runs] for label, runs in groups.items()}
        has_steps = all("env_steps" in history for some in histories.values() for history in some)
        axes = ["evaluations", *["env_steps"] * has_steps, "seconds"]
        for y, meaning in [("validation", "the champion on validation"), ("best", "the generation's best fitness")]:
            yield from (_figure(_curves(histories, x, y), f"{meaning}, against {x}") for x in axes)
        for y, meaning in PROGRESS.items():
            if having := {label: some for label, some in histories.items() if all(y in history for history in some)}:
                yield _figure(_curves(having, "evaluations", y), f"{meaning}, against evaluations")
        for label, runs in groups.items():
            middle = sorted(runs, key=lambda run: run.result["validation"])[len(runs) // 2]
            if (middle.folder / PICTURES).exists():
                for picture in json.loads((middle.folder / PICTURES).read_bytes()):
                    yield _figure(
                        draw(Picture(**picture), "png"), f"{label}: the median run, seed {middle.result['seed']}"
                    )
    yield "</html>"


def _history(run: Run) -> dict[str, np.ndarray]:
    history = read_history(run.folder / HISTORY, run.result["generations"])
    known = np.isfinite(history["seconds"])
    history = {name: column[known] for name, column in history.items()}
    if not known.any():  # It ended before its first generation did.
        history = {name: np.array([run.result.get(name, np.nan)], float) for name in history}
    if np.isnan(history.get("env_steps", 0)).any():  # It was begun by a release that counted none.
        del history["env_steps"]
    history["validation"][-1] = run.result["validation"]  # The closing validation.
    return history


def _figure(png: bytes, caption: str) -> str:
    image = f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}" alt="{escape(caption)}">'
    return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"


def _curves(histories: dict[str, list[dict[str, np.ndarray]]], x: str, y: str) -> bytes:
    """A run that has ended keeps its last value."""
    with axes_into(buffer := io.BytesIO(), "png", (5.0, 3.6)) as axes:
        lines, lowest, highest = [], np.inf, -np.inf
        for runs in histories.values():
            grid = np.geomspace(
                max(*(run[x][0] for run in runs), 1e-6), max(*(run[x][-1] for run in runs), 1e-6), POINTS
            )
            values = [run[y][np.maximum(np.searchsorted(run[x], grid * (1 + 1e-9), "right") - 1, 0)] for run in runs]
            lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
            lines += axes.plot(grid, median)
            axes.fill_between(grid, lower, upper, alpha=0.2, linewidth=0)
            lowest, highest = np.nanmin([lowest, *lower]), np.nanmax([highest, *upper])
        axes.set(xlabel=x, ylabel=y, xscale="log" if lowest < np.inf else "linear")
        axes.set(yscale="log" if 0 < 300 * lowest < highest else "linear")
        axes.legend(lines, [as_text(label[:70]) for label in histories], fontsize=8)
        axes.grid(alpha=0.3)
    return buffer.getvalue()
