"""A quasi-Newton descent on finite differences. Under constraints, sequential quadratic programming (Powell, 1978).

A generation either probes each gene, or tries two steps along a line. Only the free real genes move.
"""

from typing import NamedTuple, Self

import numpy as np

from gaevo.algorithms.local.base import Answers, Box
from gaevo.algorithms.local.line import first_lengths, next_lengths
from gaevo.algorithms.local.quadratic import constrained_step

FIRST_STEP = 0.2  # Of the box's widths.
LEAST_SCALE = 0.2  # To which one update may shrink the whole Hessian.
SLOWEST = 1e-3  # A descent ends if its pace is below this share of its distance from the best that is known.


class Descent(NamedTuple):
    point: np.ndarray
    values: np.ndarray = np.empty(0)
    """The cost there, and then each constraint; none until it has been scored."""
    derivatives: np.ndarray = np.empty(0)
    """`[values, free genes]`, at the `previous` point."""
    previous: np.ndarray = np.empty(0)
    hessian: np.ndarray = np.empty(0)
    multipliers: np.ndarray = np.empty(0)
    penalties: np.ndarray = np.empty(0)
    """What a unit of each constraint's violation costs along the line."""
    direction: np.ndarray = np.empty(0)
    slope: float = 0.0
    """How fast the merit falls along the `direction`."""
    tries: np.ndarray = np.empty((0, 2))
    """The length and the gain of each step along the line."""
    lengths: np.ndarray = np.empty(0)
    """Those of the next tries; or none, to probe."""
    found: np.ndarray = np.empty(0)
    """The best point on the line, followed by its values."""
    is_central: bool = False
    first_cost: float = np.inf
    pace: float = np.inf
    """A running mean of each step's gain."""
    age: int = 0

    def points(self, box: Box) -> np.ndarray:
        reals = box.reals
        if len(self.lengths):
            points = np.tile(self.point, (len(self.lengths), 1))
            points[:, reals] += self.lengths[:, None] * self.direction
            return points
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
        if len(self.lengths):
            return self._tried(answers.points, values, box, best)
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
        derivatives = (values[:count] - behind[1]).T / (points[rows, reals] - behind[0])
        derivatives[~np.isfinite(derivatives)] = 0  # A gene whose probe has failed is not pushed.
        if not np.isfinite(self.values).all() or not derivatives.any():
            return None
        widths = box.widths(self.point)[reals]
        if len(self.hessian):
            change = np.append(1, self.multipliers) @ (derivatives - self.derivatives)
            hessian = _updated(self.hessian, (self.point - self.previous)[reals], change)
        else:
            hessian = np.diag((np.linalg.norm(derivatives[0] * widths) or 1) / FIRST_STEP / widths**2)
        return self._replace(derivatives=derivatives, previous=self.point, hessian=hessian)._aimed(box)

    def _aimed(self, box: Box) -> Self | None:
        reals, gradient, jacobian, constraints = box.reals, self.derivatives[0], self.derivatives[1:], self.values[1:]
        here, axes = self.point[reals], np.eye(len(reals))
        slack = np.concatenate([box.high[reals] - here, here - box.low[reals]])
        walls, slack = np.vstack([axes, -axes])[np.isfinite(slack)], slack[np.isfinite(slack)]
        # It aims a little inside, so that rounding leaves it feasible.
        wanted = constraints + 16 * box.rounding * (abs(jacobian) @ np.maximum(abs(here), box.units[reals] / 100))
        for share in (1, 0.5, 0.1, 0.01):  # Of each violation, that the step is to mend.
            limits = np.concatenate([-np.where(wanted > 0, share * wanted, wanted) * jacobian.any(1), slack])
            if solution := constrained_step(self.hessian, gradient, np.vstack([jacobian, walls]), limits):
                break
        else:
            return None
        direction, multipliers = solution[0], solution[1][: len(constraints)]
        penalties = 1.5 * multipliers
        penalties = np.maximum(penalties, (penalties + self.penalties) / 2) if len(self.penalties) else penalties
        mended = np.maximum(constraints, 0) - np.maximum(constraints + jacobian @ direction, 0)
        slope = penalties @ mended - gradient @ direction
        line = {"direction": direction, "slope": slope, "tries": np.empty((0, 2)), "found": np.empty(0)}
        aimed = self._replace(multipliers=multipliers, penalties=penalties, **line)
        aimed = aimed._replace(lengths=first_lengths(aimed._has_corner))
        is_moving = (abs(direction) > box.rounding * abs(here)).any()
        return aimed if is_moving and (slope > 0 or (constraints > 0).any()) else aimed._stuck()

    def _tried(self, points: np.ndarray, values: np.ndarray, box: Box, best: float) -> Self | None:
        gains = np.nan_to_num(self._merit(self.values) - self._merit(values), nan=-np.inf, neginf=-np.inf)
        is_best, row = gains.max() > self.tries[:, 1].max(initial=0), gains.argmax()
        found = np.append(points[row], values[row]) if is_best else self.found
        line = self._replace(tries=np.vstack([self.tries, np.column_stack([self.lengths, gains])]), found=found)
        if len(lengths := next_lengths(line.tries, self.slope, self._has_corner, is_scaled=self.age > 1)):
            return line._replace(lengths=lengths)
        if not len(line.found):
            return line._stuck()
        gain, (point, values) = line.tries[:, 1].max(), np.split(line.found, [len(self.point)])
        pace = gain if self.pace == np.inf else self.pace + (gain - self.pace) / 3
        moved = line._replace(point=point, values=values, lengths=np.empty(0), pace=pace, age=self.age + 1)
        is_hopeless = pace < SLOWEST * (self._merit(values) - best) or pace < box.rounding * abs(values[0])
        if self.age > 30 + 10 * len(box.reals) or is_hopeless:
            return None
        # Where the model's promise is far from kept, the error of one-sided differences is the likely cause.
        return moved._replace(is_central=self.is_central or (self.age > 2 and gain < 1e-3 * self.slope))

    @property
    def _has_corner(self) -> bool:
        return bool(self.multipliers.any())

    def _stuck(self) -> Self | None:
        """Central differences are more exact, and cost twice as much."""
        return None if self.is_central else self._replace(is_central=True, lengths=np.empty(0))

    def _merit(self, values: np.ndarray) -> np.ndarray:
        return values[..., 0] + np.maximum(values[..., 1:], 0) @ self.penalties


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
