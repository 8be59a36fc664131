import math

import numpy as np
import pytest
import torch
from scipy.optimize import LinearConstraint, minimize, rosen

import gaevo
from gaevo.algorithms import bipop
from gaevo.algorithms.local.quadratic import constrained_step

ARRAYS = {"maximise": False, "batched": True, "numpy": True, "run_dir": False}
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]


def rastrigin(x):
    return ((x - 1.3) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 1.3))).sum(1)


@pytest.mark.parametrize("seed", range(8))
def test_a_step_is_that_of_scipys_solver(seed):
    generator = np.random.default_rng(seed)
    root, gradient, normals = generator.normal(size=(5, 5)), generator.normal(size=5), generator.normal(size=(7, 5))
    hessian, limits = root @ root.T + np.eye(5), normals @ generator.normal(size=5) + generator.random(7)
    step, multipliers = constrained_step(hessian, gradient, normals, limits)
    within = LinearConstraint(normals, ub=limits)
    expected = minimize(lambda d: gradient @ d + d @ hessian @ d / 2, np.zeros(5), constraints=within, tol=1e-12).x
    assert step == pytest.approx(expected, abs=1e-5)
    assert gradient + hessian @ step + multipliers @ normals == pytest.approx(0, abs=1e-9)


def test_and_there_is_none_if_the_constraints_contradict():
    assert constrained_step(np.eye(1), np.ones(1), np.array([[1.0], [-1]]), np.array([-1.0, -1])) is None


@pytest.mark.parametrize(
    ("function", "evaluations"),
    [
        (lambda x: rosen(x[:, :3].T), 500),  # A descent.
        (rastrigin, 500),  # A scan.
        (lambda x: np.abs((x - 1) @ TURN).sum(1), 4000),  # CMA-ES.
    ],
)
def test_each_of_its_searches_solves_what_it_is_there_for(evolve, function, evaluations):
    assert evolve(function, genes=4, bounds=[-5, 5], evaluations=evaluations, stop_at=1e-8, **ARRAYS).objective <= 1e-8


def test_a_descent_follows_constraints_to_a_feasible_corner(evolve):
    def lens(x):  # The circles cross at (0, ±√3 / 2).
        return gaevo.Evaluation(x[:, 1], [np.hypot(x[:, 0] + side, x[:, 1]) - 1 for side in (-0.5, 0.5)])

    result = evolve(lens, genes=2, bounds=[-50, 50], evaluations=120, **ARRAYS)
    assert result.feasible and result.objective == pytest.approx(-math.sqrt(3) / 2, abs=1e-9)


def test_with_no_limit_it_ends_once_its_searches_agree_and_can_be_told_to_go_on(evolve):
    def bowl(x):
        return np.square((x - 1) @ TURN * [1, 2, 3, 4]).sum(1)

    result = evolve(bowl, genes=4, **ARRAYS | {"run_dir": "run"})
    assert result.stop_reason == "finished" and result.objective < 1e-12 and result.calls < 6000
    assert gaevo.resume(result, bowl).generations == result.generations
    assert gaevo.resume(result, bowl, evaluations=result.calls + 200).generations > result.generations


@pytest.mark.parametrize("algorithm", ["portfolio", "cma", "de"])
def test_resuming_is_exact_while_generations_change_their_size(evolve, algorithm):
    def function(x):
        return rastrigin(x @ TURN[:2, :2]).round(3)

    settings = {"genes": 2, "bounds": [-5, 5], "algorithm": algorithm, "evaluations": 2500, **ARRAYS}
    straight = evolve(function, **settings | {"run_dir": "straight"})
    resumed = evolve(function, **settings | {"run_dir": "stopped"}, generations=1)
    for generations in [*range(2, straight.generations, straight.generations // 7), None]:
        resumed = gaevo.resume(
            resumed, function, generations=generations, evaluations=2500 + resumed.calls - resumed.evaluations
        )
    sizes = np.diff(straight.history["evaluations"])
    assert len({*sizes}) > 2 and (sizes[-1] < 8 if algorithm == "de" else sizes.max() >= 12)
    shared = slice(straight.generations)
    np.testing.assert_array_equal(resumed.history["total"][shared], straight.history["total"][shared])


def test_bipop_doubles_its_large_runs_and_spends_as_much_on_small_ones():
    centre, size, large, small = torch.zeros(3, dtype=torch.float64), 8, [8], []
    books = bipop.first_books(centre)
    while len(large) < 6:
        ended = {"centre": centre, "age": torch.tensor(100), "last_costs": torch.ones(size)}
        books, size, share = bipop.next_run(books | ended, 8, 3)
        assert 0.01 <= share <= 1 and (share == 1 or 8 <= size <= large[-1] / 2)
        (large if share == 1 else small).append(size)
    assert large == [8, 16, 32, 64, 128, 256] and sum(small) == pytest.approx(sum(large[:-1]), abs=64)


def test_the_diagonal_form_learns_each_genes_scale_with_no_matrix(evolve):
    scales = torch.logspace(0, 2, 40)
    algorithm = {"name": "cma", "diagonal": True}
    result = evolve(
        lambda x: (x * scales).square().sum(1), genes=40, maximise=False, algorithm=algorithm, generations=500
    )
    assert result.objective < 1e-4
    assert (
        evolve(lambda x: x.square().sum(1), genes=200_000, maximise=False, generations=1, population=8).generations == 1
    )


@pytest.mark.parametrize("seed", [1, 9])
def test_it_does_not_finish_in_the_wider_of_two_wells(evolve, seed):
    def wells(x):
        return np.minimum(np.square(x - 2).sum(1) + 1, 8 * np.square(x + 3).sum(1))

    assert evolve(wells, genes=2, bounds=[-5, 5], seed=seed, stop_at=0.5, **ARRAYS).objective <= 0.5
