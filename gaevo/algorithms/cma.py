"""CMA-ES with active covariance updates. Equation numbers are those of Hansen's tutorial (2016, arXiv:1604.00772).

Samples are shaped by the covariance's Cholesky factor (Krause et al., 2016), which searches as well as its
eigenvectors do, costs a tenth as much, and needs no trip to the host. The diagonal form is Ros and Hansen's (2008).

After `settle_after` generations the distribution keeps its shape, and its centre takes the steps of ARS. Ranks take no
notice of how bad a rare disaster is, and those steps do.
"""

import math
from functools import cache
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from gaevo.algorithms import bipop
from gaevo.algorithms.base import Initial, State
from gaevo.algorithms.strategy import WIDEST, Strategy, averaged, by_rank, hansen_size, sizes_or_ranks
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.core.tracing import untraced
from gaevo.settings.kinds import Count, NonNegative, Positive

MOST_FULL = 1000  # Genes, for which `diagonal=auto` learns the whole covariance.
WIDENING = 4  # Of the steps, at each review on a plateau.
FINEST = 1e-11  # Of a gene. Smaller steps are not worth their evaluations, even in float64.
SETTLED_RATE = 2.0
LEAST_STEP = 0.2  # The most that the spread of an integer gene is held up to, in its own units.


class Rates(NamedTuple):
    """What follows from the numbers of genes and of individuals."""

    weights: Tensor
    """`[2, P]`, by rank: those for the covariance, and those for the centre."""
    total_weight: float
    c_sigma: float
    damping: float
    c_c: float
    c_1: float
    c_mu: float
    factor_every: int


@cache  # None is ever dropped, since a CUDA graph may go on reading it.
@untraced()
def rates_for(n: int, size: int, is_diagonal: bool, device: torch.device) -> Rates:
    raw = [math.log((size + 1) / 2 / rank) for rank in range(1, size + 1)]  # (49)
    good, bad = [w for w in raw if w > 0], [w for w in raw if w < 0]
    mu, mu_bad = (sum(ws) ** 2 / sum(w * w for w in ws) for ws in (good, bad))
    c_sigma = (mu + 2) / (n + mu + 3)  # (55), with 3 for 5 as in Hansen's own pycma.
    damping = 1 + 2 * max(0, math.sqrt((mu - 1) / (n + 1)) - 1) + c_sigma
    haste = (n + 2) / 3 if is_diagonal else 1  # There is that much less to learn.
    c_c = (4 + mu / n) / (n + 4 + 2 * mu / n)  # (56)
    c_1 = haste * 2 / ((n + 1.3) ** 2 + mu)  # (57)
    c_mu = min(1 - c_1, haste * 2 * (0.25 + mu - 2 + 1 / mu) / ((n + 2) ** 2 + mu))  # (58)
    rate = c_1 + c_mu
    alpha = min(rate / c_mu, 1 + 2 * mu_bad / (mu + 2), (1 - rate) / (n * c_mu))  # (50) to (52)
    weights = [w / sum(good) if w > 0 else -alpha * w / sum(bad) for w in raw]  # (53)
    with torch.inference_mode(False):
        table = torch.tensor([weights, [max(0, w) for w in weights]], dtype=torch.float64).to(device)
    return Rates(table, sum(weights), c_sigma, damping, c_c, c_1, c_mu, max(1, int(1 / (10 * n * rate))))


class CMA(Strategy):
    """The population is as long as the state's `last_costs`. A diagonal `covariance` and `factor` are vectors."""

    default_size = staticmethod(hansen_size)
    review_every = 10

    def __init__(
        self,
        space: Space,
        population: int,
        *,
        sigma: Positive,
        restarts: Literal["bipop", "plain"],
        diagonal: bool | Literal["auto"],
        least_sigma: NonNegative = 0,
        restart_every: Count | None = None,
        average: bool = False,
        settle_after: Count | None = None,
    ) -> None:
        n = space.size
        self.is_diagonal, self.grows = n > MOST_FULL if diagonal == "auto" else diagonal, restarts == "bipop"
        floats = 16 * n * (1 if self.is_diagonal else n)
        require_memory(floats, space.device, f"the covariance of {n:,} genes", "Set algorithm.diagonal=true.")
        super().__init__(space, population, 8 * population * n + floats, sigma, shared_noise=False)
        self.normal_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
        # A compiled loop would factor the covariance in every generation.
        self.compiles = self._rates(population).factor_every < 3
        self.least_sigma, self.restart_every, self.averages = least_sigma, restart_every, average
        self.settle_after = settle_after
        self.widest = WIDEST * sigma
        """The spread on a plateau at which it gives up, and restarts."""
        self.least_spread = None
        if integers := sum(segment.size for segment in space.segments if segment.kind == "integer"):
            # Otherwise it would never change again. With this, about one child in three has another integer.
            step = min(LEAST_STEP, -0.5 / torch.special.ndtri(torch.tensor(1 / 6 / integers)).item())
            self.least_spread = (step * (space.is_integer & (space.low < space.high)) / space.units).double()

    def init(self, initial: Initial) -> State:
        centre = initial(1)[0].double() / self.space.units
        return self.started(centre, self.size, self.first_sigma) | bipop.first_books(centre)

    def started(self, centre: Tensor, size: int, sigma: float, scales: Tensor | None = None) -> State:
        """The state of a new run, without the books of those before. `scales` stretch its first steps."""
        zeros, number = torch.zeros_like(centre), centre.new_zeros(())
        factor = zeros + 1 if scales is None else scales
        factor = factor if self.is_diagonal else factor.diag()
        shape = {"covariance": factor.square(), "factor": factor, "covariance_path": zeros}
        progress = {"age": number, "last_costs": centre.new_full((size,), math.inf)}
        progress |= {"average": centre} if self.averages else {}
        return {"centre": centre, "sigma": number + sigma, "sigma_path": zeros, **shape, **progress}

    def sample(self, state: State, noise: Noise) -> tuple[Offspring, State]:
        size, dtype = self._size(state), self.space.dtype
        normals = noise.normal(size).double()
        if self.settle_after:
            mirrored = torch.cat([normals[: size - size // 2], -normals[: size // 2]])
            normals = mirrored.where(state["age"] >= self.settle_after, normals)
        steps = normals * state["factor"] if self.is_diagonal else normals @ state["factor"].T  # (39)
        points = torch.addcmul(state["centre"], state["sigma"], steps)  # (40)
        is_due = (noise.draws.generation - 1) % self._rates(size).factor_every == 0  # In a compiled loop, a tensor.
        notes = {"normals": normals, "steps": steps, "factor_is_due": is_due}
        return Offspring(lambda rows: rows.to(dtype, copy=True), points), notes

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        after = self._adapted(state, costs)
        if self.settle_after:
            settled = state | {name: after[name] for name in ("age", "last_costs")} | _plain_step(state, costs)
            after = {name: settled[name].where(state["age"] >= self.settle_after, x) for name, x in after.items()}
        if self.averages:
            after["average"] = averaged(state["average"], after["centre"], after["age"])
        return after

    def _adapted(self, state: State, costs: Tensor) -> State:
        n, rates = self.space.size, self._rates(len(costs))
        normals, steps, age, c_sigma, c_c = state["normals"], state["steps"], state["age"] + 1, rates.c_sigma, rates.c_c
        weights, parents = by_rank(rates.weights, costs)
        step = (parents[:, None] * steps).sum(0)  # Unlike a product, it rounds the same in a batch of runs.
        centre = torch.addcmul(state["centre"], state["sigma"], step)  # (42)

        # Ties spread the weights, so the effective number of parents is worked out afresh.
        scale = parents.norm().reciprocal()
        push = math.sqrt(c_sigma * (2 - c_sigma)) * scale * (parents[:, None] * normals).sum(0)
        sigma_path = (1 - c_sigma) * state["sigma_path"] + push  # (43)
        length = sigma_path.norm() / self.normal_length
        sigma = state["sigma"] * (c_sigma / rates.damping * (length - 1)).clamp(max=1).exp()  # (44)

        steady = (length < (1.4 + 2 / (n + 1)) * (2 * math.log1p(-c_sigma) * age).expm1().neg().sqrt()).double()
        path = (1 - c_c) * state["covariance_path"] + steady * math.sqrt(c_c * (2 - c_c)) * scale * step  # (45)
        weights = weights.where(weights >= 0, weights * n / normals.square().sum(1))  # (46)
        kept = 1 + rates.c_1 * ((1 - steady) * c_c * (2 - c_c) - 1) - rates.c_mu * rates.total_weight
        shape = self._reshaped(state, kept * state["covariance"], path, weights, sigma, rates)
        if self.least_sigma:
            variances = shape["covariance"] if self.is_diagonal else shape["covariance"].diagonal()
            least = self.least_sigma * variances.mean().rsqrt()
            shape["sigma"] = shape["sigma"].maximum(least).where(shape["sigma"] > 0, 0)
        progress = {"age": age, "last_costs": costs.double(), **bipop.books_in(state)}
        return {"centre": centre, "sigma_path": sigma_path, "covariance_path": path, **shape, **progress}

    def review(self, state: State) -> tuple[State, Tensor]:
        """It restarts once it has converged, or if it spreads out over a plateau."""
        if "last_costs" not in state:  # It is from a checkpoint that has none.
            state = state | {"last_costs": torch.arange(self.size).to(state["centre"])}
        spread, costs = self.spread(state), state["last_costs"]
        sizes, rounding = state["centre"].abs(), torch.finfo(self.space.dtype).eps / 12
        is_visible = (spread > rounding * sizes + FINEST * sizes.clamp(max=1) + 1e-20).any()
        is_flat = (costs == costs[0]).all()
        is_adrift = is_flat & (spread > self.widest).any()
        books, is_spent = bipop.reviewed(bipop.first_books(state["centre"]) | state, self.space.size)
        # On a plateau there is nothing to learn but that the slope lies further out.
        widens = is_flat & (costs[0] < math.inf) & (books["runs.median"] >= books["runs.first_median"])
        wider = state["sigma"] * (1.1 * self.widest / spread.max()).clamp(1, WIDENING)
        state = state | books | {"sigma": wider.where(widens, state["sigma"])}
        is_old = state["age"] >= (self.restart_every or math.inf)
        return state, is_old | is_adrift | ~(is_visible & (spread < 1e20).all()) | (is_spent & (not self.noisy))

    def restart(self, state: State, initial: Initial) -> State:
        books, size, share = bipop.next_run(state, self.size, self.space.size)
        size, share = (size, share) if self.grows else (self.size, 1)
        return self.started(initial(1)[0].double() / self.space.units, size, share * self.first_sigma) | books

    def most_rows(self, state: State) -> int:
        return 2 * self.size * 2 ** int(state.get("runs.doublings", 0)) if self.grows else self.size

    def spread(self, state: State) -> Tensor:
        """Each gene's standard deviation, in `Space.units`."""
        return state["sigma"] * (state["covariance"] if self.is_diagonal else state["covariance"].diagonal()).sqrt()

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        return {"diversity": self.spread(state).square().mean().sqrt(), "mutation_strength": state["sigma"]}

    def _reshaped(
        self, state: State, kept: Tensor, path: Tensor, weights: Tensor, sigma: Tensor, rates: Rates
    ) -> State:
        """(47), from the part of the covariance that is `kept`."""
        steps, factor = state["steps"], state["factor"]
        least = None if self.least_spread is None else (self.least_spread / sigma).square()
        if self.is_diagonal:
            covariance = kept + rates.c_1 * path.square() + rates.c_mu * (weights[:, None] * steps.square()).sum(0)
            covariance = covariance if least is None else covariance.maximum(least)
            return {"covariance": covariance, "factor": covariance.sqrt(), "sigma": sigma}
        covariance = kept.addcmul_(path[:, None], path, value=rates.c_1)
        covariance.addmm_(steps.T * weights, steps, alpha=rates.c_mu)
        if least is not None:
            covariance = covariance + (least - covariance.diagonal()).clamp(min=0).diag()
        shape = {"covariance": covariance, "factor": factor.contiguous(), "sigma": sigma}
        return shape if state["factor_is_due"] is False else factored(shape, state["factor_is_due"])

    def _size(self, state: State) -> int:
        return len(state["last_costs"]) if "last_costs" in state else self.size

    def _rates(self, size: int) -> Rates:
        return rates_for(self.space.size, size, self.is_diagonal, self.space.device)


def factored(state: State, is_due: Tensor | bool = True) -> State:
    """With the `factor` of its full `covariance`. If that fails, `sigma` is 0, which means a restart."""
    fresh, failure = torch.linalg.cholesky_ex(state["covariance"])
    factor = fresh.where((failure == 0) & is_due, state["factor"]).contiguous()
    return state | {"factor": factor, "sigma": state["sigma"].masked_fill((failure != 0) & is_due, 0)}


def _plain_step(state: State, costs: Tensor) -> State:
    """Away from each sample, by how many standard deviations its cost lies above the mean."""
    excess = (sizes := sizes_or_ranks(costs)) - sizes.mean()
    weights = excess / excess.square().mean().sqrt().clamp(min=1e-300)
    return {"centre": state["centre"] - SETTLED_RATE * state["sigma"] * (weights[:, None] * state["steps"]).mean(0)}
