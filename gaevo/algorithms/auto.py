"""What `algorithm=auto` chooses. A run stores the choice, so a later release resumes it with the same algorithm."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gaevo.algorithms import cma, portfolio
from gaevo.algorithms.strategy import hansen_size
from gaevo.core.evaluation import Measure
from gaevo.core.space import Segment, Space

FEW_VALUES = 8  # An integer gene with no more than these has no slope worth following.
MOST_FOR_GA = 2000  # Weights.
TINY_POLICY = 100
MOST_FOR_ARS = 20_000


class Task(NamedTuple):
    """What is known of a search before it begins."""

    space: Space
    noisy: bool
    objectives: int = 1
    calls: float = math.inf
    """The budget."""
    one_by_one: bool = False
    """Whether each individual takes a call of its own, so that a larger population is never free."""
    actions: str | None = None
    """Their kind, "discrete" or "continuous", if the genes are a policy that sees normalised observations."""
    fitness: Measure = Measure("cost", maximise=False)
    descriptors: Mapping[str, Sequence[float]] = {}
    """The range of each, where the problem knows them."""
    starts: int = 0
    """How many genomes the user has given to start from."""

    def affordable(self, size: int, least: int = 8, islands: int = 1) -> int:
        """That population, or a smaller one if the budget would leave it too few generations."""
        return int(min(size, max(least, 1.5 * math.sqrt(self.calls) / islands)))


class Choice(NamedTuple):
    algorithm: dict[str, Any]
    """As `evolve` takes it."""
    reason: str
    population: int | None = None
    generations: int | None = None
    """How many it needs, if that is not the usual number."""


def choose(task: Task, counts_generations: bool, is_fixed: bool) -> Choice:
    """With `is_fixed`, generations must keep their size, as when the user has set that."""
    space, genes = task.space, f"{task.space.size:,} gene{'s' * (task.space.size > 1)}"
    if task.objectives > 1:
        operators = {"crossover": "order", "mutation": "rearrange"} if space.is_permutation else {}
        return Choice({"name": "nsga2", **operators}, f"for {task.objectives} objectives")
    if task.actions and space.size <= MOST_FOR_ARS:
        return _for_policy(task)
    if space.is_network:
        return Choice({"name": "ga" if space.size <= MOST_FOR_GA else "low_rank_es"}, f"for {space.size:,} weights")
    if space.is_permutation:
        return _for_permutation(task)
    if space.discrete and not any(map(_has_slope, space.segments)):
        return Choice({"name": "ga"}, f"for {genes} with few values or no order")
    if task.noisy and not space.all_bounded:  # It looks further afield, where noise hides the slope at the start.
        return Choice({"name": "ga"}, f"for a noisy score of {genes} with open bounds")
    if task.noisy:  # A larger population averages more of the noise away.
        usual = hansen_size(space.size)
        size = 2 * int(max(usual, min(task.calls / 200, 128 if counts_generations else 4 * usual)) // 2)
        return Choice({"name": "cma", "restarts": "plain", "sigma": 0.2}, f"for a noisy score of {genes}", size)
    integers = sum(segment.size for segment in space.segments if segment.kind == "integer")
    if 2 * integers > space.size and (is_fixed or 200 * space.size <= task.calls < math.inf):
        return Choice({"name": "de", "shrink": not is_fixed}, f"for {genes}, most of which are discrete")
    # Where the limit is on generations, a larger population gets more out of each.
    size_or_none = task.affordable(128) if counts_generations else None
    if is_fixed:
        return Choice({"name": "cma", "restarts": "plain"}, f"for {genes} and a fixed population", size_or_none)
    if space.size > portfolio.MOST_GENES or task.calls < 3 * space.size:
        generations = min(20_000, 10 * space.size)
        return Choice(
            {"name": "cma", "diagonal": True, "restarts": "bipop"},
            f"in its diagonal form, for {genes}",
            size_or_none,
            generations,
        )
    reason = f"for an exact score of {genes}: descents, scans along the axes, and CMA-ES with restarts"
    return Choice({"name": "portfolio", "overlap": counts_generations}, reason, size_or_none)


def _for_policy(task: Task) -> Choice:
    """The first steps move each unit by about a quarter. A tiny network needs far larger weights than that."""
    layers = [segment for segment in task.space.segments if len(segment.shape) > 1]
    widest = max((math.prod(x.shape[1:]) for x in layers), default=1)
    reason = f"for a policy of {task.space.size:,} weights"
    is_tiny = len(layers) > 1 and task.space.size <= TINY_POLICY
    sigma = 2.0 if is_tiny else round(0.25 / math.sqrt(widest), 4)
    if task.space.size > cma.MOST_FULL:
        return Choice({"name": "ars", "sigma": sigma}, reason, 64)
    # A choice depends on the weights' direction alone, and once that is roughly right, luck is most of what is left.
    settling = {"least_sigma": sigma, "settle_after": 55} if task.actions == "discrete" and len(layers) == 1 else {}
    return Choice({"name": "cma", "sigma": sigma, "least_sigma": sigma / 2, "average": True} | settling, reason, 24)


def _for_permutation(task: Task) -> Choice:
    """Few moves are gains, so an exact score is best served by breeding from the very best, and by restarts."""
    genes = task.space.size
    if task.noisy:
        return Choice({"name": "ga"}, f"for a noisy score of a permutation of {genes:,}")
    size = task.affordable(32 if task.one_by_one else 128)
    moves = math.ceil(genes**2 / size)  # Generations that try each move about once.
    greedy = {"elites": 1, "selection": {"share": 2 / size}, "restart_after": 20 + 3 * moves, "restart_gain": 0}
    generations = min(20_000, max(200, 40 * moves))
    return Choice({"name": "ga", **greedy}, f"for a permutation of {genes:,}", size, generations)


def _has_slope(segment: Segment) -> bool:
    return segment.is_ordered and segment.bounds is not None and segment.bounds[1] - segment.bounds[0] >= FEW_VALUES
