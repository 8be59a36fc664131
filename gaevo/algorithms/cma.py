"""CMA-ES with active covariance updates. Equation numbers are those of Hansen's tutorial (2016, arXiv:1604.00772).

Samples are shaped by the covariance's Cholesky factor (Krause et al., 2016), which searches as well as its
eigenvectors do, costs a tenth as much, and needs no trip to the host.
"""

import math

import torch
from torch import Tensor

from gaevo.algorithms.base import Initial, State
from gaevo.algorithms.strategy import WIDEST, Strategy, by_rank, hansen_size
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.noise import Noise
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.settings.kinds import Positive


class CMA(Strategy):
    default_size = staticmethod(hansen_size)
    review_every = 20

    def __init__(self, space: Space, population: int, *, sigma: Positive) -> None:
        n, size = space.size, population
        require_memory(16 * n * n, space.device, f"the covariance of {n:,} genes", "Use algorithm=snes.")
        super().__init__(space, size, 8 * size * n + 16 * n * n, sigma, shared_noise=False)
        raw = [math.log((size + 1) / 2 / rank) for rank in range(1, size + 1)]  # (49)
        good, bad = [w for w in raw if w > 0], [w for w in raw if w < 0]
        mu, mu_bad = (sum(ws) ** 2 / sum(w * w for w in ws) for ws in (good, bad))
        self.c_sigma = (mu + 2) / (n + mu + 3)  # (55), with 3 for 5 as in Hansen's own pycma.
        self.damping = 1 + 2 * max(0, math.sqrt((mu - 1) / (n + 1)) - 1) + self.c_sigma
        self.c_c = (4 + mu / n) / (n + 4 + 2 * mu / n)  # (56)
        self.c_1 = 2 / ((n + 1.3) ** 2 + mu)  # (57)
        self.c_mu = min(1 - self.c_1, 2 * (0.25 + mu - 2 + 1 / mu) / ((n + 2) ** 2 + mu))  # (58)
        rate = self.c_1 + self.c_mu
        alpha = min(rate / self.c_mu, 1 + 2 * mu_bad / (mu + 2), (1 - rate) / (n * self.c_mu))  # (50) to (52)
        weights = [w / sum(good) if w > 0 else -alpha * w / sum(bad) for w in raw]  # (53)
        self.weights = torch.tensor([weights, [max(0, w) for w in weights]], dtype=torch.float64).to(space.device)
        self.total_weight = sum(weights)
        self.normal_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
        self.factor_every = max(1, int(1 / (10 * n * rate)))
        self.compiles = self.factor_every < 3  # A compiled loop would factor the covariance in every generation.

    def init(self, initial: Initial) -> State:
        state = {name: value.double() for name, value in super().init(initial).items()}
        zeros = torch.zeros_like(state["centre"])
        identity, sigma = (zeros + 1).diag(), zeros.new_full((), self.first_sigma)
        paths = {"sigma_path": zeros, "covariance_path": zeros}
        return state | paths | {"sigma": sigma, "covariance": identity, "factor": identity, "is_flat": sigma < 0}

    def sample(self, state: State, noise: Noise) -> tuple[Offspring, State]:
        normals = noise.normal(self.size).double()
        steps = normals @ state["factor"].T  # (39)
        points = Offspring(torch.Tensor.float, torch.addcmul(state["centre"], state["sigma"], steps))  # (40)
        is_due = (noise.draws.generation - 1) % self.factor_every == 0  # A bool, or in a compiled loop a tensor.
        return points, {"normals": normals, "steps": steps, "factor_is_due": is_due}

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        n, c_sigma, c_c = self.space.size, self.c_sigma, self.c_c
        normals, steps, factor, age = state["normals"], state["steps"], state["factor"], state["age"] + 1
        weights, parents = by_rank(self.weights, costs)
        step = (parents[:, None] * steps).sum(0)  # Unlike a product, it rounds the same in a batch of runs.
        centre = torch.addcmul(state["centre"], state["sigma"], step)  # (42)

        # Ties spread the weights, so the effective number of parents is worked out afresh.
        scale = parents.norm().reciprocal()
        push = math.sqrt(c_sigma * (2 - c_sigma)) * scale * (parents[:, None] * normals).sum(0)
        sigma_path = (1 - c_sigma) * state["sigma_path"] + push  # (43)
        length = sigma_path.norm() / self.normal_length
        sigma = state["sigma"] * (c_sigma / self.damping * (length - 1)).clamp(max=1).exp()  # (44)

        steady = (length < (1.4 + 2 / (n + 1)) * (2 * math.log1p(-c_sigma) * age).expm1().neg().sqrt()).double()
        path = (1 - c_c) * state["covariance_path"] + steady * math.sqrt(c_c * (2 - c_c)) * scale * step  # (45)
        weights = weights.where(weights >= 0, weights * n / normals.square().sum(1))  # (46)
        kept = 1 + self.c_1 * ((1 - steady) * c_c * (2 - c_c) - 1) - self.c_mu * self.total_weight
        covariance = (kept * state["covariance"]).addcmul_(path[:, None], path, value=self.c_1)
        covariance.addmm_(steps.T * weights, steps, alpha=self.c_mu)  # (47)
        if (is_due := state["factor_is_due"]) is not False:
            fresh, failure = torch.linalg.cholesky_ex(covariance)
            factor, sigma = fresh.where((failure == 0) & is_due, factor), sigma.masked_fill((failure != 0) & is_due, 0)
        shape = {"covariance": covariance, "factor": factor.contiguous(), "covariance_path": path}
        size = {"sigma": sigma, "sigma_path": sigma_path}
        return {"centre": centre, "age": age, "is_flat": (costs == costs[0]).all(), **shape, **size}

    def review(self, state: State) -> tuple[State, Tensor]:
        """It restarts once it has converged, or if it spreads out over a plateau."""
        spread = state["sigma"] * state["covariance"].diagonal().sqrt()
        is_visible = (spread > 1e-8 * state["centre"].abs() + 1e-20).any()  # To genomes, which are float32.
        is_adrift = state["is_flat"] & (spread > WIDEST * self.first_sigma).any()
        return state, is_adrift | ~(is_visible & (spread < 1e20).all())

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        sigma = state["sigma"]
        return {"diversity": sigma * state["covariance"].diagonal().mean().sqrt(), "mutation_strength": sigma}
