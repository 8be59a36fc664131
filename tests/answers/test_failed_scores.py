import json
import math
import random

import pytest
import torch
from everything import ALGORITHMS, DISTINCT_ALGORITHMS, assert_same, bowl, custom, minimised

import gaevo


def ball(x):
    return (-x.sum(1)).where(x.square().sum(1) <= 1, math.inf)


@pytest.mark.parametrize("seed", range(4))
def test_generations_with_no_finite_score_are_survived(evolve, seed):
    result = evolve(minimised(ball, genes=3, bounds=[-2, 2]), algorithm="cma", seed=seed, generations=300)
    assert result.objective == pytest.approx(-math.sqrt(3), abs=1e-3)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_search_goes_on_looking_where_it_began_far_from_any(evolve, algorithm):
    problem = minimised(lambda x: x[:, 1].abs().where(x[:, 0] > 20, math.nan), genes=2)
    straight = evolve(problem, algorithm=algorithm, population=44, generations=25)
    assert math.isnan(straight.history["best"][0]) and straight.genome[0] > 20
    with pytest.raises(gaevo.GaevoError, match="no champion"):
        evolve(problem, algorithm=algorithm, population=44, generations=1, run_dir="stopped")
    assert_same(gaevo.resume("stopped", generations=25, problem={"fitness": problem["fitness"]}), straight)


def test_and_so_does_ask_and_tell():
    search = gaevo.AskTell(2, maximise=False, algorithm="snes", seed=0)
    for _ in range(30):
        search.tell(torch.where(search.ask()[:, 0] > 20, 1, math.nan))
    assert search.best[0] > 20


class Outage:
    """A fitness that fails throughout these generations, and a callback that tells it the time."""

    def __init__(self, generations):
        self.generations, self.is_out = generations, False

    def fitness(self, x):
        return bowl(x) + (math.nan if self.is_out and len(x) > 3 else 0)

    def __call__(self, now):
        self.is_out = now.generation + 1 in self.generations


@pytest.mark.parametrize("algorithm", DISTINCT_ALGORITHMS)
def test_an_outage_ends_nothing(evolve, algorithm):
    outage = Outage(range(5, 35))
    problem = minimised(outage.fitness, genes=3)
    result = evolve(problem, algorithm=algorithm, population=44, generations=150, callbacks=[outage])
    assert result.non_finite >= 30 * 38 and result.stop_reason == "generations" and result.objective < 1e-3


def test_a_hundred_in_a_row_stop_the_run_which_keeps_its_champion_and_can_go_on(evolve, capsys):
    outage = Outage(range(15, 1000))
    result = evolve(minimised(outage.fitness, genes=3), algorithm="cma", callbacks=[outage])
    assert (result.stop_reason, result.generations) == ("no_finite_score", 114)
    assert result.objective <= result.history["best"][:14].min() * (1 + 1e-6)
    assert "no finite score" in capsys.readouterr().err
    again = {"problem": {"fitness": outage.fitness}, "callbacks": [outage]}
    outage.generations = range(130)
    assert gaevo.resume(result, generations=250, **again).objective < 1e-6


def inverse(x):
    return 1 / (x - torch.tensor([3.0, 7, 2])).abs().sum(-1)


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_favourable_infinity_ranks_last_and_is_named(evolve, capsys, sign, batched):
    genes = {"genes": 3, "kind": "integer", "bounds": [0, 9], "batched": batched}
    result = evolve(custom(lambda x: sign * inverse(x), maximise=sign > 0, **genes), generations=10, quiet=False)
    assert result.objective == sign and result.infinite_genome == [3, 7, 2]
    assert json.loads((result.run_dir / "result.json").read_text())["infinite_genome"] == [3, 7, 2]
    assert "[3, 7, 2] scored a favourable infinity" in capsys.readouterr().out


def test_an_unfavourable_one_is_not(evolve):
    result = evolve(minimised(inverse, genes=3, kind="integer", bounds=[2, 7]), population=2000, generations=1)
    assert result.non_finite and result.infinite_genome is None


@pytest.mark.parametrize("limit", [{"generations": 30}, {"evaluations": 300}])
@pytest.mark.parametrize("seed", range(3))
def test_a_function_that_fails_now_and_then_still_has_a_champion_and_a_figure(evolve, limit, seed):
    flaky = minimised(lambda x: math.nan if random.random() < 0.2 else bowl(x[None]).item(), genes=2, batched=False)
    result = evolve(flaky, population=24, seed=seed, **limit)
    assert result.objective == pytest.approx(bowl(result.genome[None]).item()) and result.objective < 0.1
    notices = " ".join(result.notices)  # A run may miss the failures in its few checks, and take the score for exact.
    assert result.non_finite and ("were not finite" in notices) == ("is noisy" in notices)
