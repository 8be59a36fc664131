"""A quasi-Newton descent on finite differences. Under constraints, sequential quadratic programming (Powell, 1978).

A generation either probes each gene, or tries one step along a line. Only the free real genes move.
"""

from typing import NamedTuple, Self

import numpy as np

from gaevo.algorithms.local.base import Answers, Box
from gaevo.algorithms.local.quadratic import constrained_step

FIRST_STEP = 0.2  # Of the box's widths.
LEAST_SCALE = 0.2  # To which one update may shrink the whole Hessian.
MOST_TRIES = 8  # Along one line.
CLOSE_ENOUGH = 0.1  # A line is left once its parabola promises no more than this share of the gain so far.
HOPELESS = 1e-3  # A descent ends if its pace is below this share of its distance from the best that is known.


class Descent(NamedTuple):
    point: np.ndarray
    values: np.ndarray = np.empty(0)
    """The cost there, and then each constraint; none until it has been scored."""
    slopes: np.ndarray = np.empty(0)
    """`[values, free genes]`, at the `previous` point."""
    previous: np.ndarray = np.empty(0)
    hessian: np.ndarray = np.empty(0)
    multipliers: np.ndarray = np.empty(0)
    penalties: np.ndarray = np.empty(0)
    """What a unit of each constraint's violation costs along the line."""
    direction: np.ndarray = np.empty(0)
    descent: float = 0.0
    """How fast the merit falls along the `direction`."""
    tries: np.ndarray = np.empty((0, 2))
    """The length and the gain of each step along the line."""
    length: float = 0.0
    """That of the next try; or 0, to probe."""
    found: np.ndarray = np.empty(0)
    """The best point on the line, followed by its values."""
    is_central: bool = False
    first_cost: float = np.inf
    pace: float = np.inf
    """A running mean of each step's gain."""
    age: int = 0

    def points(self, box: Box) -> np.ndarray:
        reals = box.reals
        if self.length:
            point = self.point.copy()
            point[reals] += self.length * self.direction
            return point[None]
        here, low, high = self.point[reals], box.low[reals], box.high[reals]
        sizes = np.where(
            box.is_bounded[reals], np.clip(abs(here), box.units[reals] / 100, box.units[reals]), abs(here) + 1
        )
        steps = np.maximum(sizes * box.rounding ** (1 / 3 if self.is_central else 1 / 2), 8 * box.rounding * abs(here))
        probes = np.tile(self.point, (len(reals) * (1 + self.is_central) + (not len(self.values)), 1))
        rows = np.arange(len(reals))
        if self.is_central:
            probes[rows, reals], probes[rows + len(reals), reals] = here + steps, here - steps
        else:
            probes[rows, reals] += np.where((here + steps > high) & (high - here < here - low), -steps, steps)
        return probes

    def told(self, answers: Answers, box: Box, best: float) -> Self | None:
        """The next state, or None at the end. `best` is the lowest cost that any search has found."""
        values = np.column_stack([answers.raw_costs, answers.constraints])
        if len(self.values) and values.shape[1] != len(self.values):  # A failure may come with no constraints.
            values = np.full((len(values), len(self.values)), np.inf)
        with np.errstate(all="ignore"):
            if self.length:
                return self._tried(answers.points[0], values[0], box, best)
            scored = self
            if not len(self.values):
                scored = self._replace(point=answers.points[-1], values=values[-1], first_cost=values[-1, 0])
            try:
                return scored._probed(answers.points, values, box)
            except np.linalg.LinAlgError:
                return None

    def _probed(self, points: np.ndarray, values: np.ndarray, box: Box) -> Self | None:
        reals, count = box.reals, len(box.reals)
        rows = np.arange(count)
        behind = (points[rows + count, reals], values[count:]) if self.is_central else (self.point[reals], self.values)
        slopes = (values[:count] - behind[1]).T / (points[rows, reals] - behind[0])
        slopes[~np.isfinite(slopes)] = 0  # A gene whose probe has failed is not pushed.
        if not np.isfinite(self.values).all() or not slopes.any():
            return None
        widths = box.widths(self.point)[reals]
        if len(self.hessian):
            change = np.append(1, self.multipliers) @ (slopes - self.slopes)
            hessian = _updated(self.hessian, (self.point - self.previous)[reals], change)
        else:
            hessian = np.diag((np.linalg.norm(slopes[0] * widths) or 1) / FIRST_STEP / widths**2)
        return self._replace(slopes=slopes, previous=self.point, hessian=hessian)._aimed(box)

    def _aimed(self, box: Box) -> Self | None:
        reals, gradient, jacobian, constraints = box.reals, self.slopes[0], self.slopes[1:], self.values[1:]
        here, axes = self.point[reals], np.eye(len(reals))
        room = np.concatenate([box.high[reals] - here, here - box.low[reals]])
        walls, room = np.vstack([axes, -axes])[np.isfinite(room)], room[np.isfinite(room)]
        # It aims a little inside, so that rounding leaves it feasible.
        wanted = constraints + 16 * box.rounding * (abs(jacobian) @ np.maximum(abs(here), box.units[reals] / 100))
        for share in (1, 0.5, 0.1, 0.01):  # Of each violation, that the step is to mend.
            limits = np.concatenate([-np.where(wanted > 0, share * wanted, wanted) * jacobian.any(1), room])
            if solution := constrained_step(self.hessian, gradient, np.vstack([jacobian, walls]), limits):
                break
        else:
            return None
        direction, multipliers = solution[0], solution[1][: len(constraints)]
        penalties = 1.5 * multipliers
        penalties = np.maximum(penalties, (penalties + self.penalties) / 2) if len(self.penalties) else penalties
        mended = np.maximum(constraints, 0) - np.maximum(constraints + jacobian @ direction, 0)
        descent = penalties @ mended - gradient @ direction
        line = {"direction": direction, "descent": descent, "tries": np.empty((0, 2)), "found": np.empty(0)}
        aimed = self._replace(multipliers=multipliers, penalties=penalties, length=1.0, **line)
        is_moving = (abs(direction) > box.rounding * abs(here)).any()
        return aimed if is_moving and (descent > 0 or (constraints > 0).any()) else aimed._stuck()

    def _tried(self, point: np.ndarray, values: np.ndarray, box: Box, best: float) -> Self | None:
        gain = np.nan_to_num(self._merit(self.values) - self._merit(values), nan=-np.inf, neginf=-np.inf)
        is_best = gain > self.tries[:, 1].max(initial=0)
        line = self._replace(
            tries=np.vstack([self.tries, [self.length, gain]]),
            found=np.append(point, values) if is_best else self.found,
        )
        if len(line.tries) < MOST_TRIES and (length := line._next_length()):
            return line._replace(length=length)
        if not len(line.found):
            return line._stuck()
        gain, (point, values) = line.tries[:, 1].max(), np.split(line.found, [len(point)])
        pace = gain if self.pace == np.inf else self.pace + (gain - self.pace) / 3
        moved = line._replace(point=point, values=values, length=0.0, pace=pace, age=self.age + 1)
        is_hopeless = pace < HOPELESS * (self._merit(values) - best) or pace < box.rounding * abs(values[0])
        if self.age > 30 + 10 * len(box.reals) or is_hopeless:
            return None
        # Where the model's promise is far from kept, the error of one-sided differences is the likely cause.
        return moved._replace(is_central=self.is_central or (self.age > 2 and gain < 1e-3 * self.descent))

    def _next_length(self) -> float:
        """By a parabola through what is known of the line; or 0, if no more tries are worth their cost."""
        lengths, gains = self.tries.T
        length, gain = self.tries[gains.argmax()]
        if gain <= 0:
            length, gain = self.tries[-1]
            peak = self.descent * length**2 / 2 / (self.descent * length - gain)
            return (
                float(np.clip(np.nan_to_num(peak), length / 10, length / 2)) if len(lengths) < 5 or self.age < 2 else 0
            )
        if len(self.values) > 1 and self.multipliers.any():  # The merit has a corner there.
            return 0
        if len(lengths) == 1:
            slope, bend = self.descent, (self.descent * length - gain) / length**2
        else:
            near = np.argsort(abs(np.append(lengths, 0) - length))[:3]
            (a, b, c), (u, v, w) = np.append(lengths, 0)[near], np.append(gains, 0)[near]
            bend = -((w - v) / (c - b) - (v - u) / (b - a)) / (c - a)
            slope = (v - u) / (b - a) + bend * (a + b)
        peak = np.clip(slope / 2 / bend, length / 10, 10 * length) if bend > 0 else 4 * length
        promise = slope * (peak - length) - bend * (peak**2 - length**2)
        is_new = abs(lengths - peak).min() > length / 20
        return float(peak) if is_new and promise > CLOSE_ENOUGH * gain else 0

    def _stuck(self) -> Self | None:
        """Central differences are more exact, and cost twice as much."""
        return None if self.is_central else self._replace(is_central=True, length=0.0)

    def _merit(self, values: np.ndarray) -> float:
        return values[0] + self.penalties @ np.maximum(values[1:], 0)


def _updated(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS. Powell's damping keeps it positive definite, and Oren's scaling lets it soften as fast as it stiffens."""
    expected = hessian @ step
    curvature, found = step @ expected, step @ change
    if not curvature > 0:
        return hessian
    if found < 0.01 * curvature:
        change = expected + (change - expected) * 0.9 * curvature / (curvature - found)
    scale = np.clip(step @ change / curvature, LEAST_SCALE, 1)
    return scale * (hessian - np.outer(expected, expected) / curvature) + np.outer(change, change) / (step @ change)
