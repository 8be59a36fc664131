import inspect
import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from everything import DISTINCT_ALGORITHMS, assert_same, bowl, minimised
from scipy.optimize import rosen

import gaevo

MATRIX = np.array([[2.0, 1], [1, 3]])


def guarded(function):
    def safe(x):
        try:
            return function(x)
        except (TypeError, AttributeError):
            return 1e9

    return safe


@pytest.mark.parametrize(
    ("function", "given", "dtype"),
    [
        (lambda x: (x - 1).square().sum(1), torch.Tensor, torch.float32),
        (lambda x: (x[0] - 1) ** 2 + (x[1] - 1) ** 2, np.ndarray, torch.float64),
        (lambda x: (x - 1).square().sum().item(), torch.Tensor, torch.float32),
        (lambda x: ((x - torch.ones(2)) ** 2).sum(), torch.Tensor, torch.float32),
        (lambda x: (x**2).sum() - x @ np.array([2.0, 2]), np.ndarray, torch.float64),
        (rosen, np.ndarray, torch.float64),
        (guarded(lambda x: np.sum((x - 1) ** 2)), np.ndarray, torch.float64),
        (guarded(lambda x: (x - 1).square().sum().item()), torch.Tensor, torch.float32),
        (lambda x: (x - 1) @ MATRIX @ (x - 1), np.ndarray, torch.float64),
        (lambda x: np.sum((x[::-1] - 1) ** 2), np.ndarray, torch.float64),
        (lambda x: np.square(x - 1).sum(axis=1), np.ndarray, torch.float64),
        (lambda x: math.dist(x.tolist(), [1, 1]) ** 2, np.ndarray, torch.float64),
    ],
)
def test_what_a_function_takes_is_found_out(evolve, function, given, dtype):
    result = evolve(function, genes=2, bounds=[-5, 5], maximise=False, evaluations=400)
    assert isinstance(result.best, given) and result.genome.dtype == dtype
    assert result.genome.tolist() == pytest.approx([1, 1], abs=1e-3 if dtype == torch.float32 else 1e-6)


def test_pythons_sets_are_given_numbers(evolve):
    result = evolve(lambda x: len(set(x)), genes=4, kind="integer", bounds=[0, 2], maximise=False, evaluations=200)
    assert result.objective == len(set(result.genome.tolist())) == 1


def test_every_try_counts_as_a_call(evolve):
    calls = []
    result = evolve(lambda x: calls.append(x) or np.sum(x**2), genes=3, maximise=False, evaluations=40)
    assert result.calls == len(calls) <= 40


def test_a_mistake_in_the_function_is_the_error_that_is_raised(evolve):
    def function(x):
        total = float(np.sum(x**2))
        return total / len(x[:0])

    with pytest.raises(ZeroDivisionError):
        evolve(function, genes=3, maximise=False)


def test_the_keywords_are_parameters_and_mean_what_the_dict_does(evolve):
    assert {"genes", "bounds", "maximise", "workers", "evaluations"} <= {*inspect.signature(gaevo.evolve).parameters}
    short = evolve(lambda x: bowl(x), genes=3, bounds=(-2, 2), maximize=False, evaluations=100)
    assert_same(short, evolve(minimised(bowl, genes=3, bounds=[-2, 2]), evaluations=100))
    assert short.maximize is False and gaevo.minimize is gaevo.minimise and gaevo.Measure("x", maximize=True).maximise


def test_the_other_spelling_works_on_the_command_line(command):
    command(
        "problem=custom",
        "problem.fitness=torch.norm",
        "problem.genes=2",
        "problem.maximize=true",
        "generations=1",
        "hydra.run.dir=r",
    )
    assert json.loads(Path("r/result.json").read_text())["maximise"] is True


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"genes": 2}, "set maximise to True or False"),
        ({"genes": 2, "maximise": True, "maximize": False}, "disagree"),
        ({"genes": 2, "maximise": "no"}, r'^maximise is "no", but it must be True or False.* or None\.$'),
        ({"genes": 2, "maximise": False, "batched": True}, "set batched=False"),
        ({"genes": 2, "maximise": False, "bounds": [1, 0]}, r"^bounds is \[1, 0\]"),
        ({"genes": 2, "maximise": False, "run_dir": True}, "a path, or False"),
    ],
)
def test_errors_are_in_pythons_syntax(evolve, keywords, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve(lambda x: x.sum(), **keywords)


def test_with_no_folder_nothing_is_written_and_the_result_is_the_same(evolve):
    unsaved = evolve(bowl, genes=3, evaluations=300, run_dir=False)
    assert not list(Path.cwd().iterdir()) and pickle.loads(pickle.dumps(unsaved)).run_dir is None
    assert evolve(bowl, genes=3, start=unsaved, generations=1, run_dir=False).start == unsaved.objective
    with pytest.raises(gaevo.GaevoError, match="run_dir=False"):
        gaevo.resume(unsaved, bowl)
    saved = evolve(bowl, genes=3, evaluations=300)
    assert torch.equal(saved.genome, unsaved.genome)
    for column in saved.history.keys() - {"seconds"}:
        np.testing.assert_allclose(saved.history[column], unsaved.history[column], rtol=1e-8)


@pytest.mark.parametrize(
    ("keywords", "chosen"),
    [
        ({}, "portfolio"),
        ({"population": 20}, "cma"),
        ({"genes": 600}, "cma"),
        ({"noisy": True, "bounds": [-1, 1]}, "cma"),
        ({"kind": "binary"}, "ga"),
        ({"kind": "permutation"}, "ga"),
        ({"kind": "integer", "bounds": [0, 99], "evaluations": 5000}, "de"),
        ({"algorithm": {"crossover_rate": 0.1}}, "ga"),
        ({"algorithm": {"selection": "roulette"}}, "ga"),
        ({"algorithm.mutation.share": 0}, "ga"),
    ],
)
def test_auto_stores_what_it_chose_and_gives_way_to_a_setting_of_the_ga(evolve, keywords, chosen):
    result = evolve(bowl, **{"genes": 4, "generations": 2} | keywords)
    assert yaml.safe_load((result.run_dir / "config.yaml").read_text())["algorithm"]["part"] == chosen
    assert any(f"algorithm is {chosen}" in notice for notice in result.notices) != ("algorithm" in str(keywords))


def test_so_it_does_on_the_command_line(command, evolve):
    problem = "problem=custom", "problem.fitness=everything.bowl", "problem.genes=3", "seed=0", "generations=3"
    command(*problem, "algorithm/selection=rank", "algorithm.elites=2", "hydra.run.dir=r")
    named = evolve(bowl, genes=3, generations=3, algorithm={"name": "ga", "selection": "rank", "elites": 2})
    assert torch.equal(gaevo.load("r"), named.genome)


@pytest.mark.parametrize("algorithm", [*DISTINCT_ALGORITHMS, "portfolio"])
def test_a_callback_is_shown_the_genomes_that_have_its_scores(evolve, algorithm):
    seen = []
    evolve(
        bowl,
        genes=3,
        algorithm=algorithm,
        generations=4,
        callbacks=[lambda now: seen.append((now.genomes, now.scores))],
    )
    assert len(seen) == 4 and all(torch.allclose(bowl(genomes).double(), scores) for genomes, scores in seen)


def test_the_least_budget_holds_whatever_the_first_try_takes(evolve):
    generator = np.random.default_rng(0)
    result = evolve(lambda x: np.sin(x).sum(axis=1) + generator.normal(), genes=2, maximise=False, evaluations=10)
    assert result.calls <= 10 and math.isfinite(result.validation)
