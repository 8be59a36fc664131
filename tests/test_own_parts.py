"""`gaevo.Algorithm` and `gaevo.Problem`, by the manual's own examples."""

import itertools
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from everything import ROOT, assert_same, minimised
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gaevo

EXAMPLES = dict(
    re.findall(r"```python\n# (\w+)\.py\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8"), re.DOTALL)
)


@pytest.fixture
def parts(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    for name, code in EXAMPLES.items():
        Path(f"{name}.py").write_text(code)
        monkeypatch.delitem(sys.modules, name, raising=False)
    return __import__("one_plus_lambda").OnePlusLambda, __import__("archery").Archery


def test_a_short_strategy_solves_resumes_and_is_charted(evolve, parts):
    assert len(EXAMPLES["one_plus_lambda"].splitlines()) < 25
    straight = evolve("function", algorithm=parts[0], generations=300)
    assert straight.objective < 1e-6
    half = evolve("function", algorithm=parts[0], generations=33, log_every=1)
    assert len(EventAccumulator(str(half.run_dir)).Reload().Scalars("curves/↓ best value (lower is better)")) == 33
    assert_same(gaevo.resume(half, generations=300, algorithm=parts[0]), straight)


def test_it_sweeps_keeps_to_bounds_and_serves_ask_and_tell(evolve, parts):
    table = gaevo.sweep("xor", over={"algorithm.sigma": [0.1, 1]}, algorithm=parts[0], generations=5, quiet=True)
    assert len(table.rows) == 2 and not table.failures
    result = evolve(minimised(lambda x: x.sum(1), genes=3, bounds=[1, 2]), algorithm=parts[0], generations=30)
    assert result.genome.tolist() == [1, 1, 1] and result.population.min() >= 1
    search = gaevo.AskTell(2, maximise=False, algorithm=parts[0], seed=0)
    for _ in range(40):
        search.tell(search.ask().square().sum(1))
    assert search.best_score < 1e-6


def test_a_noisy_problem_gets_an_honest_test_and_resumes(evolve, parts):
    straight = evolve(parts[1], algorithm="cma", generations=60)
    assert straight.objective_error > 0 and straight.objective != straight.validation
    wind = torch.randn(100_000, generator=torch.Generator().manual_seed(0))
    truth = parts[1](torch.device("cpu")).score(straight.genome[None], (wind,)).item()
    assert abs(straight.objective - truth) < 4 * straight.objective_error and truth < 0.6
    half = evolve(parts[1], algorithm="cma", generations=25)
    assert_same(gaevo.resume(half, generations=60, problem=parts[1]), straight)


@pytest.mark.parametrize(
    ("method", "replacement", "message"),
    [
        ("ask", lambda self, state, draws: state["parent"], r"ask must return a tensor of shape \[count, 10\]"),
        ("candidates", lambda self, state: state["parent"], "candidates must return a tensor"),
        ("tell", lambda self, state, genomes, costs: None, "tell must return a dict of tensors"),
        ("tell", lambda self, state, genomes, costs: state | {"sigma": 0.5}, '"sigma" is a float'),
        ("init", lambda self, initial: initial(1), "init must return a dict of tensors"),
        ("__init__", lambda self: None, r"must call super\(\).__init__"),
    ],
)
def test_a_mistake_in_an_algorithm_is_named(evolve, parts, method, replacement, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve("function", algorithm=type("Mistaken", (parts[0],), {method: replacement}), generations=12)


def test_so_is_one_in_a_problem(evolve):
    with pytest.raises(gaevo.GaevoError, match=r"lacks the method.* score"):
        evolve(type("Empty", (gaevo.Problem,), {}))
    with pytest.raises(gaevo.GaevoError, match=r"must set self\.space"):
        evolve(type("Spaceless", (gaevo.Problem,), {"score": lambda self, genomes, cases: genomes.sum(1)}))


@pytest.mark.parametrize("impurity", ["numpy", "torch", "counter"])
def test_a_loop_that_would_freeze_the_users_code_is_refused(evolve, parts, monkeypatch, impurity):
    counter, random = itertools.count(), np.random.default_rng(0)
    gusts = {
        "numpy": lambda: torch.tensor(random.normal(size=4)),
        "torch": lambda: torch.randn(4),
        "counter": lambda: torch.ones(4) * next(counter),
    }
    problem = type("Impure", (parts[1],), {"draw_cases": lambda self, count, draws: (gusts[impurity](),)})
    monkeypatch.setattr("gaevo.engine.compiling.Compiler.function", lambda self, function: function)
    result = evolve(problem, algorithm="snes", compile=True, generations=3)
    assert "cannot compile a whole loop" in result.notices[0] and "generator" in result.notices[0]


@pytest.mark.parametrize("settings", [{}, {"algorithm": "cma"}, {"block": 64}])
def test_what_a_run_hands_over_can_be_changed_and_differentiated(evolve, settings):
    scores = []
    result = evolve("xor", generations=3, callbacks=[lambda now: scores.append(now.scores)], **settings)
    for tensor in (result.population, result.genome, scores[-1], *result.model.state_dict().values()):
        (tensor.mul_(2) * (weight := torch.ones((), requires_grad=True))).sum().backward()
        assert weight.grad == pytest.approx(tensor.sum().item(), rel=1e-3, abs=1e-3)


def test_candidates_are_made_legal_too(evolve, parts):
    wild = type("Wild", (parts[0],), {"candidates": lambda self, state: state["parent"][None] * 0 + 7.4})
    problem = minimised(lambda x: (x - 7.4).abs().sum(1), bounds=[[0, 9], [0, 5]], kind="integer")
    assert evolve(problem, algorithm=wild, generations=12).genome.tolist() == [7, 5]


def test_a_tell_that_works_in_place_spoils_no_figure(evolve, parts):
    class Centring(parts[0]):
        def tell(self, state, genomes, costs):
            return super().tell(state, genomes, costs.sub_(costs.min()))

    assert_same(*(evolve("function", algorithm=kind, generations=12) for kind in (parts[0], Centring)))


def test_what_would_give_a_wrong_result_is_refused(evolve, parts):
    class Forgetful(parts[0]):
        def tell(self, state, genomes, costs):
            self.sigma *= 0.9
            return super().tell(state, genomes, costs)

    with pytest.raises(gaevo.GaevoError, match=r"changes self\.sigma"):
        evolve("function", algorithm=Forgetful)
    with pytest.raises(gaevo.GaevoError, match="in place"):
        evolve(type("Shifting", (parts[1],), {"score": lambda self, genomes, cases: genomes.sub_(1).sum(1)}))
    with pytest.raises(gaevo.GaevoError, match="needs validate and test"):
        evolve(type("Judged", (parts[1],), {"objective": gaevo.Measure("hits", maximise=True)}))


def test_review_is_called_with_no_more_said(evolve, parts):
    calls = []
    reviewed = type("Reviewed", (parts[0],), {"review": lambda self, state: (state, calls.append(state))})
    evolve("function", algorithm=reviewed, generations=35)
    assert len(calls) == 3


def test_a_sweep_over_several_algorithms_resumes_in_one_command(command, parts):
    Path("other.py").write_text("from one_plus_lambda import OnePlusLambda\nclass Other(OnePlusLambda): pass\n")
    own = "algorithm=one_plus_lambda.OnePlusLambda,other.Other"
    command("-m", "problem=xor", f"{own},cma", "generations=3", "stop_at=null", "hydra.sweep.dir=sweep")
    command("resume", "sweep", own, "generations=5")
    assert not gaevo.resume("sweep", algorithm=[parts[0], sys.modules.pop("other").Other], generations=7).failures
    assert [len(path.read_text().splitlines()) for path in Path("sweep").rglob("history.csv")] == [8, 8, 8]
