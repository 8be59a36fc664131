import statistics
from pathlib import Path

import pytest
import torch
from everything import search_for

import gaevo
from gaevo.engine import scoring


@pytest.mark.parametrize(
    ("limit", "value", "generations"), [("generations", 7, 7), ("evaluations", 41, 3), ("stop_at", 1e9, 10)]
)
def test_the_first_limit_ends_the_run(evolve, limit, value, generations):
    result = evolve("function", population=20, algorithm={"name": "ga", "elites": 0}, **{limit: value})
    assert (result.stop_reason, result.generations) == (limit, generations)


def test_patience_and_time_limit(evolve):
    result = evolve("phrase", stop_at=None, patience=50)
    last_gain = result.history["generation"][result.history["validation"] > result.validation - 1e-6][0]
    assert (result.stop_reason, result.generations) == ("patience", last_gain + 50)
    assert evolve("phrase", stop_at=None, generations=None, time_limit=0.01).stop_reason == "time_limit"


def test_under_noise_the_reported_error_is_honest(evolve):
    problem = {"name": "function", "noise": 1.0, "dimensions": 5}
    runs = [evolve(problem, algorithm="ga", population=32, generations=30, seed=seed) for seed in range(50)]
    scores = [(run.objective - run.genome.square().sum().item()) / run.objective_error for run in runs]
    assert 27 <= sum(abs(z) < 1 for z in scores) <= 41  # 34 are expected, give or take 3.3.
    assert sum(abs(z) < 2 for z in scores) >= 44
    assert abs(statistics.mean(scores)) < 0.4
    assert statistics.median(run.history["best"].min() for run in runs) < 0  # The luckiest scores are impossible.


def test_blocks_change_nothing_but_rounding(monkeypatch):
    whole = search_for(experiment="classic_adder", population=101)
    monkeypatch.setattr(scoring, "block_floats", lambda device: 1000)
    pieces = search_for(experiment="classic_adder", population=101)
    assert pieces.scorer.block_size == 8
    for search in (whole, pieces):
        search.advance()
        search.advance()
    assert torch.allclose(whole.state.costs, pieces.state.costs, atol=1e-4)


@pytest.mark.parametrize(("setting", "value"), [("population", 10**11), ("problem.batch", 10**12)])
def test_a_run_that_cannot_fit_is_refused(evolve, setting, value):
    with pytest.raises(gaevo.GaevoError, match=rf"needs [\d,.]+ GB.*Lower {setting}"):
        evolve("adder", **{setting: value})


def test_with_no_compiler_the_run_goes_on_eagerly_and_says_so(evolve, capsys, monkeypatch):
    from torch._inductor import config

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(Path("empty cache").absolute()))
    with config.patch({"cpp.cxx": ("no-such-compiler",)}):
        result = evolve("function", algorithm="ga", compile=True, generations=5)
    assert "goes on eagerly" in capsys.readouterr().err
    assert torch.equal(result.population, evolve("function", algorithm="ga", generations=5).population)


@pytest.mark.parametrize("algorithm", ["ga", "low_rank_es"])
def test_bfloat16_scores_roughly_and_validates_exactly(algorithm):
    rough, exact = (search_for(problem="adder", algorithm=algorithm, precision=p) for p in ("bfloat16", "float32"))
    for search in (rough, exact):
        search.advance()
    costs, genomes = rough.state.costs, exact.algorithm.candidates(exact.state.algorithm)
    assert not torch.equal(costs, exact.state.costs) and torch.allclose(costs, exact.state.costs, rtol=0.1)
    assert torch.equal(rough.problem.validate(genomes), exact.problem.validate(genomes))
