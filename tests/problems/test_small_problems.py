import itertools
import math
import statistics

import pytest
import torch
from everything import PROBLEMS, search_for, small

import gaevo
from gaevo.problems.function import FUNCTIONS


@pytest.mark.parametrize("seed", range(3))
def test_the_adder_gets_every_sum_right(evolve, seed):
    network = gaevo.load(evolve("adder", seed=seed).run_dir)
    pairs = torch.tensor([[a, b] for a in range(100) for b in range(100)]).float()
    assert torch.equal(network(pairs).round(), pairs.sum(1, keepdim=True))
    assert [tuple(p.shape) for p in network.parameters() if p.dim() == 2] == [(8, 2), (8, 8), (1, 8)]


def test_xor_is_solved(evolve):
    assert evolve("xor").model(torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])).round().flatten().tolist() == [
        0,
        1,
        1,
        0,
    ]


@pytest.mark.parametrize("text", ["a", "Grüße, 世界 🙂\n"])
def test_any_phrase_is_found(evolve, text):
    assert evolve({"name": "phrase", "text": text}).sample == repr(text)


@pytest.mark.parametrize(
    ("weights", "cost"),
    [
        ([9.67299303, -0.2078435, -4.62963669], 0.0557587),
        ([139.26240253, 2.64168216, -8.3325537], 0.00721157),
        ([3.09686945e5, -7.88485054e-3, -1.67477116e3], 0),
    ],
)
def test_the_classic_perceptrons_known_costs(weights, cost):
    problem = search_for(experiment="classic_perceptron").problem
    assert problem.score(torch.tensor([weights]), problem.validation).item() == pytest.approx(cost, rel=1e-4)


def test_the_classic_perceptrons_known_output():
    network = search_for(experiment="classic_perceptron").problem.champion(
        torch.tensor([9.67299303, -0.2078435, -4.62963669])
    )
    assert network(torch.tensor([[0.0, 1, 1]])).item() == pytest.approx(0.00786466, rel=1e-5)


def test_the_classic_perceptron_starts_on_a_grid_and_learns_in_ten_generations(evolve):
    start = evolve(experiment="classic_perceptron", generations=1).population * 100
    assert len(start.unique()) == 300 and torch.allclose(start, start.round(), atol=1e-3)
    runs = [evolve(experiment="classic_perceptron", generations=10, seed=seed) for seed in range(20)]
    assert statistics.median(run.objective for run in runs) < 1e-6


def test_the_classic_adder_scores_each_network_on_its_own_pairs_and_keeps_an_archive():
    search = search_for(experiment="classic_adder")
    search.advance()
    search.advance()
    assert search.evaluations == 4000 + 3960
    genomes, (pairs, sums) = (
        search.state.algorithm["genomes"][:5],
        search.problem.draw_cases(5, search.streams.cases.at(3)),
    )
    for genome, own, right, score in zip(genomes, pairs, sums, search.problem.score(genomes, (pairs, sums))):
        errors = (search.problem.champion(genome)(own.T)[:, 0] - right).abs().tolist()
        assert score.item() == pytest.approx(statistics.mean(1 / max(1, error) for error in errors), rel=1e-4)


def test_the_functions_match_their_textbook_forms():
    x = [0.3, -1.2, 2.5]
    squares, cosines = sum(v * v for v in x), sum(math.cos(2 * math.pi * v) for v in x)
    expected = {
        "sphere": squares,
        "ellipsoid": x[0] ** 2 + 1e3 * x[1] ** 2 + 1e6 * x[2] ** 2,
        "rosenbrock": sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in itertools.pairwise(x)),
        "rastrigin": 30 + squares - 10 * cosines,
        "ackley": 20 + math.e - 20 * math.exp(-0.2 * math.sqrt(squares / 3)) - math.exp(cosines / 3),
    }
    assert {name: f(torch.tensor([x])).item() for name, f in FUNCTIONS.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_loaded_champion_has_the_reported_objective(evolve, problem):
    result = evolve(**small(problem), generations=5)
    with torch.no_grad():
        assert search_for(**small(problem)).problem.test(gaevo.load(result.run_dir)).objective == result.objective
