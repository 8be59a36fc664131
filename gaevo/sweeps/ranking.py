"""Which settings can be compared, in what order they stand, and whether the leader's margin is more than chance."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from gaevo.core.directions import described
from gaevo.sweeps.groups import Groups, Run, differences

SIGNIFICANCE = 0.05
BY_EVALUATIONS = "the evaluations to stop_at, and then the test score of runs that fell short"
MOST_NAMED = 4  # Settings, in a sentence.
MOST_EXACT = 30  # Runs of a setting, for the test's exact distribution.
EPISODES = "batch validation_episodes test_episodes"
DESIGNS = "depth width activation learning_rate weight_decay dropout select_columns"
COLUMNS = "batch ignore numeric categorical legacy"
# The settings of a problem that only change how it is trained or measured. Any other makes it another task.
TRAINING_SETTINGS = {
    **dict.fromkeys(["cartpole", "swingup", "episodes"], EPISODES),
    "adder": "batch fitness scale edges own_cases",
    "custom": "batched numpy dtype noisy repeats",
    "gym": f"{EPISODES} normalise survival_bonus descriptors legacy",
    "mnist": "batch whitening",
    "table": f"{COLUMNS} steer smoothing penalty tame",
    "tictactoe": "batch opponent loss_weight risk_weight",
    "tune": f"{COLUMNS} {DESIGNS} folds epochs max_steps",
}


class Standing(NamedTuple):
    label: str
    runs: list[Run]
    rank: int
    p: float | None
    """The adjusted p-value of the leader's margin over it."""


class Ranking(NamedTuple):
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
        (leader, *others), count = self.standings, len(self.standings)
        if not others:
            return ""
        pairs, close = math.comb(count, 2), [other for other in others if (other.p or 0) >= SIGNIFICANCE]
        correction = f", with Bonferroni's correction for {pairs:,} pairs" if pairs > 1 else ""
        finding = "The leader's margin is more than chance"
        if close:
            whom = ", ".join(map(self.name, close)) if len(close) <= MOST_NAMED else f"{len(close):,} other settings"
            finding = f"The leader's margin over {whom} may be chance"
        sentences = [f"Ranked by {self.basis}.", f"{finding} (Mann-Whitney test{correction})."]
        if any(_least_p(len(leader.runs), len(other.runs)) * pairs >= SIGNIFICANCE for other in close):
            seeds = next(seeds for seeds in range(2, 100) if _least_p(seeds, seeds) * pairs < SIGNIFICANCE)
            sentences.append(f"To tell {count:,} settings apart, run at least {seeds} seeds.")
        if self.basis.startswith(BY_EVALUATIONS) and leader.runs[0].settings["validate_every"] != 1:
            sentences.append("Runs stop only at validations; validate_every=1 counts more finely.")
        return " ".join(sentences)

    def name(self, standing: Standing) -> str:
        """Its label, without what the title says."""
        said = f"problem={self.task}".split(" ")
        words = [word for word in standing.label.split(" ") if word not in said]
        return " ".join(words) or (str(standing.runs[0].folder) if len(standing.runs) == 1 else "all seeds")


def rankings(groups: Groups) -> list[Ranking]:
    tasks: dict[str, tuple[dict[str, Any], Groups]] = {}
    for label, runs in groups.items():
        task = _task(runs[0])
        key = json.dumps([task, runs[0].result["objective_name"], runs[0].result["maximise"]], sort_keys=True)
        tasks.setdefault(key, (task, {}))[1][label] = runs
    every_task = [task for task, _ in tasks.values()]
    return [_ranking(_name(task, every_task), rivals) for task, rivals in tasks.values()]


def _task(run: Run) -> dict[str, Any]:
    problem = run.settings["choices.problem"]
    task, training = {"problem": problem}, TRAINING_SETTINGS.get(problem, "").split()
    for name, value in run.settings.items():
        if name.startswith("problem.") and name.split(".")[1] not in training:
            name = name.removesuffix("._target_")
            # A folder keeps only the name of a live object, which others may share.
            task[name] = run.varied.get(name, value) if isinstance(value, str) else value
    if task.get("problem.data"):
        task["checksum"] = run.result["data_checksum"]
    return task


def _name(task: dict[str, Any], tasks: list[dict[str, Any]]) -> str:
    peers = [other for other in tasks if other["problem"] == task["problem"]]
    return " ".join([task["problem"], *differences(task, peers)])


def _ranking(task: str, rivals: Groups) -> Ranking:
    everyone = [run for runs in rivals.values() for run in runs]
    objective, maximise = everyone[0].result["objective_name"], everyone[0].result["maximise"]
    basis, costs = _costs(everyone, maximise)
    if not all(run.is_feasible for run in everyone):
        basis += ", with infeasible runs as the worst"
    ends = np.cumsum([len(runs) for runs in rivals.values()])[:-1]
    samples = dict(zip(rivals, np.split(costs, ends)))
    places = dict(zip(rivals, np.split(_places(costs), ends)))
    merits = {label: (float(np.median(samples[label])), float(places[label].mean())) for label in rivals}
    labels = sorted(rivals, key=merits.__getitem__)
    # The leader was picked by these same runs, so the correction is for every pair, and not only for its own.
    chances = [min(1.0, math.comb(len(labels), 2) * _p(places[labels[0]], places[label])) for label in labels[1:]]
    ranks = {merits[label]: rank for rank, label in reversed(list(enumerate(labels, 1)))}
    standings = [Standing(label, rivals[label], ranks[merits[label]], p) for label, p in zip(labels, [None, *chances])]
    return Ranking(task, objective, maximise, basis, standings)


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
    return BY_EVALUATIONS, order


def _places(values: np.ndarray) -> np.ndarray:
    """How many of the values are lower than each."""
    return np.searchsorted(np.sort(values), values).astype(float)


def _p(one: np.ndarray, other: np.ndarray) -> float:
    """That of the two-sided test, or 1 if the test favours the `other`."""
    if _least_p(len(one), len(other)) == 1 or np.ptp([*one, *other]) == 0:
        return 1.0
    from scipy.stats import mannwhitneyu  # Slow to import.

    # For a few runs with ties, SciPy would choose an approximation that gives far too small a p.
    method = "exact" if min(len(one), len(other)) <= MOST_EXACT else "asymptotic"
    return min(1.0, 2 * float(mannwhitneyu(one, other, alternative="less", method=method).pvalue))


def _least_p(count: int, other_count: int) -> float:
    """That of two samples of these sizes that do not overlap."""
    return 2 / math.comb(count + other_count, count)
