import numpy as np
import pytest
import torch
from everything import assert_same, needs, search_for, seeded

import gaevo
from gaevo.core.low_rank import LowRank, factor_sizes, squared_weights
from gaevo.problems.survey import Plan, plan_for


def test_a_noisy_line_gets_a_small_network_held_back_and_a_curve_a_deep_and_free_one():
    inputs, noise = torch.randn(300, 2, generator=seeded()), torch.randn(300, generator=seeded(1))
    line, curve = plan_for(inputs, inputs[:, 0] + noise), plan_for(inputs, (3 * inputs[:, 0]).sin())
    assert (line.depth, curve.depth) == (1, 2) and line.penalty >= 10 * curve.penalty


def test_a_larger_table_gets_a_larger_batch_and_a_longer_run(evolve):
    inputs = torch.randn(2000, 2, generator=seeded())
    small, large = (plan_for(rows, rows[:, 0]) for rows in (inputs[:20], inputs))
    assert small.batch < large.batch and small.generations < large.generations
    result = evolve({"name": "table", "data": (inputs[:30], inputs[:30, 0])}, population=4)
    assert (result.generations, result.stop_reason) == (small.generations, "generations")


@pytest.mark.parametrize("adds_up", [False, True])
def test_heavy_tails_are_tamed_unless_they_add_up_to_the_target(evolve, adds_up):
    amounts = np.random.default_rng(0).lognormal(size=(500, 2))
    targets = amounts.sum(1) if adds_up else np.log(amounts).sum(1)
    result = evolve({"name": "table", "data": (amounts, targets)}, population=32, generations=200)
    far, further = gaevo.predict(result, np.array([[1e3, 1], [1e4, 1]]))["prediction"]
    assert further > 5 * far > 0 if adds_up else further == pytest.approx(far)


@pytest.mark.parametrize("rank", [1, 3])
def test_the_penalty_is_the_same_whether_or_not_weights_are_written_out(rank):
    space = search_for(problem="xor").problem.space
    factors = torch.randn(4, sum(factor_sizes(space, rank)), generator=seeded())
    individuals = LowRank(space, rank, torch.randn(space.size, generator=seeded(1)), factors, {})
    expected = (individuals.written_out() * ~space.is_bias.bool()).square().sum(1)
    assert torch.allclose(squared_weights(individuals, space), expected)
    assert torch.allclose(squared_weights(individuals.written_out(), space), expected)


def test_a_run_tells_its_plan_and_resumes_by_it_whatever_a_survey_would_say(evolve, monkeypatch):
    inputs = torch.randn(100, 2, generator=seeded())
    problem = {"name": "table", "data": (inputs, inputs[:, 0].sin())}
    straight, half = (evolve(problem, population=8, generations=count) for count in (20, 10))
    assert any("model.hidden=[32,32] problem.batch=64 problem.penalty=1 " in notice for notice in straight.notices)
    monkeypatch.setattr("gaevo.problems.table.plan_for", lambda *rows: Plan(width=5, penalty=20))
    assert_same(straight, gaevo.resume(half, generations=20, problem={"data": problem["data"]}))


def test_a_wide_table_that_is_linear_gets_a_linear_model():
    inputs = torch.randn(200, 100, generator=seeded())
    assert plan_for(inputs, inputs.sum(1)).depth == 0


def test_a_sweep_of_runs_of_their_own_length_is_summed_up(command, monkeypatch):
    monkeypatch.setattr("gaevo.problems.table.plan_for", lambda *rows: Plan(width=2, generations=3))
    table = [f"{name}={value}" for name, value in needs("table").items()]
    assert "quartiles" in command("-m", "problem=table", *table, "seed=1,2")
