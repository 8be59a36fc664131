import math

import numpy as np
import pytest
import torch
from everything import ALGORITHMS, Counted, bowl, custom, minimised, seeded
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch import nn


def rastrigin(x):
    return (x.square() + 10 - 10 * (2 * math.pi * x).cos()).sum(1)


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_champion_is_the_best_genome_that_the_function_ever_saw(evolve, algorithm, batched):
    function = Counted(rastrigin)
    problem = minimised(function, genes=4, bounds=[-5, 5], batched=batched)
    result = evolve(problem, algorithm=algorithm, population=44, generations=13)
    assert result.objective == pytest.approx(min(function.scores), rel=1e-6)
    assert result.genome.tolist() in function.genomes


@pytest.mark.parametrize("algorithm", ["cma", "low_rank_es", "simple_ga"])
@pytest.mark.parametrize("problem", ["xor", "phrase", {"name": "function", "function": "rastrigin"}])
def test_so_it_is_on_every_exact_problem_and_in_any_block(evolve, problem, algorithm):
    result = evolve(problem, algorithm=algorithm, population=30, block=8, generations=13, stop_at=None)
    sign = -1 if result.maximise else 1
    assert sign * result.objective <= (sign * result.history["best"]).min() + 1e-4


@st.composite
def genes(draw):
    kind = draw(st.sampled_from(["real", "real", "integer", "binary"]))
    if kind == "binary":
        return kind, None
    ends = st.integers(-50, 50) if kind == "integer" else st.integers(-999, 999).map(lambda n: n / 10)
    bounds = st.lists(ends, min_size=2, max_size=2, unique=kind == "real").map(sorted)
    return kind, draw(bounds if kind == "integer" else st.none() | bounds)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    algorithm=st.sampled_from(ALGORITHMS),
    genes=st.lists(genes(), min_size=1, max_size=5),
    step=st.sampled_from([1e-9, 1.0, 20.0, 1e9]),
    ceiling=st.sampled_from([3.0, math.inf]),
    maximise=st.booleans(),
    generations=st.integers(1, 60),
    seed=st.integers(0, 1000),
)
def test_the_champion_is_finite_within_bounds_and_no_worse_than_the_history(
    evolve, algorithm, genes, step, ceiling, maximise, generations, seed
):
    sign = -1 if maximise else 1

    def terraces(x):  # It ignores every second gene.
        return sign * ((x[:, ::2].double() - 2).abs().sum(1) / step).floor().mul(step).clamp(max=ceiling)

    kinds, bounds = map(list, zip(*genes))
    problem = custom(terraces, maximise=maximise, kind=kinds, bounds=bounds)
    result = evolve(problem, algorithm=algorithm, population=44, generations=generations, seed=seed)
    for gene, (kind, ends) in zip(result.genome.tolist(), genes):
        low, high = [0, 1] if kind == "binary" else ends or [-1000, 1000]
        assert low <= gene <= high and (kind == "real" or gene == round(gene))
    best = (sign * result.history["best"]).min()
    assert sign * result.objective <= best + 1e-8 * abs(best)  # The history has nine digits.
    assert result.objective == terraces(result.genome[None]).item()


def test_a_champion_on_the_edge_of_a_penalty_scores_well_alone(evolve):
    """A product rounds otherwise for one row than for many, and the search ends within rounding of the edge."""
    weights = torch.rand(12, generator=seeded()) + 0.5

    def cost(x):
        load = x @ weights + (2e-6 if len(x) == 1 else 0)
        return (x - 1).square().sum(1).where(load <= 1, 1e6)

    result = evolve(minimised(cost, genes=12), algorithm="cma", generations=1200)
    assert result.objective == cost(result.genome[None]).item() < 12
    assert any("scores differently alone" in notice for notice in result.notices)


@pytest.mark.parametrize("algorithm", ["cma", "de", "ga", "low_rank_es"])
def test_a_module_is_the_champion_until_something_beats_it(evolve, algorithm, capsys):
    network, inputs = nn.Linear(20, 5), torch.randn(64, 20, generator=seeded())
    targets = network(inputs).detach()
    problem = minimised(lambda networks: (networks(inputs) - targets).abs().mean((1, 2)).clamp(min=1e-5))
    result = evolve(problem, model=network, algorithm=algorithm, generations=10, quiet=False)
    assert torch.equal(result.model.weight, network.weight) and result.start == result.objective
    assert "start     1e-05 on validation" in capsys.readouterr().out


def test_and_so_it_is_under_noise_where_others_only_tie(evolve):
    inputs = torch.randn(400, 2, generator=seeded())
    inputs[:, 0] += 3 * inputs[:, 0].sign()
    network = nn.Linear(2, 2)
    network.load_state_dict({"weight": torch.tensor([[-1.0, 0], [1, 0]]), "bias": torch.zeros(2)})
    result = evolve({"name": "table", "data": (inputs, inputs[:, 0] > 0)}, model=network, generations=20)
    assert result.start == 1 and torch.equal(result.model.weight, network.weight)


def test_a_front_has_all_that_was_scored_even_in_an_unfinished_generation(evolve):
    scored = []

    def two(x):
        scored.append([bowl(x[None]).item(), bowl(-x[None]).item()])
        return tuple(scored[-1])

    problem = custom(two, maximise=[False, False], genes=2, batched=False)
    front = evolve(problem, algorithm="nsga2", population=30, evaluations=55).front
    points = np.unique(scored, axis=0)
    undominated = [point for point in points.tolist() if (points <= point).all(1).sum() == 1]
    assert [[member["objective_1"], member["objective_2"]] for member in front] == undominated


@pytest.mark.parametrize("algorithm", ["cma", "de", "ga"])
def test_slight_noise_and_a_small_budget_do_not_lose_the_best_either(evolve, algorithm):
    for seed in range(5):
        function = Counted(noise=0.01)
        problem = minimised(function, genes=5, bounds=[-5, 5], batched=False)
        assert evolve(problem, algorithm=algorithm, evaluations=50, seed=seed).objective < min(function.scores) + 0.1
