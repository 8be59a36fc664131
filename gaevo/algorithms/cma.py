"""CMA-ES with active covariance updates. Equation numbers are those of Hansen's tutorial (2016, arXiv:1604.00772).

Samples are shaped by the covariance's Cholesky factor (Krause et al., 2016), which searches as well as its
eigenvectors do, costs a tenth as much, and needs no trip to the host.
"""

import math

import torch
from torch import Generator, Tensor

from gaevo.algorithms.strategy import WIDEST, Strategy, by_rank, hansen_size
from gaevo.core.devices import require_memory
from gaevo.core.offspring import Offspring
from gaevo.core.space import Space
from gaevo.settings.kinds import Positive

CHECK_EVERY = 20  # Generations between checks on whether the search has converged, and should start again.


class CMA(Strategy):
    remembered = (*Strategy.remembered, "covariance", "factor", "sigma_path", "covariance_path")
    covariance: Tensor
    factor: Tensor
    sigma_path: Tensor
    covariance_path: Tensor

    default_size = staticmethod(hansen_size)

    def __init__(self, space: Space, population: int, generator: Generator, *, sigma: Positive) -> None:
        n, size = space.size, population
        require_memory(16 * n * n, space.device, f"the covariance of {n:,} genes", "Use algorithm=snes.")
        super().__init__(space, size, 8 * size * n + 16 * n * n, generator, shared_noise=False)
        self.first_sigma = sigma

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
        self.weights = torch.tensor(weights, dtype=torch.float64).to(space.device)
        self.total_weight = sum(weights)
        self.normal_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
        self.factor_every = max(1, int(1 / (10 * n * rate)))
        self.start()

    def starting_state(self) -> dict[str, Tensor]:
        state = {name: value.double() for name, value in super().starting_state().items()}
        zeros = torch.zeros_like(state["centre"])
        identity, sigma = (zeros + 1).diag(), zeros.new_full((), self.first_sigma)
        paths = {"sigma_path": zeros, "covariance_path": zeros}
        return state | paths | {"sigma": sigma, "covariance": identity, "factor": identity}

    def sample(self) -> Offspring:
        self._draws = self.noise.normal(self.size).double()
        self._steps = self._draws @ self.factor.T  # (39)
        return Offspring(torch.Tensor.float, torch.addcmul(self.centre, self.sigma, self._steps))  # (40)

    def update(self, costs: Tensor) -> None:
        n, c_sigma, c_c = self.space.size, self.c_sigma, self.c_c
        weights = by_rank(self.weights, costs)
        parents = by_rank(self.weights.clamp(min=0), costs)
        step = parents @ self._steps
        self.centre = torch.addcmul(self.centre, self.sigma, step)  # (42)

        # Ties spread the weights, so the effective number of parents is worked out afresh.
        scale = parents.norm().reciprocal()
        push = math.sqrt(c_sigma * (2 - c_sigma)) * scale * (parents @ self._draws)
        self.sigma_path = (1 - c_sigma) * self.sigma_path + push  # (43)
        length = self.sigma_path.norm() / self.normal_length
        self.sigma = self.sigma * (c_sigma / self.damping * (length - 1)).clamp(max=1).exp()  # (44)

        steady = (length < (1.4 + 2 / (n + 1)) * (1 - (1 - c_sigma) ** (2 * self.age)).sqrt()).double()
        path = (1 - c_c) * self.covariance_path + steady * math.sqrt(c_c * (2 - c_c)) * scale * step  # (45)
        weights = weights.where(weights >= 0, weights * n / self._draws.square().sum(1))  # (46)
        kept = 1 + self.c_1 * ((1 - steady) * c_c * (2 - c_c) - 1) - self.c_mu * self.total_weight
        covariance = (kept * self.covariance).addr_(path, path, alpha=self.c_1)
        self.covariance = covariance.addmm_(self._steps.T * weights, self._steps, alpha=self.c_mu)  # (47)
        self.covariance_path = path

        if self.generation % self.factor_every == 0:
            factor, failure = torch.linalg.cholesky_ex(self.covariance)
            self.factor, self.sigma = factor.where(failure == 0, self.factor), self.sigma.where(failure == 0, 0)
        if self.generation % CHECK_EVERY == 0:
            spread = self.sigma * self.covariance.diagonal().sqrt()
            visible = (spread > 1e-8 * self.centre.abs() + 1e-20).any()  # To genomes, which are float32.
            adrift = (costs == costs[0]).all() & (spread > WIDEST * self.first_sigma).any()
            self.restart_where(adrift | ~(visible & (spread < 1e20).all()))

    def statistics(self) -> dict[str, Tensor]:
        return {"diversity": self.sigma * self.covariance.diagonal().mean().sqrt(), "mutation_strength": self.sigma}
