"""A global search along every axis through one point, after Brent-STEP (Baudiš and Pošík, 2015).

A generation tries one new value for each gene, and the point that has each gene at its best value so far. Where the
genes do not interact, that is the optimum.
"""

from typing import NamedTuple, Self

import numpy as np

from gaevo.algorithms.local.base import Answers, Box
from gaevo.core.constraints import INFEASIBLE

OPTIMISM = 0.01  # The share of an axis's range of costs by which a try hopes to win.
FAIR_LOOK = 20  # Tries along each axis.
NARROWEST = 1e-9  # Of an axis.


class Scan(NamedTuple):
    point: np.ndarray
    cost: float
    patience: int
    """Generations with no gain, after which it ends."""
    most: int
    """Generations in all."""
    places: np.ndarray
    """`[free genes, tries]`, in order. An axis that has nothing new to try repeats one."""
    gains: np.ndarray
    """How much lower the cost is at each."""
    combined: np.ndarray
    """The last point that was made of each gene's best."""
    improved_at: int = 0

    @classmethod
    def at(cls, point: np.ndarray, cost: float, box: Box, patience: int, most: int) -> Self:
        places = point[box.low < box.high, None]
        return cls(point, cost, patience, most, places, np.zeros_like(places), point)

    def points(self, box: Box) -> np.ndarray:
        free, (places, is_new) = np.flatnonzero(box.low < box.high), self._next_places(box)
        order = np.argsort(-self.gains.max(1), kind="stable")[: np.count_nonzero(self.gains.max(1) > 0)]
        if self._is_over or not is_new.any():  # Where genes interact, it may be best to change only a few.
            counts = sorted({min(len(order), 2**power) for power in range(len(order).bit_length() + 1)})
            return np.array([self._with_best(free, order[:count]) for count in counts])
        probes = np.tile(self.point, (int(is_new.sum()), 1))
        probes[np.arange(len(probes)), free[is_new]] = places[is_new]
        combined = self._with_best(free, order)
        is_due = (
            len(order) > 1 and (len(probes) % 2 or self.places.shape[1] % 4 == 0) and (combined != self.combined).any()
        )
        return np.vstack([probes, combined]) if is_due else probes

    def told(self, answers: Answers, box: Box, best: float) -> Self | None:
        free, is_new = np.flatnonzero(box.low < box.high), self._next_places(box)[1]
        if self._is_over or not is_new.any():
            return None
        count, places, gains = np.count_nonzero(is_new), self.places[:, 0].copy(), self.gains[:, 0].copy()
        costs = answers.costs[:count]
        places[is_new] = answers.points[np.arange(count), free[is_new]]
        worst = self.gains.min(1)[is_new] - abs(self.cost)  # A failure would spoil every parabola.
        gains[is_new] = np.where(costs < INFEASIBLE, self.cost - costs, worst)
        so_far = self.gains.max(1)
        has_improved = np.maximum(gains - so_far, 0).sum() > 1e-9 * so_far.sum()
        places, gains = np.column_stack([self.places, places]), np.column_stack([self.gains, gains])
        order = np.argsort(places, kind="stable")
        return self._replace(
            places=np.take_along_axis(places, order, 1),
            gains=np.take_along_axis(gains, order, 1),
            combined=answers.points[-1] if len(answers.points) > count else self.combined,
            improved_at=places.shape[1] if has_improved else self.improved_at,
        )

    @property
    def _is_over(self) -> bool:
        """If no axis has shown a second peak after a fair look, it needs little patience."""
        tries = self.places.shape[1]
        if tries > min(self.most, self.improved_at + self.patience):
            return True
        if tries < max(FAIR_LOOK, self.improved_at + 4):
            return False
        shoulders = np.minimum(
            np.maximum.accumulate(self.gains, 1), np.maximum.accumulate(self.gains[:, ::-1], 1)[:, ::-1]
        )
        return bool(((shoulders - self.gains).max(1) <= 1e-5 * np.ptp(self.gains, axis=1)).all())

    def _with_best(self, free: np.ndarray, axes: np.ndarray) -> np.ndarray:
        point = self.point.copy()
        point[free[axes]] = self.places[axes, self.gains[axes].argmax(1)]
        return point

    def _next_places(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """A value for each free gene, and whether it is new. The ends of an axis come first."""
        free, tries = box.low < box.high, self.places.shape[1]
        is_integer, widths = box.is_integer[free], box.widths(self.point)[free]
        if tries < 3:
            ends = np.clip(self.point[free] + (-1) ** tries * widths, box.low[free], box.high[free])
            return np.where(is_integer, ends.round(), ends), abs(ends - self.point[free]) > 0
        # No two tries are closer than the genes can resolve.
        least = np.maximum(NARROWEST * widths, 4 * box.rounding * abs(self.places).max(1))[:, None]
        least = np.where(is_integer[:, None], 0.75, least)
        middles, is_open = _easiest(self.places, self.gains, least)
        peaks, is_promising = _highest_peaks(self.places, self.gains, least)
        places = np.where(is_promising & (tries % 5 != 0), peaks, middles)
        return np.where(is_integer, places.round(), places), is_open


def _easiest(places: np.ndarray, gains: np.ndarray, least: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """STEP: on each axis, the middle of the gap where the gentlest parabola would win, and whether any is left."""
    best, gaps = gains.max(1, keepdims=True), np.diff(places)
    roots = np.sqrt(best - gains + OPTIMISM * (best - np.median(gains, 1, keepdims=True)) + 1e-300)
    difficulty = np.where(gaps > 2 * least, (roots[:, 1:] + roots[:, :-1]) / np.maximum(gaps, least), np.inf)
    axes, gap = np.arange(len(places)), difficulty.argmin(1)
    return places[axes, gap] + gaps[axes, gap] / 2, difficulty[axes, gap] < np.inf


def _highest_peaks(places: np.ndarray, gains: np.ndarray, least: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On each axis, the highest peak of a parabola over three neighbours, and whether that would beat the best."""
    a, b, c = places[:, :-2], places[:, 1:-1], places[:, 2:]
    with np.errstate(all="ignore"):
        left, right = (gains[:, 1:-1] - gains[:, :-2]) / (b - a), (gains[:, 2:] - gains[:, 1:-1]) / (c - b)
        bend = (left - right) / (c - a)
        peaks = (a + b) / 2 + left / bend / 2
        heights = gains[:, 1:-1] + bend * (peaks - b) ** 2
    is_peak = (left >= 0) & (right <= 0) & (np.minimum(abs(peaks - b), np.minimum(peaks - a, c - peaks)) > least)
    heights = np.where(is_peak & np.isfinite(heights), heights, -np.inf)
    axes, best = np.arange(len(places)), heights.argmax(1)
    return peaks[axes, best], heights[axes, best] > gains.max(1) + 1e-13 * np.ptp(gains, axis=1)
