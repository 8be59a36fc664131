"""`report`: the tables as CSV, and one HTML page that needs no other file."""

import base64
import json
from collections.abc import Iterator, Sequence
from html import escape
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from gaevo.core.directions import described
from gaevo.core.errors import GaevoError
from gaevo.core.picture import Picture
from gaevo.core.spreadsheets import as_csv
from gaevo.runs.folder import PICTURES, write_text, writing
from gaevo.runs.history_file import Columns
from gaevo.runs.pictures import draw
from gaevo.settings.compose import new_sweep_folder
from gaevo.sweeps.curves import chart, curve_of, history_of
from gaevo.sweeps.groups import Run
from gaevo.sweeps.ranking import SIGNIFICANCE, Ranking
from gaevo.sweeps.table import Sweep, columns_of, compare

# Matplotlib's usual ones. A task's charts have as many settings as there are colours.
COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf")
MOST_CHARTED = 12  # Tasks.
AXES = {"evaluations": "evaluations", "env_steps": "simulator steps", "seconds": "seconds"}
# The curves of the runs whose result has an archive, or a wiring.
PROGRESS = {
    "coverage": ("archive", "coverage (higher is better)", "The share of the grid that is filled"),
    "qd_score": ("archive", "QD score (higher is better)", "The QD score"),
    "species": ("wiring", "species", "The number of species"),
    "nodes": ("wiring", "hidden nodes", "A network's hidden nodes, on average"),
    "links": ("wiring", "links", "A network's links, on average"),
}
HOW_TO_READ = f"""Rows show medians over seeds, and a single run shows its standard error. Where the adjusted p is below
{SIGNIFICANCE}, the leader's margin over that row is more than chance. In a chart, a line is the median, a band runs
between the quartiles, and a ring marks the median of where the runs ended."""
HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>gaevo report</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.5 sans-serif; max-width: 1200px; margin: 1.5em auto; padding: 0 1em; color: #222 }
h2, p, figcaption, .setting { overflow-wrap: anywhere }
h2 { font-size: 1.25em; margin-top: 1.6em }
table { border-collapse: collapse }
tr { border-bottom: 1px solid #ddd }
th, td { padding: .3em .7em; text-align: right; white-space: nowrap }
.setting { text-align: left; white-space: normal }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)); gap: 1.5em }
section + section { margin-top: 1.5em }
figure { margin: 0 }
img { width: 100% }
figcaption { color: #444; font-size: 14px }
ul { list-style: none; margin: 0; padding: 0 }
li { padding-left: 1.3em; text-indent: -1.3em }
@media (max-width: 900px) {
  thead, td:empty { display: none }
  table, tbody { display: block }
  tr { display: flex; flex-wrap: wrap; gap: 0 1em; padding: .5em 0 }
  td { padding: 0 }
  td::before { content: attr(data-heading) " "; color: #666 }
  td.setting { order: -1; width: 100%; font-weight: bold }
  td.setting::before { content: none }
}
</style>
<h1>gaevo report</h1>"""


class Entry(NamedTuple):
    """A setting in the charts."""

    label: str
    colour: str
    runs: list[Run]
    histories: list[Columns]


def report(*paths: str | PathLike[str], out: str | PathLike[str] | None = None) -> list[Path]:
    """Compare every run in or below `paths`. Gives report.csv, report.html and report_runs.csv.

    They are written into `out`. By default that is the path if there is one, and otherwise a new folder under outputs/.
    """
    return write_report(paths, out)[1]


def write_report(paths: Sequence[str | PathLike[str]], out: str | PathLike[str] | None) -> tuple[Sweep, list[Path]]:
    table = compare([Path(path).expanduser() for path in paths])
    if not table.rankings:
        raise GaevoError("\n".join(["no run there has finished.", *table.notes]))
    folder = _default_folder(table.folders) if out is None else Path(out).expanduser()
    rows, runs = table.rows, table.runs
    files = {
        folder / "report.csv": as_csv(rows[0], (row.values() for row in rows)),
        folder / "report.html": "\n".join(_page(table)),
        folder / "report_runs.csv": as_csv(runs[0], (run.values() for run in runs)),
    }
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        write_text(path, text)
    return table, list(files)


def _default_folder(folders: Sequence[Path]) -> Path:
    if len(folders) == 1:
        return folders[0]
    fresh = new_sweep_folder()
    return fresh.with_name(fresh.name.replace("sweep", "report"))


def _page(table: Sweep) -> Iterator[str]:
    yield f"{HEAD}<p>{HOW_TO_READ}</p>"
    yield from (f"<p><b>{escape(note)}</b></p>" for note in table.notes)
    for number, ranking in enumerate(table.rankings):
        yield f"<h2>{escape(ranking.title)}</h2>{_table(columns_of(ranking))}<p>{escape(ranking.verdict)}</p>"
        if number < MOST_CHARTED:
            yield from _figures(ranking)
    if len(table.rankings) > MOST_CHARTED:
        yield f"<p>Only the first {MOST_CHARTED} tasks have charts. For another, report on its folders.</p>"
    yield "</html>"


def _table(columns: dict[str, list[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        opening = [f'<{tag} data-heading="{x}"{" class=setting" * (x == "setting")}>' for x in columns]
        return "<tr>" + "".join(f"{start}{escape(cell)}</{tag}>" for start, cell in zip(opening, cells)) + "</tr>"

    body = "\n".join(row("td", cells) for cells in zip(*columns.values()))
    return f"<table><thead>{row('th', list(columns))}</thead><tbody>{body}</tbody></table>"


def _figures(ranking: Ranking) -> Iterator[str]:
    feasible = [(ranking.name(x), [run for run in x.runs if run.is_feasible]) for x in ranking.standings]
    feasible = [(label, runs) for label, runs in feasible if runs]
    entries = [Entry(label, colour, runs, [*map(history_of, runs)]) for (label, runs), colour in zip(feasible, COLOURS)]
    if len(entries) < len(feasible):
        yield f"<p>The charts have the best {len(entries)} settings.</p>"
    axes = [x for x in AXES if all(x in history for entry in entries for history in entry.histories)]
    yield "<section>"
    for x in axes:
        yield _chart(
            entries, x, "validation", described(ranking.objective, ranking.maximise), "The champion's validation score"
        )
    for fitness in dict.fromkeys(_fitness(entry.runs[0]) for entry in entries):
        alike = [entry for entry in entries if _fitness(entry.runs[0]) == fitness]
        yield _chart(alike, "evaluations", "best", fitness, "Each generation's best fitness")
    for y, (field, y_label, meaning) in PROGRESS.items():
        yield _chart(
            [entry for entry in entries if entry.runs[0].result.get(field)], "evaluations", y, y_label, meaning
        )
    yield "</section><section>"
    for entry in entries:
        middle = sorted(entry.runs, key=lambda run: run.result["objective"] or 0)[len(entry.runs) // 2]
        if (middle.folder / PICTURES).exists():
            caption = f"{entry.label}: {'the median run, ' * (len(entry.runs) > 1)}seed {middle.result['seed']}"
            for picture in json.loads((middle.folder / PICTURES).read_bytes()):
                yield _figure(draw(Picture(**picture), "png"), caption)
    yield "</section>"


def _fitness(run: Run) -> str:
    """A run of an earlier release does not name it."""
    name = run.result.get("fitness_name")
    return described(name, run.result["fitness_maximise"]) if name else "training fitness"


def _chart(entries: Sequence[Entry], x: str, y: str, y_label: str, meaning: str) -> str:
    """Its legend is text below it, where no label is cut and no curve is covered."""
    curves = {entry.colour: curve for entry in entries if (curve := curve_of(entry.histories, x, y))}
    if not curves:
        return ""
    drawn = [entry for entry in entries if entry.colour in curves]
    legend = "".join(f'<li><b style="color: {entry.colour}">●</b> {escape(entry.label)}</li>' for entry in drawn)
    return _figure(chart(curves, AXES[x], y_label), f"{meaning}, against {AXES[x]}", f"<ul>{legend}</ul>")


def _figure(png: bytes, caption: str, legend: str = "") -> str:
    image = f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}" alt="{escape(caption)}">'
    return f"<figure>{image}<figcaption>{escape(caption)}{legend}</figcaption></figure>"
