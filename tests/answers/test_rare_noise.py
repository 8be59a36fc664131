import random

import numpy as np
import pytest
import torch
from everything import Homing, assert_same, custom, needs

import gaevo

DRAWS = {
    "torch": torch.rand,
    "numpy": lambda count: torch.tensor(np.random.rand(count)),
    "python": lambda count: torch.tensor([random.random() for _ in range(count)]),
}


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("source", DRAWS)
def test_a_seed_reproduces_noise_that_the_first_try_missed_and_the_report_is_honest(evolve, source, batched):
    def sparse(x):
        x = x.view(-1, 2)
        wins = DRAWS[source](len(x)) < 0.5 * (x[:, 0] > 2) * x[:, 1].sigmoid()
        return wins.float() if batched else wins.item()

    problem = custom(sparse, maximise=True, genes=2, batched=batched)
    settings = {"population": 64, "validate_every": 3}
    first = evolve(problem, **settings, generations=24)
    assert first.objective_error > 0 and first.validation < 1 and "noisy" in first.notices[-1]
    stopped = evolve(problem, **settings, generations=7)
    assert_same(gaevo.resume(stopped, generations=24, problem={"fitness": sparse}), first)


def test_a_function_that_draws_but_is_exact_stays_exact(evolve):
    result = evolve(custom(lambda x: x[:, 0].abs() + 0 * torch.rand(1), maximise=False, genes=1), generations=30)
    assert result.objective_error == 0 and "noisy" not in str(result.notices)


class Gusty(Homing):
    def step(self, state, action):
        return super().step((state[0] + torch.randn(state[0].shape[1]),), action)


@pytest.mark.parametrize(
    "keywords",
    [
        {"problem": "xor", "algorithm.mutation": lambda children: children + torch.randn_like(children)},
        {"problem": "function", "init": lambda count: torch.tensor(np.random.randn(count, 10))},
        {"problem": "episodes", **needs("episodes"), "problem.environment": Gusty},
        {"problem": "table", **needs("table"), "problem.metric": gaevo.maximise(lambda p, y: torch.rand(len(p)))},
    ],
    ids=["operator", "init", "environment", "metric"],
)
def test_any_code_of_yours_may_draw_from_the_global_generators(evolve, keywords):
    state = torch.get_rng_state()
    first = evolve(**keywords, generations=12)
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(1), np.random.rand()
    assert_same(evolve(**keywords, generations=12), first)


def test_a_callback_draws_from_them_as_it_would_alone(evolve):
    torch.manual_seed(1)
    expected, drawn = [torch.rand(()).item() for _ in range(4)], []
    torch.manual_seed(1)
    noisy = custom(lambda x: torch.rand(len(x)), maximise=True, genes=1)
    evolve(noisy, generations=3, callbacks=[lambda now: drawn.append(torch.rand(()).item())])
    assert [*drawn, torch.rand(()).item()] == expected
