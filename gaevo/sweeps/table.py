"""Runs that differ only in their seed, summed up in a row."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from gaevo.core.errors import GaevoError
from gaevo.runs.folder import CHECKPOINT, CONFIG, RESULT
from gaevo.settings.check import leaves
from gaevo.settings.migration import migrated
from gaevo.settings.stored import from_yaml
from gaevo.sweeps.jobs import FAILURE, JOB, PLAN, in_natural_order, read_job

INCIDENTAL = ("seed", "quiet", "log_every", "checkpoint_every", "default_generations", "workers")
BUDGET_MARGIN = 1.1
HEADINGS = ("setting", "runs", "objective", "median", "quartiles", "reached stop_at", "evaluations", "seconds")


class Run(NamedTuple):
    folder: Path
    result: dict[str, Any]
    settings: dict[str, Any]
    """By dotted name."""


@dataclass(repr=False)
class Sweep:
    folders: Sequence[Path]
    groups: dict[str, list[Run]]
    """The finished runs of each setting."""

    failures: dict[Path, str]
    """Why each other job has no result."""

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The table, as `pandas.DataFrame` takes it."""
        return [
            _row(label, runs) | (_archive_medians(runs) if self._archives else {})
            for label, runs in self.groups.items()
        ]

    @property
    def headings(self) -> tuple[str, ...]:
        return (*HEADINGS, "coverage", "QD score") if self._archives else HEADINGS

    @property
    def cells(self) -> list[list[str]]:
        """The table for people, under its `headings`."""
        return [
            [
                row["setting"],
                str(row["runs"]),
                row["objective"],
                f"{row['median']:.4g}",
                f"{row['lower_quartile']:.4g} to {row['upper_quartile']:.4g}",
                "" if row["reached_stop_at"] is None else f"{row['reached_stop_at']:.0%}",
                f"{row['evaluations']:,.0f}",
                f"{row['seconds']:.3g}",
                *(_archive_cells(row) if self._archives else ()),
            ]
            for row in self.rows
        ]

    @property
    def notes(self) -> list[str]:
        notes, budgets = [], dict[str, list[float]]()
        for runs in self.groups.values():
            budgets.setdefault(runs[0].settings["choices.problem"], []).append(_budget(runs))
        if all(runs[0].result["stop_reason"] == "env_steps" for runs in self.groups.values()):
            budgets = {}  # The race is by steps.
        for problem, amounts in budgets.items():
            if max(amounts) > BUDGET_MARGIN * min(amounts):
                spans = " to ".join("no limit" if n == np.inf else f"{n:,.0f}" for n in (min(amounts), max(amounts)))
                notes.append(
                    f"Budgets of evaluations differ on {problem}, from {spans}. For a fair race, set evaluations."
                )
        for label, runs in self.groups.items():
            if len({run.result["seed"] for run in runs}) < len(runs):
                notes.append(f"{label} has a seed more than once, so its runs are copies or differ in your own code.")
        if len({archive["baseline"] for archive in self._archives}) > 1:
            notes.append("The QD scores have different baselines. To compare them, set algorithm.baseline.")
        return notes + [f"Not done, {folder}: {reason}" for folder, reason in self.failures.items()]

    @cached_property
    def _archives(self) -> list[dict[str, Any]]:
        return [run.result["archive"] for runs in self.groups.values() for run in runs if run.result.get("archive")]

    def __repr__(self) -> str:
        lines = [self.headings, *self.cells] if self.groups else []
        widths = [max(map(len, column)) for column in zip(*lines)]
        aligned = (
            "  ".join((str.rjust if n else str.ljust)(cell, widths[n]) for n, cell in enumerate(line)) for line in lines
        )
        return "\n".join([*aligned, *self.notes, f"Runs are in {', '.join(map(str, self.folders))}."])


def compare(folders: Sequence[Path]) -> Sweep:
    """Every run in or below `folders`."""
    places: dict[Path, Path] = {}
    for folder in folders:
        found = {file.parent for name in (JOB, CHECKPOINT) for file in folder.rglob(name)}
        if (
            not (found := {place for place in found if not place.name.endswith(".draft")})
            and not (folder / PLAN).exists()
        ):
            raise GaevoError(f"there is no run in {folder}.")
        places |= {place.resolve(): place for place in sorted(found, key=in_natural_order)}
    alike: dict[tuple[str, str], list[Run]] = {}
    failures = {}
    one_sweep = len({place.parent if (place / JOB).exists() else None for place in places}) == 1
    for place in places.values():
        run = _read(place) if (place / RESULT).exists() else None
        if run and run.result.get("feasible") is False:  # Its score would be compared with those of feasible ones.
            failures[place] = "it found nothing feasible."
        elif run:
            varied = read_job(place)["varied"] if one_sweep and (place / JOB).exists() else {}
            label = " ".join(f"{key}={value}" for key, value in varied.items() if key != "seed")
            # Live objects are stored by name alone, so what they made has to tell them apart.
            identity = [run.settings, run.result["genes"], run.result["data_checksum"]]
            alike.setdefault((label, json.dumps(identity, sort_keys=True)), []).append(run)
        if (place / FAILURE).exists():
            failures[place] = (place / FAILURE).read_text("utf-8").strip().rpartition("\n")[2]
        elif not (place / RESULT).exists():
            failures[place] = "it is unfinished."
    failures |= {folder: "it was stopped while it planned." for folder in folders if (folder / PLAN).exists()}
    labels = [label for label, _ in alike]
    everyone = [runs[0].settings for runs in alike.values()]
    groups: dict[str, list[Run]] = {}
    for label, runs in zip(labels, alike.values()):
        label = label if label and labels.count(label) == 1 else _label(runs[0].settings, everyone)
        groups[f"{label} ({len(groups) + 1})" if label in groups else label] = runs
    return Sweep(folders, groups, failures)


def _read(folder: Path) -> Run:
    try:
        settings = dict(leaves(migrated(from_yaml((folder / CONFIG).read_bytes()))))
        result = json.loads((folder / RESULT).read_bytes())
    except (OSError, ValueError, yaml.YAMLError, AttributeError) as error:
        raise GaevoError(f"cannot read the run in {folder}: {error}.") from None
    settings["device"] = result["device"].partition(":")[0]
    return Run(folder, result, {name: value for name, value in settings.items() if name not in INCIDENTAL})


def _label(settings: dict[str, Any], everyone: Iterable[dict[str, Any]]) -> str:
    """What sets these settings apart: each choice, and then each value, among those alike so far."""
    words, peers = list[str](), list(everyone)
    choices = ["choices.problem", *(name for name in settings if name.startswith("choices."))]
    for name in choices:
        if not words or any(peer.get(name) != settings[name] for peer in peers):
            words.append(f"{name.removeprefix('choices.')}={settings[name]}")
            peers = [peer for peer in peers if peer.get(name) == settings[name]]
    return " ".join(words + [f"{n}={value}" for n, value in settings.items() if any(p.get(n) != value for p in peers)])


def _row(label: str, runs: list[Run]) -> dict[str, Any]:
    def column(name: str) -> np.ndarray:
        return np.array([run.result[name] for run in runs], float)

    lower, median, upper = np.quantile(column("objective"), [0.25, 0.5, 0.75]).tolist()
    reached = sum(run.result["stop_reason"] == "stop_at" for run in runs) / len(runs)
    return {
        "setting": label,
        "runs": len(runs),
        "objective": runs[0].result["objective_name"],
        "median": median,
        "lower_quartile": lower,
        "upper_quartile": upper,
        "reached_stop_at": None if runs[0].settings["stop_at"] is None else reached,
        "evaluations": float(np.median(column("evaluations"))),
        "seconds": float(np.median(column("seconds"))),
        "env_steps": float(np.median(column("env_steps")))
        if all(run.result.get("env_steps") for run in runs)
        else None,
    }


def _archive_medians(runs: list[Run]) -> dict[str, float | None]:
    archives = [run.result["archive"] for run in runs if run.result.get("archive")]
    return {
        name: float(np.median([x[name] or 0 for x in archives])) if archives else None
        for name in ("coverage", "qd_score")
    }


def _archive_cells(row: dict[str, Any]) -> tuple[str, str]:
    return ("", "") if row["coverage"] is None else (f"{row['coverage']:.1%}", f"{row['qd_score']:,.6g}")


def _budget(runs: list[Run]) -> float:
    """The evaluations that the limits allowed, whether or not a run needed them."""
    settings, result = runs[0].settings, runs[0].result
    settings = settings | {"generations": result["generations"]} if settings["generations"] == "auto" else settings
    rates = {"evaluations": 1, "generations": result["evaluations"] / max(1, result["generations"])}
    rates["time_limit"] = result["evaluations"] / result["seconds"]
    rates["env_steps"] = result["evaluations"] / (result.get("env_steps") or np.inf)
    return min((settings[name] * rate for name, rate in rates.items() if settings[name] and rate), default=np.inf)
