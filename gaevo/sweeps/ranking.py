"""Which settings can be compared, in what order they stand, and whether the leader's margin is more than chance."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from gaevo.core.directions import described
from gaevo.sweeps.groups import Groups, Run

SIGNIFICANCE = 0.05
MOST_EXACT = 30  # Runs of a setting, for the test's exact distribution.
# Settings of a problem that change how it is learnt or measured. Any other makes it another task.
MEANS = {
    *("batch", "batched", "numpy", "dtype", "noisy", "repeats", "validation_episodes", "test_episodes", "legacy"),
    *("steer", "smoothing", "penalty", "tame", "whitening", "ignore", "numeric", "categorical", "validation"),
    *("scale", "edges", "own_cases", "opponent", "loss_weight", "risk_weight", "normalise", "survival_bonus"),
    *("depth", "width", "activation", "learning_rate", "weight_decay", "dropout", "select_columns", "folds"),
    *("epochs", "max_steps", "descriptors"),
}


class Standing(NamedTuple):
    label: str
    runs: list[Run]
    rank: int
    p: float | None
    """The chance of such a margin to the leader if there were no difference, after the correction."""


class Race(NamedTuple):
    """The settings that were tried on one task, from the best."""

    task: str
    objective: str
    maximise: bool
    basis: str
    """What the ranks go by."""
    standings: list[Standing]

    @property
    def title(self) -> str:
        return f"{self.task}: {described(self.objective, self.maximise)}"

    @property
    def verdict(self) -> str:
        """Empty if there is nothing to compare."""
        (leader, *others), pairs = self.standings, math.comb(len(self.standings), 2)
        if not others:
            return ""
        close = [other for other in others if (other.p or 0) >= SIGNIFICANCE]
        whom = close[0].label if len(close) == 1 else f"{len(close):,} of the others"
        finding = f"cannot be told from {whom}" if close else "is ahead by more than chance"
        correction = f", with Bonferroni's correction for {pairs:,} pairs" if pairs > 1 else ""
        verdict = f"Ranked by {self.basis}. The leader {finding} (Mann-Whitney test{correction})."
        seeds = next(count for count in range(2, 100) if _least_p(count, count) * pairs < SIGNIFICANCE)
        if any(_least_p(len(leader.runs), len(other.runs)) * pairs >= SIGNIFICANCE for other in close):
            return f"{verdict} To tell {len(self.standings):,} settings apart, run at least {seeds} seeds."
        return verdict


def races(groups: Groups) -> list[Race]:
    """A setting that found nothing feasible on any seed is in none."""
    tasks: dict[str, tuple[dict[str, Any], Groups]] = {}
    for label, runs in groups.items():
        if any(run.is_feasible for run in runs):
            task = _task(runs[0])
            key = json.dumps([task, runs[0].result["objective_name"], runs[0].result["maximise"]], sort_keys=True)
            tasks.setdefault(key, (task, {}))[1][label] = runs
    return [_race(_name(task, [other for other, _ in tasks.values()]), rivals) for task, rivals in tasks.values()]


def _task(run: Run) -> dict[str, Any]:
    problem = run.settings["choices.problem"]
    means = MEANS | {"fitness"} if problem == "adder" else MEANS  # Its fitness only steers.
    own = {name: value for name, value in run.settings.items() if name.startswith("problem.")}
    task = {name: value for name, value in own.items() if name.split(".")[1] not in means}
    # A folder keeps only the name of a live object, which others may share.
    task |= {name: run.varied[name] for name in task if name in run.varied and isinstance(task[name], str)}
    if task.get("problem.data"):
        task["checksum"] = run.result["data_checksum"]
    return {"problem": problem} | task


def _name(task: dict[str, Any], tasks: list[dict[str, Any]]) -> str:
    peers = [other for other in tasks if other["problem"] == task["problem"]]
    words = [f"{name}={value}" for name, value in task.items() if any(peer.get(name) != value for peer in peers)]
    return " ".join([task["problem"], *words])


def _race(task: str, rivals: Groups) -> Race:
    everyone = [run for runs in rivals.values() for run in runs]
    objective, maximise = everyone[0].result["objective_name"], everyone[0].result["maximise"]
    basis, costs = _costs(everyone, maximise)
    ends = np.cumsum([len(runs) for runs in rivals.values()])[:-1]
    samples = dict(zip(rivals, np.split(costs, ends)))
    places = dict(zip(rivals, np.split(_places(costs), ends)))
    merits = {label: (float(np.median(samples[label])), float(places[label].mean())) for label in rivals}
    labels = sorted(rivals, key=merits.__getitem__)
    # The leader was picked by these same runs, so the correction is for every pair, and not only for its own.
    chances = [min(1.0, math.comb(len(labels), 2) * _p(places[labels[0]], places[label])) for label in labels[1:]]
    ranks = {merits[label]: rank for rank, label in reversed(list(enumerate(labels, 1)))}
    standings = [Standing(label, rivals[label], ranks[merits[label]], p) for label, p in zip(labels, [None, *chances])]
    return Race(task, objective, maximise, basis, standings)


def _costs(runs: list[Run], maximise: bool) -> tuple[str, np.ndarray]:
    """What these runs are ranked by, and a cost for each. One with no feasible, finite result is worst."""
    archives = [run.result.get("archive") for run in runs]
    if all(archives) and len({json.dumps([x["baseline"], x["grid"]]) for x in archives if x}) == 1:
        return "the QD score", -np.array([(archive and archive["qd_score"]) or 0 for archive in archives], float)
    scores = np.array([run.result["objective"] if run.is_feasible else None for run in runs], float)
    costs = np.nan_to_num(-scores if maximise else scores, nan=np.inf)
    has_reached = np.array([run.result["stop_reason"] == "stop_at" for run in runs]) & (costs < np.inf)
    if not has_reached.any() or len({run.settings["stop_at"] for run in runs}) > 1:
        return "the test score", costs
    # Those that stopped at the target are all as good, so what tells them apart is how soon.
    evaluations = np.array([run.result["evaluations"] for run in runs], float)
    order = np.where(has_reached, _places(evaluations), len(runs) + _places(costs))
    return "the evaluations to stop_at, and then the test score of runs that fell short", order


def _places(values: np.ndarray) -> np.ndarray:
    """How many of the values are lower than each."""
    return np.searchsorted(np.sort(values), values).astype(float)


def _p(one: np.ndarray, other: np.ndarray) -> float:
    if _least_p(len(one), len(other)) == 1 or np.ptp([*one, *other]) == 0:
        return 1.0
    from scipy.stats import mannwhitneyu  # Slow to import.

    # For a few runs with ties, SciPy would choose an approximation that gives far too small a p.
    method = "exact" if min(len(one), len(other)) <= MOST_EXACT else "asymptotic"
    return float(mannwhitneyu(one, other, method=method).pvalue)


def _least_p(count: int, other_count: int) -> float:
    """That of two samples of these sizes that do not overlap."""
    return 2 / math.comb(count + other_count, count)
