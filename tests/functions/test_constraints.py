import math
import pickle

import numpy as np
import pytest
import torch
from everything import DISTINCT_ALGORITHMS, assert_same, drawn
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gaevo
from gaevo.core.constraints import feasible_first
from gaevo.operators.selection import sus

SQUARE = {"genes": 2, "bounds": [-2, 2], "maximise": True}


def disc(x):
    """The most that x + y can be in a disc is 1. Outside it there is more to be had."""
    radius = x.norm(dim=-1)
    return gaevo.Evaluation(x.sum(-1), constraints=[radius - math.sqrt(0.5)], metrics={"radius": radius})


@given(st.lists(st.tuples(st.floats(-1e200, 1e200), st.sampled_from([-1, 0, 1e-300, 1e-9, 1, 1.000001, 1e300]))))
def test_costs_order_as_debs_rules_do(pairs):
    scores, constraints = torch.tensor(pairs, dtype=torch.float64).view(-1, 2).T
    costs = feasible_first(scores, constraints[:, None]).tolist()
    keys = [(1, constraint) if constraint > 0 else (0, score) for score, constraint in pairs]
    assert all((a < b) == (p < q) for a, p in zip(costs, keys) for b, q in zip(costs, keys))


@pytest.mark.parametrize("algorithm", [*DISTINCT_ALGORITHMS, "portfolio", {"selection": "roulette"}], ids=str)
def test_every_algorithm_keeps_to_constraints_and_shows_only_real_scores(evolve, algorithm):
    result = evolve(disc, **SQUARE, algorithm=algorithm, generations=60, block=16)
    assert result.feasible and 0.9 < result.objective <= 1 + 1e-6 and result.constraints[0] <= 0
    assert result.metrics["radius"] == result.genome.norm() == pytest.approx(result.history["radius"][-1], abs=0.01)
    assert np.nanmin(result.history["worst"]) >= -1 and 0 < result.history["feasible"].mean() < 1


@pytest.mark.parametrize("batched", [True, False])
def test_a_constrained_run_resumes_exactly_with_its_metrics(evolve, batched):
    straight, stopped = (evolve(disc, **SQUARE, batched=batched, generations=n) for n in (14, 5))
    assert_same(gaevo.resume(stopped, disc, generations=14), straight)
    tags = EventAccumulator(str(straight.run_dir)).Reload().Tags()["scalars"]
    assert {"metrics/radius", "metrics/violation", "test/radius"} <= {*tags}


def test_so_does_one_that_was_stopped_inside_a_generation(evolve):
    calls = []

    def failing(x):
        calls.append(x)
        if len(calls) == 45:
            raise ZeroDivisionError
        return disc(x)

    settings = {**SQUARE, "batched": False, "population": 16, "generations": 6}
    with pytest.raises(ZeroDivisionError):
        evolve(failing, **settings, run_dir="stopped")
    assert_same(gaevo.resume("stopped", failing), evolve(disc, **settings))


def test_constraints_and_metrics_may_first_come_late_and_the_infeasible_need_no_score(evolve):
    def simulator(x, y):
        if x < 0.97:
            return math.nan
        if x + y > 1:
            return gaevo.Evaluation(math.nan, constraints=x + y - 1)
        return gaevo.Evaluation(2 * x + y, constraints=x + y - 1, metrics={"mass (kg)": x})

    def stop(now):
        return now.generation == 2

    with pytest.raises(gaevo.GaevoError, match="no champion"):
        evolve(simulator, genes={"x": [0, 1], "y": [0, 1]}, maximise=True, callbacks=[stop], run_dir="blind")
    result = gaevo.resume("blind", simulator, evaluations=1500, stop_at=1.99)
    assert result.objective > 1.99 and np.isnan(result.history["mass (kg)"][0])
    assert result.history["mass (kg)"][-1] == result.best["x"]


def test_a_run_that_finds_nothing_feasible_says_so_even_if_quiet(evolve, capsys):
    def impossible(x):
        return gaevo.Evaluation(x[:, 0], constraints=[x[:, 0] - 5, 3 - x[:, 1]])

    result = evolve(impossible, **SQUARE, generations=20, stop_at=-9)
    assert not result.feasible and result.genome[1] == 2 and result.constraints[1] == 1
    assert (result.objective, result.validation, result.stop_reason) == (result.genome[0], None, "generations")
    assert "not feasible" in capsys.readouterr().err and "Nothing feasible" in result.notices[-1]
    table = gaevo.sweep(impossible, **SQUARE, generations=2, over={"seed": [0, 1]}, quiet=True)
    assert [(row["runs"], row["median"]) for row in table.rows] == [(0, None)] and "nothing feasible" in str(table)


def test_a_front_is_feasible(evolve):
    result = evolve(lambda x: disc(x)._replace(score=x), genes=2, bounds=[-2, 2], maximise=[True, True], generations=30)
    radii = torch.tensor([math.hypot(row["objective_1"], row["objective_2"]) for row in result.front])
    assert len(radii) > 50 and radii.max() <= math.sqrt(0.5) + 1e-6 and radii.median() > 0.69


def test_noise_in_a_constraint_is_noise(evolve):
    def shaky(x):
        return gaevo.Evaluation(x[:, 0], constraints=x[:, 0] - 1 + 0.01 * torch.randn(len(x)))

    result = evolve(shaky, **SQUARE, evaluations=3000)
    assert any("noisy" in notice for notice in result.notices) and result.feasible and 0.97 < result.objective < 1


@pytest.mark.parametrize("algorithm", ["ga", "auto"])
def test_ask_and_tell_takes_evaluations_of_named_genes(algorithm):
    search = gaevo.AskTell({"x": [-2, 2], "y": [-2, 2]}, maximize=True, algorithm=algorithm, seed=0)
    assert not search.feasible
    for generation in range(25):
        search = pickle.loads(pickle.dumps(search)) if generation == 7 else search
        search.tell([gaevo.Evaluation(p["x"] + p["y"], math.hypot(*p.values()) - math.sqrt(0.5)) for p in search.ask()])
    assert search.feasible and 0.99 < search.best_score == sum(search.best.values()) <= 1 + 1e-12


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda x: gaevo.Evaluation(x[:, 0], constraints=x[:, 0] <= 1), "at most 0"),
        (lambda x: gaevo.Evaluation(x[:, 0], constraints=x.T), r"constraints must be \[3\]"),
        (lambda x: gaevo.Evaluation(x[:, 0], constraints=x.repeat(1, len(x))), "6 constraints at first"),
        (lambda x: gaevo.Evaluation(x[:, 0], metrics={"=1+1": x[:, 0]}), "Begin with a letter"),
        (lambda x: gaevo.Evaluation(x[:, 0], metrics={"mean": x[:, 0]}), "Rename"),
        (lambda x: gaevo.Evaluation(x[:, 0], metrics={"both": x}), 'metric "both" must be'),
    ],
)
def test_mistakes_in_an_evaluation_are_named(evolve, answer, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve(answer, **SQUARE, batched=True)


def test_a_falling_violation_is_progress_and_the_feasible_still_differ_to_a_roulette(evolve):
    def needle(x):
        return gaevo.Evaluation(x.sum(1), constraints=(x - 0.3).square().sum(1) - 1e-4)

    assert evolve(needle, genes=10, maximise=False, algorithm={"restart_after": 10}, generations=100).feasible
    costs = feasible_first(torch.tensor([-3.0, -1, -9]).double(), torch.tensor([[0.0], [0], [1]]))
    assert sus(costs, 400, draws=drawn()).bincount(minlength=3).tolist() == [300, 100, 0]
