"""Runs that differ only in their seed, summed up in a row."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gaevo.sweeps.groups import NOT_FEASIBLE, Groups, Run, gather
from gaevo.sweeps.ranking import Ranking, Standing, rankings

BUDGET_MARGIN = 1.1
MOST_DIGITS = 9
WIDTH = 100  # Of a sentence in a terminal.
RESULTS = ("validation", "feasible", "stop_reason", "generations", "evaluations", "env_steps", "seconds")


@dataclass(repr=False)
class Sweep:
    """What `sweep` returns. It prints as the table."""

    folders: Sequence[Path]
    groups: Groups
    failures: dict[Path, str]
    """Why each job that has no feasible result has none, by its folder."""

    @cached_property
    def rankings(self) -> list[Ranking]:
        return rankings(self.groups)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each setting, from the best on each task, as `pandas.DataFrame` takes them."""
        has_archives = any(run.result.get("archive") for runs in self.groups.values() for run in runs)
        return [_row(ranking, standing, has_archives) for ranking in self.rankings for standing in ranking.standings]

    @property
    def runs(self) -> list[dict[str, Any]]:
        """A row for each finished run, in the same form."""
        return [_run_row(label, run) for label, runs in self.groups.items() for run in runs]

    @property
    def notes(self) -> list[str]:
        """What is printed below the table: unequal budgets, repeated seeds and failures."""
        notes = [note for ranking in self.rankings if (note := _budget_note(ranking))]
        for label, runs in self.groups.items():
            if len({run.result["seed"] for run in runs}) < len(runs):
                notes.append(f"{label} has a seed more than once, so its runs are copies or differ in your own code.")
        archives = [run.result.get("archive") for runs in self.groups.values() for run in runs]
        if len({archive["baseline"] for archive in archives if archive}) > 1:
            notes.append("The QD scores have different baselines. To compare them, set algorithm.baseline.")
        if count := sum(reason == NOT_FEASIBLE for reason in self.failures.values()):
            notes.append(f"{count:,} of the runs found nothing feasible. The medians leave those out.")
        return notes + [f"Not done, {folder}: {why}" for folder, why in self.failures.items() if why != NOT_FEASIBLE]

    def __repr__(self) -> str:
        lines = []
        for ranking in self.rankings:
            verdict = textwrap.wrap(ranking.verdict, WIDTH, break_long_words=False, break_on_hyphens=False)
            lines += [ranking.title, *_aligned(columns_of(ranking)), *verdict, ""]
        return "\n".join([*lines, *self.notes, f"Runs are in {', '.join(map(str, self.folders))}."])


def compare(folders: Sequence[Path]) -> Sweep:
    """Every run in or below `folders`."""
    return Sweep(folders, *gather(folders))


def columns_of(ranking: Ranking) -> dict[str, list[str]]:
    """The table for people, by its headings. A column with nothing in it is left out."""
    rows = [_row(ranking, standing, has_archives=True) for standing in ranking.standings]
    digits = _digits_to_tell_apart([row["median"] for row in rows if row["runs"]])
    cells = [_cells(row, ranking.name(standing), digits) for row, standing in zip(rows, ranking.standings)]
    columns = {heading: column for heading in cells[0] if any(column := [row[heading] for row in cells])}
    if len(rows) == 1:
        del columns["rank"]
    if not any(row["infeasible"] for row in rows):
        del columns["feasible"]
    return columns


def _digits_to_tell_apart(figures: list[float]) -> int:
    enough = (
        digits for digits in range(4, MOST_DIGITS) if len({f"{x:.{digits}g}" for x in figures}) == len({*figures})
    )
    return next(enough, MOST_DIGITS)


def _cells(row: dict[str, Any], name: str, digits: int) -> dict[str, str]:
    def written(key: str, form: str) -> str:
        return "" if row[key] is None else format(row[key], form)

    score = f".{digits}g"
    return {
        "rank": str(row["rank"]),
        "setting": name,
        "runs": str(row["runs"] + row["infeasible"]),
        "feasible": str(row["runs"]),
        "test score": written("median", score) + (f" ± {row['error']:.2g}" if row["error"] else ""),
        "quartiles": f"{row['lower_quartile']:{score}} to {row['upper_quartile']:{score}}" if row["runs"] > 1 else "",
        "coverage": written("coverage", ".1%"),
        "QD score": written("qd_score", ",.6g"),
        "reached stop_at": written("reached_stop_at", ".0%"),
        "evaluations": written("evaluations", ",.0f"),
        "seconds": written("seconds", ".3g" if (row["seconds"] or 0) < 999 else ",.0f"),
        "adjusted p": written("p", ".2g"),
    }


def _aligned(columns: dict[str, list[str]]) -> list[str]:
    padded = []
    for heading, cells in columns.items():
        width, pad = max(map(len, [heading, *cells])), str.ljust if heading == "setting" else str.rjust
        padded.append([pad(cell, width) for cell in [heading, *cells]])
    return ["  ".join(line).rstrip() for line in zip(*padded)]


def _row(ranking: Ranking, standing: Standing, has_archives: bool) -> dict[str, Any]:
    """An infeasible run counts in the rank and in the share that reached `stop_at`, and in no other figure."""
    results = [run.result for run in standing.runs if run.is_feasible]
    archives = [result["archive"] for result in results if result.get("archive")]
    scores = np.array([result["objective"] for result in results], float)
    lower, median, upper = np.quantile(scores, [0.25, 0.5, 0.75]).tolist() if results else [None] * 3
    reached = sum(result["stop_reason"] == "stop_at" for result in results) / len(standing.runs)
    row = {
        "setting": standing.label,
        "runs": len(results),
        "objective": ranking.objective,
        "median": median,
        "lower_quartile": lower,
        "upper_quartile": upper,
        "reached_stop_at": None if standing.runs[0].settings["stop_at"] is None else reached,
        "evaluations": _median(results, "evaluations"),
        "seconds": _median(results, "seconds"),
        "env_steps": _median(results, "env_steps") if all(result.get("env_steps") for result in results) else None,
    }
    if has_archives:
        row |= {name: _median(archives, name) for name in ("coverage", "qd_score")}
    return row | {
        "error": results[0]["objective_error"] if len(results) == 1 else None,
        "infeasible": len(standing.runs) - len(results),
        "task": ranking.task,
        "better": "higher" if ranking.maximise else "lower",
        "rank": standing.rank,
        "p": standing.p,
    }


def _median(records: list[dict[str, Any]], name: str) -> float | None:
    return float(np.median([record[name] or 0 for record in records])) if records else None


def _run_row(label: str, run: Run) -> dict[str, Any]:
    result, archive = run.result | {"feasible": run.is_feasible}, run.result.get("archive") or {}
    return {
        "setting": label,
        "seed": result["seed"],
        "objective": result["objective_name"],
        "better": "higher" if result["maximise"] else "lower",
        "test_score": result["objective"] if run.is_feasible else None,
        "error": result["objective_error"],
        **{name: result.get(name) for name in RESULTS},
        **{name: archive.get(name) for name in ("coverage", "qd_score")},
        "folder": str(run.folder),
    }


def _budget_note(ranking: Ranking) -> str | None:
    if all(standing.runs[0].result["stop_reason"] == "env_steps" for standing in ranking.standings):
        return None  # They are compared by steps.
    budgets = [_budget(standing.runs[0]) for standing in ranking.standings]
    if max(budgets) <= BUDGET_MARGIN * min(budgets):
        return None
    spans = " to ".join("no limit" if n == np.inf else f"{n:,.0f}" for n in (min(budgets), max(budgets)))
    return f"Budgets of evaluations differ on {ranking.task}, from {spans}. For a fair comparison, set evaluations."


def _budget(run: Run) -> float:
    """The evaluations that the limits allowed, whether or not the run needed them."""
    settings, result = run.settings, run.result
    settings = settings | {"generations": result["generations"]} if settings["generations"] == "auto" else settings
    rates = {"evaluations": 1, "generations": result["evaluations"] / max(1, result["generations"])}
    rates["time_limit"] = result["evaluations"] / result["seconds"]
    rates["env_steps"] = result["evaluations"] / (result.get("env_steps") or np.inf)
    return min((settings[name] * rate for name, rate in rates.items() if settings[name] and rate), default=np.inf)
