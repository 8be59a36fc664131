"""Finds runs, and groups those that differ only in their seed."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from gaevo.core.errors import GaevoError
from gaevo.runs.folder import CHECKPOINT, CONFIG, JOB, RESULT
from gaevo.settings.check import leaves
from gaevo.settings.migration import migrated
from gaevo.settings.stored import from_yaml
from gaevo.sweeps.jobs import FAILURE, PLAN, in_natural_order, read_job

NOT_FEASIBLE = "it found nothing feasible."
INCIDENTAL = ("seed", "quiet", "log_every", "checkpoint_every", "default_generations", "workers")


class Run(NamedTuple):
    folder: Path
    result: dict[str, Any]
    settings: dict[str, Any]
    """By dotted name."""
    varied: dict[str, str]
    """What its sweep calls each value that it swept."""

    @property
    def is_feasible(self) -> bool:
        return self.result.get("feasible") is not False


Groups = dict[str, list[Run]]
"""The finished runs of each setting, by its label."""


def gather(folders: Sequence[Path]) -> tuple[Groups, dict[Path, str]]:
    """Every finished run in or below `folders`, and why each job that has no feasible result has none."""
    places = _places_in(folders)
    alike: dict[tuple[str, str], list[Run]] = {}
    failures = {}
    one_sweep = len({place.parent if (place / JOB).exists() else None for place in places}) == 1
    for place in places.values():
        run = _read(place) if (place / RESULT).exists() else None
        if run and not run.is_feasible:
            failures[place] = NOT_FEASIBLE
        if run:
            label = " ".join(f"{key}={value}" for key, value in run.varied.items() if key != "seed" and one_sweep)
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
    groups: Groups = {}
    for label, runs in zip(labels, alike.values()):
        label = label if label and labels.count(label) == 1 else _label(runs[0].settings, everyone)
        groups[f"{label} ({len(groups) + 1})" if label in groups else label] = runs
    return groups, failures


def _places_in(folders: Sequence[Path]) -> dict[Path, Path]:
    """The folder of each run or job, by its resolved path."""
    places: dict[Path, Path] = {}
    for folder in folders:
        files = [*folder.rglob(JOB), *folder.rglob(CHECKPOINT)]
        found = {file.parent for file in files if not file.parent.name.endswith(".draft")}
        if not found and not (folder / PLAN).exists():
            raise GaevoError(f"there is no run in {folder}.")
        places |= {place.resolve(): place for place in sorted(found, key=in_natural_order)}
    return places


def _read(folder: Path) -> Run:
    try:
        settings = dict(leaves(migrated(from_yaml((folder / CONFIG).read_bytes()))))
        result = json.loads((folder / RESULT).read_bytes())
    except (OSError, ValueError, yaml.YAMLError, AttributeError) as error:
        raise GaevoError(f"cannot read the run in {folder}: {error}.") from None
    settings["device"] = result["device"].partition(":")[0]
    varied = read_job(folder)["varied"] if (folder / JOB).exists() else {}
    return Run(folder, result, {name: value for name, value in settings.items() if name not in INCIDENTAL}, varied)


def _label(settings: dict[str, Any], everyone: Iterable[dict[str, Any]]) -> str:
    """What sets these settings apart: each choice, and then each value, among those alike so far."""
    words, peers = list[str](), list(everyone)
    choices = ["choices.problem", *(name for name in settings if name.startswith("choices."))]
    for name in choices:
        if not words or any(peer.get(name) != settings[name] for peer in peers):
            words.append(f"{name.removeprefix('choices.')}={settings[name]}")
            peers = [peer for peer in peers if peer.get(name) == settings[name]]
    return " ".join(words + differences(settings, peers))


def differences(settings: dict[str, Any], peers: Sequence[dict[str, Any]]) -> list[str]:
    """Each of the `settings` in which some peer differs, as `name=value`."""
    return [f"{name}={value}" for name, value in settings.items() if any(peer.get(name) != value for peer in peers)]
