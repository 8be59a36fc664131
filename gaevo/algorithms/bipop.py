"""When a run of CMA-ES is spent, and what the next one is like (BIPOP; Hansen, 2009).

Runs whose population doubles each time share the evaluations equally with short ones, whose first steps are smaller.
The books are the entries of the state that begin with `runs.`.
"""

import math

from torch import Tensor

from gaevo.algorithms.base import State
from gaevo.core.constraints import is_infeasible

MOST_DOUBLINGS = 9
MOST_NUMBERS = 2**22  # In a population that has grown.
ROUNDING = 1e-12  # Of a cost.
HOPELESS = 0.03  # A run ends if its costs lie within this share of its distance from an earlier run's.
GOLDEN, SILVER = (math.sqrt(5) - 1) / 2, math.sqrt(2) - 1  # Their multiples spread out evenly, and need no draws.


def first_books(like: Tensor) -> State:
    zero, unknown = like.new_zeros(()), like.new_full((), math.inf)
    counts = dict.fromkeys(["count", "doublings", "is_small", "spent_large", "spent_small", "improved_at"], zero)
    costs = dict.fromkeys(["best_before", "first_median", "median"], unknown)
    return {f"runs.{name}": value for name, value in (counts | costs).items()}


def books_in(state: State) -> State:
    return {name: value for name, value in state.items() if name.startswith("runs.")}


def reviewed(state: State, genes: int) -> tuple[State, Tensor]:
    """The books, and whether the run is spent, if its costs are exact."""
    ordered, age = state["last_costs"].sort().values, state["age"]
    best, median = ordered[0], ordered[len(ordered) // 2]
    improved_at = age.where(median < state["runs.median"], state["runs.improved_at"])
    first = state["runs.first_median"].where(state["runs.median"] < math.inf, median)
    behind = (best - state["runs.best_before"]).clamp(min=0).masked_fill(is_infeasible(best), 0)
    # A run that has never made progress is on a plateau, and has not converged.
    has_converged = (median - best <= ROUNDING * best.abs() + HOPELESS * behind) & (median < first)
    has_stalled = age - improved_at > 30 + 30 * genes / len(ordered) + age / 4
    books = {"runs.median": median.minimum(state["runs.median"]), "runs.first_median": first}
    return books_in(state) | books | {"runs.improved_at": improved_at}, has_converged | has_stalled


def next_run(state: State, first_size: int, genes: int, small_share: float = 1.0) -> tuple[State, int, float]:
    """The books for it, its population, and its first steps as a share of the usual ones."""
    books = {name.removeprefix("runs."): value.item() for name, value in books_in(state).items()}
    books["spent_small" if books["is_small"] else "spent_large"] += state["age"].item() * len(state["last_costs"])
    books["best_before"] = min(books["best_before"], state["last_costs"].min().item())
    books |= {"count": books["count"] + 1, "improved_at": 0, "first_median": math.inf, "median": math.inf}
    books["is_small"] = books["doublings"] > 0 and books["spent_small"] < small_share * books["spent_large"]
    if books["is_small"]:
        size = int(first_size * 2 ** ((books["doublings"] - 1) * (books["count"] * GOLDEN % 1) ** 2))
        share = 10 ** (-2 * (books["count"] * SILVER % 1))
    else:
        most = min(MOST_DOUBLINGS, max(0, int(math.log2(MOST_NUMBERS / first_size / genes))))
        books["doublings"] = min(most, books["doublings"] + 1)
        size, share = first_size * 2 ** int(books["doublings"]), 1.0
    like = state["centre"]
    return {f"runs.{name}": like.new_full((), float(x)) for name, x in books.items()}, size, share
