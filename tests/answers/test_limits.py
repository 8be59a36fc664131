import json
import math
import shutil
import signal
import time
from pathlib import Path

import pytest
from everything import ALGORITHMS, Counted, assert_same, bowl, custom, minimised

import gaevo


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize(("algorithm", "budget"), [*((name, 50) for name in ALGORITHMS), ("ga", 10), ("de", 700)])
def test_evaluations_caps_every_call(evolve, algorithm, budget, batched, noise):
    function = Counted(noise=noise)
    result = evolve(minimised(function, genes=4, batched=batched), algorithm=algorithm, evaluations=budget)
    assert budget / 2 <= result.calls == len(function.scores) <= budget
    assert result.stop_reason == "evaluations"
    assert result.objective_error > 0 if noise else result.objective == pytest.approx(min(function.scores))


def test_with_several_objectives_too(evolve):
    function = Counted(noise=0.1)
    problem = custom(lambda x: (function(x), x[:, 0]), maximise=[False, False], genes=2)
    assert evolve(problem, algorithm="nsga2", evaluations=300).calls == len(function.scores) <= 300


def test_and_across_resuming(evolve):
    function = Counted()
    first = evolve(minimised(function, genes=4, batched=False), evaluations=50)
    again = gaevo.resume(first, problem={"fitness": function})
    assert (again.objective, again.calls, len(function.scores)) == (first.objective, first.calls, first.calls)
    assert (
        110 < gaevo.resume(first, evaluations=120, problem={"fitness": function}).calls == len(function.scores) <= 120
    )


def test_the_default_population_suits_the_budget_and_a_typed_one_stands(evolve):
    problem = minimised(bowl, genes=4)
    assert evolve(problem, evaluations=400).generations >= 10
    assert len(evolve(problem, evaluations=400, population=150).population) == 150
    assert len(evolve(problem, algorithm="ga", evaluations=100_000, generations=1).population) == 256


def test_a_typed_limit_replaces_the_default_generations(evolve, command):
    assert evolve("perceptron", stop_at=None, population=4, evaluations=4000).generations > 1000
    assert evolve("xor", stop_at=None, evaluations=10**6, generations=3).generations == 3
    command("experiment=classic_perceptron", "evaluations=26000", "hydra.run.dir=typed")
    assert json.loads(Path("typed/result.json").read_text())["generations"] == 260
    command("experiment=classic_perceptron", "hydra.run.dir=resumed")
    assert gaevo.resume("resumed", evaluations=26000).generations == 260


def test_but_not_generations_from_a_config_of_your_own(command):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/short.yaml").write_text("# @package _global_\ngenerations: 3\n")
    command("--config-dir", "mine", "experiment=short", "time_limit=60", "hydra.run.dir=run")
    assert json.loads(Path("run/result.json").read_text())["generations"] == 3


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(("algorithm", "limit"), [("ga", 50), ("cma", 50), ("cma", 200), ("ga", 5)])
def test_the_time_limit_acts_between_individuals(evolve, monkeypatch, algorithm, limit, noise):
    function = Counted(noise=noise)
    monkeypatch.setattr(time, "perf_counter", lambda: float(len(function.scores)))  # A call takes a second.
    result = evolve(minimised(function, genes=4, batched=False), algorithm=algorithm, time_limit=limit)
    assert result.stop_reason == "time_limit" and 0.8 * limit <= len(function.scores) <= limit + 1
    assert result.objective_error > 0 if noise else result.objective == pytest.approx(min(function.scores))


class Interrupted(Counted):
    def __init__(self, at, interrupt, noise):
        super().__init__(noise=noise)
        self.at, self.interrupt = at, interrupt

    def __call__(self, genome):
        if len(self.scores) + 1 == self.at:
            self.at = None
            self.interrupt()
        return super().__call__(genome)


@pytest.mark.parametrize(
    ("interrupt", "raised"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
        (lambda: signal.raise_signal(signal.SIGTERM), SystemExit),
        (lambda: 1 / 0, ZeroDivisionError),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("at", [7, 18, 24, 61])  # In the first generation, the second, a validation, and later.
def test_so_do_signals_and_exceptions_and_no_score_is_lost(evolve, at, noise, interrupt, raised):
    settings = {"algorithm": "snes", "population": 10, "generations": 7, "validate_every": 2}
    unbroken, function = Interrupted(None, None, noise), Interrupted(at, interrupt, noise)
    straight = evolve(minimised(unbroken, genes=3, batched=False), **settings)
    with pytest.raises(raised):
        evolve(minimised(function, genes=3, batched=False), **settings, run_dir="run")
    assert len(function.scores) == at - (raised is ZeroDivisionError)
    champion = gaevo.load("run")
    assert noise or bowl(champion[None]).item() == pytest.approx(min(function.scores))
    assert_same(gaevo.resume("run", problem={"fitness": function}), straight)
    assert noise or len(function.scores) <= len(unbroken.scores) + 5  # Those of the check for changed code.


@pytest.mark.parametrize("maximise", [False, [False, False]])
def test_a_long_generation_is_saved_along_the_way_and_its_best_survives_a_resume_that_ends_at_once(evolve, maximise):
    function = Counted()

    def slow(genome):
        if len(function.scores) == 30:
            shutil.copytree("run", "killed")
        return (function(genome), genome[0]) if maximise else function(genome)

    problem = custom(slow, maximise=maximise, genes=2, batched=False)
    evolve(problem, algorithm="nsga2", population=40, generations=1, checkpoint_every=0, run_dir="run")
    best = pytest.approx(min(function.scores[:30]))
    assert bowl(gaevo.load("killed")[None]).item() == best
    assert gaevo.resume("killed", time_limit=1e-9, problem={"fitness": slow}).objective == best


def test_a_failure_that_comes_with_a_signal_is_asked_for_again(evolve):
    calls = []

    def simulator(genome):
        calls.append(1)
        return signal.raise_signal(signal.SIGINT) or math.nan if len(calls) == 5 else genome.sum()

    with pytest.raises(KeyboardInterrupt):
        evolve(minimised(simulator, genes=2, batched=False), population=8, generations=1, run_dir="run")
    assert gaevo.resume("run", problem={"fitness": simulator}).non_finite == 0


def test_a_new_limit_that_leaves_no_room_says_so(evolve, capsys):
    first = evolve(minimised(bowl, genes=2), evaluations=40)
    assert gaevo.resume(first, evaluations=first.calls + 1, problem={"fitness": bowl}).calls == first.calls
    assert "evaluations leaves no room" in capsys.readouterr().err
