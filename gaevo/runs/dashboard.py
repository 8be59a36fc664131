"""What TensorBoard shows. A tag names what it measures, so that only like is charted with like."""

import json
import math
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from torch import Tensor

from gaevo.core.columns import COLUMNS
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Measure
from gaevo.engine.schedule import FIRST_GAP
from gaevo.engine.search import Search
from gaevo.runs.events import Events
from gaevo.runs.folder import JOB
from gaevo.runs.history_file import Columns
from gaevo.settings.check import STOPPING, Settings, leaves

ALL_SHOWN = 500  # Generations. After those, a curve gets a point each time that the run has grown by...
CURVE_GROWTH = 1.01
HISTOGRAM_GROWTH = 1.05  # TensorBoard draws only some dozens of these.
TIME_SHARE = 0.02  # Of the run's time, for more of the algorithm's statistics than those at the first validations.
BUCKETS = 20
FENCE = 3  # In distances between the quartiles. A score that is further from them counts in the last bucket.
CURVES = ("best", "lower quartile", "median", "upper quartile")
DESCRIPTIONS = {
    "search/diversity": "The spread of the genes across the population. Near 0, the search has converged.",
    "search/mutation_strength": "How far mutation moves a gene, as a root mean square.",
    "search/local_share": "The share of the portfolio's evaluations that went to local searches, and not to CMA-ES.",
    "metrics/feasible": "The share of the generation that meets every constraint.",
    "metrics/violation": "The sum of the constraints above 0. Lower is better, and 0 is feasible.",
}


class Dashboard:
    """An observer, to which the history hands its rows."""

    def __init__(self, folder: Path, search: Search, settings: Settings) -> None:
        self.folder, self.search, self.settings = folder, search, settings
        self.events, self.every = Events(folder, search.generation), settings["log_every"]
        self.fitness, objective = search.problem.fitness, search.problem.objective
        self.fitness_tags = [_curve(name, self.fitness) for name in CURVES]
        self.validation_tag, self.test_name = _curve("champion's", objective), objective.described
        self.descriptions = (
            DESCRIPTIONS
            | {self.validation_tag: "The best so far on the validation cases, as `validation` in result.json."}
            | dict.fromkeys(self.fitness_tags, "Of a generation's finite and feasible scores on its training cases.")
        )
        self.generation, self.evaluations, self.seconds = search.generation, search.evaluations, search.seconds
        self.due = search.seconds
        self.validated: tuple[int, float] | None = None
        """The last point of the champion's curve."""
        self.is_ending = False
        self.is_logarithmic = "log" not in self.fitness.name.split()
        self.shown: Callable[[], object] = lambda: None
        """A weak reference to the champion whose sample was logged last."""

    def __call__(self, search: Search) -> None:
        generation = search.generation
        if self.every:
            is_due = generation % self.every == 0
        else:
            is_due = search.seconds >= self.due and generation >= CURVE_GROWTH * self.generation
            is_due |= generation <= ALL_SHOWN and generation // FIRST_GAP > self.generation // FIRST_GAP
        if is_due:
            start = time.perf_counter()
            self.log_search()
            self.due = search.seconds + (time.perf_counter() - start) / TIME_SHARE

    def log_rows(self, columns: Columns, ordered: Tensor) -> None:
        """`ordered` has each row's costs from the best, and then infinities in place of any that do not count."""
        generations, search = columns["generation"].astype(int), self.search
        if self.every:
            is_shown = has_histogram = generations % self.every == 0
        else:
            has_histogram = _passes_a_power(generations, HISTOGRAM_GROWTH)
            is_shown = (generations <= ALL_SHOWN) | _passes_a_power(generations, CURVE_GROWTH) | has_histogram
        if self.is_ending or not self.every:
            is_shown[-1] = has_histogram[-1] = True
        if not is_shown.any():
            return
        rows = np.flatnonzero(is_shown)
        costs = ordered[rows.tolist()].cpu().double().numpy()
        lower, upper = self.fitness.flip(_quantiles(costs, [0.25, 0.75])).T
        if self.fitness.maximise:  # A low cost is a high score.
            lower, upper = upper, lower
        curves = dict(zip(self.fitness_tags, (columns["best"][rows], lower, columns["median"][rows], upper)))
        curves[self.validation_tag] = columns["validation"][rows]
        self.validated = generations[rows[-1]], columns["validation"][rows[-1]]
        for name in [name for name in columns if name not in COLUMNS]:
            curves[f"{'metrics' if name in search.state.metrics else 'search'}/{name}"] = columns[name][rows]
        ages = (search.seconds - columns["seconds"][rows]).tolist()
        for generation, age, *figures in zip(generations[rows].tolist(), ages, *(x.tolist() for x in curves.values())):
            known = {tag: figure for tag, figure in zip(curves, figures) if not math.isnan(figure)}
            self.events.add_scalars(generation, known, self.descriptions, age)
        self._log_histograms(generations[has_histogram], costs[has_histogram[rows]])
        self.events.write()

    def log_closing_validation(self, score: float | None) -> None:
        """The history lacks it, since a resumed run does not remember it."""
        if score is not None and not math.isnan(score) and (self.search.generation, score) != self.validated:
            self.events.add_scalars(self.search.generation, {self.validation_tag: score}, self.descriptions)
            self.events.write()

    def log_search(self) -> None:
        """What only the present state can tell, and so is known only between stretches."""
        search, archive = self.search, self.search.archive
        if search.generation == self.generation:
            return
        draws = search.streams.breeding.at(search.generation + 1)
        statistics = search.algorithm.statistics(search.state.algorithm, draws)
        if several := [name for name, value in statistics.items() if getattr(value, "ndim", 0) and len(value) > 1]:
            raise GaevoError(f'the algorithm\'s statistics must be single numbers, but "{several[0]}" has several.')
        scalars = {f"search/{name}": float(value) for name, value in statistics.items()}
        rate = (search.evaluations - self.evaluations) / max(search.seconds - self.seconds, 1e-9)
        self.events.add_scalars(search.generation, scalars | {"search/evaluations_per_second": rate}, DESCRIPTIONS)
        if archive.score is not None and archive.members is not self.shown():
            self.shown = weakref.ref(archive.members)
            sample = search.problem.sample(archive.members[0], search.generation)
            # Indented, so that Markdown shows it as it is.
            self.events.add(search.generation, summary=text_pb("sample", f"    {sample}"))
        self.generation, self.evaluations, self.seconds = search.generation, search.evaluations, search.seconds

    def log_image(self, tag: str, encoded: bytes) -> None:
        image = Summary.Image(encoded_image_string=encoded)
        self.events.add(self.search.generation, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def log_result(self, result: dict[str, Any]) -> None:
        """In HParams the result stands among the settings, and capitals put it before them."""
        score = result["objective"] if result["feasible"] else None
        names = {"baseline": f"baseline {result['objective_name']}", result["objective_name"]: self.test_name}
        figures = result["metrics"] | {result["objective_name"]: score}
        scalars = {f"test/{names.get(name, name)}": figure for name, figure in figures.items() if figure is not None}
        self.events.add_scalars(self.search.generation, scalars)
        outcome = {f"Test {self.test_name}": score, "Evaluations": result["evaluations"], "Seconds": result["seconds"]}
        hparams = outcome | {"Feasible": result["feasible"] if result["constraints"] else None} | self._main_settings()
        known = {name: _as_hparam(value) for name, value in hparams.items() if value is not None}
        self.events.add_before_all(summary=hparams_pb(known, trial_id=ascii(str(self.folder))[1:-1]))
        self.events.write()

    def _main_settings(self) -> dict[str, Any]:
        """The algorithm, the limits and whatever was swept. A swept value that is no number goes by its label."""
        every = {name.removeprefix("choices."): value for name, value in leaves(self.settings)}
        swept = json.loads((self.folder / JOB).read_bytes())["varied"] if (self.folder / JOB).exists() else {}
        swept = {name: every[name] if type(every.get(name)) in (int, float) else text for name, text in swept.items()}
        return {name: every.get(name) for name in ("problem", "algorithm", "population", "seed", *STOPPING)} | swept

    def _log_histograms(self, generations: np.ndarray, costs: np.ndarray) -> None:
        """Errors shrink by orders of magnitude, and TensorBoard has one linear axis for a whole run."""
        self.is_logarithmic &= bool((costs[:, 0] >= 0).all())
        name = self.fitness.name
        if self.is_logarithmic:
            name = f"log10 of minus {name}" if self.fitness.maximise else f"log10 of {name}"
        tag = f"distribution/{name}"
        for generation, row in zip(generations.tolist(), costs):
            row = row[row < math.inf]
            if self.is_logarithmic:  # A perfect score counts as the next best.
                row = np.log10(row.clip(above[0])) if len(above := row[row > 0]) else above
            elif self.fitness.maximise:
                row = -row[::-1]
            if len(row):
                histogram = Summary.Value(tag=tag, histo=_histogram(row))
                self.events.add(generation, summary=Summary(value=[histogram]))


def _curve(name: str, measure: Measure) -> str:
    """A narrow card cuts off the end of its title, so an arrow says first which way is good."""
    return f"curves/{'↑' if measure.maximise else '↓'} {name} {measure.described}"


def _passes_a_power(generations: np.ndarray, base: float) -> np.ndarray:
    """Whether a power of the `base` lies between each and the next."""
    return np.log(generations + 1) // math.log(base) > np.log(generations) // math.log(base)


def _quantiles(ordered: np.ndarray, shares: list[float]) -> np.ndarray:
    """`[rows, shares]`, of the finite numbers with which each row begins; NaN if it has none."""
    counts = (ordered < math.inf).sum(1, keepdims=True)
    places = (counts - 1).clip(0) * np.array(shares)
    nearest = [np.take_along_axis(ordered, rounded(places).astype(int), 1) for rounded in (np.floor, np.ceil)]
    below, above = np.where(counts > 0, nearest, math.nan)
    return (1 - places % 1) * below + places % 1 * above


def _histogram(ordered: np.ndarray) -> HistogramProto:
    lower, upper = ordered[len(ordered) // 4], ordered[3 * len(ordered) // 4]
    if upper > lower:
        ordered = ordered.clip(lower - FENCE * (upper - lower), upper + FENCE * (upper - lower))
    limits = np.linspace(ordered[0], ordered[-1], BUCKETS + 1)[1:]
    counts = np.diff(np.searchsorted(ordered, limits, "right"), prepend=0)
    extent = {"min": ordered[0], "max": ordered[-1], "num": len(ordered)}
    return HistogramProto(**extent, bucket_limit=limits.tolist(), bucket=counts.tolist())


def _as_hparam(value: Any) -> Any:
    return value if isinstance(value, int | float) else str(value).encode(errors="replace").decode()
