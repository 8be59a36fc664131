import json
import shutil
import sys
import time
from pathlib import Path

import pytest
import torch
from everything import ALGORITHMS, ON_THE_HOST, OPERATORS, PROBLEMS, assert_same, search_for, small
from safetensors.torch import load_file

import gaevo
from gaevo.core.run_axis import RunAxis
from gaevo.core.state import are_identical
from gaevo.engine import batch, lockstep
from gaevo.engine.lockstep import Lockstep
from gaevo.runs import recorder
from gaevo.sweeps.jobs import jobs_of

pytestmark = [
    pytest.mark.filterwarnings("error:There is a performance drop"),
    pytest.mark.usefixtures("short_episodes"),
]


def check_lockstep(keywords, *variants, generations=6):
    """Here nothing falls back to going alone, as it would in a sweep."""
    searches = [search_for(**keywords | variant) for variant in variants or [{"seed": seed} for seed in (4, 5, 6)]]
    results = Lockstep(searches).stretch({search: search.prepared() for search in searches}, generations)
    for search, (state, stretch) in results.items():
        search.advance(generations)
        assert are_identical([state, stretch], [search.state, search.stretch])
    assert not are_identical(searches[0].state, searches[1].state)


@pytest.mark.parametrize("problem", ["adder", "function"])
@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "portfolio"])  # That is on the host.
def test_runs_that_are_stepped_together_are_bit_for_bit_those_alone(problem, algorithm):
    check_lockstep(small(problem, algorithm) | {"population": 43})


@pytest.mark.parametrize(("group", "name"), OPERATORS)
def test_with_every_operator_too(group, name):
    check_lockstep(small("function", {"name": "ga", group: name, "crossover_rate": 0.5}))


@pytest.mark.parametrize("problem", sorted({*PROBLEMS} - {*ON_THE_HOST, "episodes", "adder", "function"}))
def test_with_every_problem_too(problem):
    check_lockstep(small(problem) | {"population": 13}, generations=3)


def test_with_a_regression_whose_scaling_follows_from_each_seeds_rows():
    inputs = torch.randn(60, 3, generator=torch.Generator().manual_seed(0))
    check_lockstep({"problem": {"name": "table", "data": (inputs, 7 * inputs.sum(1) + 2)}, "population": 13})


@pytest.mark.parametrize("activation", ["sigmoid", "elu", "gelu", "silu", "tanh"])
@pytest.mark.parametrize("problem", ["xor", "swingup"])
def test_with_every_activation_too(problem, activation):
    check_lockstep(small(problem, "snes") | {"model.activation": activation, "population": 11}, generations=2)


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [
        ("simple_ga", "mutation.sigma"),
        ("simple_ga", "crossover.rate"),
        ("ga", "mutation.share"),
        ("cma", "sigma"),
        ("snes", "learning_rate"),
        ("de", "crossover_rate"),
        ("cosyne", "sigma"),
        ("low_rank_es", "sigma"),
        ("pgpe", "sigma_rate"),
        ("pgpe", "optimiser.learning_rate"),
        ("pgpe", "optimiser.weight_decay"),
        ("pgpe", "optimiser.beta1"),
    ],
)
def test_and_with_a_value_of_a_setting_for_each(algorithm, name):
    check_lockstep(small("xor", algorithm), *({f"algorithm.{name}": value} for value in (0.1, 0.3, 0.7)))


def test_an_operation_that_rounds_otherwise_in_a_batch_goes_run_by_run():
    matrices, vectors = torch.randn(13, 33, 31, generator=torch.Generator().manual_seed(0)).split([32, 1], 1)

    def work(matrix, vector):
        return (matrix @ vector[0]).sigmoid_()

    alone = torch.stack([work(matrix.clone(), vector.clone()) for matrix, vector in zip(matrices, vectors)])
    assert torch.equal(RunAxis(13, is_exact=True).over(work, matrices.contiguous(), vectors.contiguous()), alone)
    assert not torch.equal(RunAxis(13, is_exact=False).over(work, matrices, vectors), alone)


@pytest.fixture
def sizes(monkeypatch):
    """How many runs took part in each batched stretch."""
    seen, stretch = [], Lockstep.stretch

    def counted(self, given, count):
        results = stretch(self, given, count)
        seen.append(len(given))
        return results

    monkeypatch.setattr(Lockstep, "stretch", counted)
    return seen


def sweep(problem, over, run_dir="s", **settings):
    return gaevo.sweep(problem, over=over, run_dir=run_dir, quiet=True, **settings)


def stored(folder):
    """All that a run leaves, but for its times."""
    result = json.loads((folder / "result.json").read_text())
    rows = [row.split(",") for row in (folder / "history.csv").read_text().splitlines()]
    tensors = load_file(folder / "checkpoint.safetensors") | load_file(folder / "champion.safetensors")
    numbers = {name: tensor.numpy().tobytes() for name, tensor in tensors.items() if name != "seconds"}
    return result | {"seconds": None}, [row[:2] + row[3:] for row in rows], numbers


@pytest.mark.parametrize(
    "keywords",
    [
        small("function", {"name": "ga", "restart_after": 4, "restart_gain": 0.25}) | {"generations": 14},
        small("function", {"name": "pgpe", "restart_every": 4}) | {"generations": 14, "validate_every": 9},
        {"problem": {"name": "function", "dimensions": 1}, "generations": 290},  # CMA converges, and restarts.
        {"problem": "xor", "validate_every": 2},
        small("cartpole") | {"generations": 4},
        small("table") | {"generations": 4},
    ],
    ids=["ga", "pgpe", "cma", "stop_at", "cartpole", "table"],
)
def test_each_job_leaves_what_it_would_alone(evolve, sizes, keywords):
    gaevo.sweep(**keywords, over={"seed": range(5)}, run_dir="s", quiet=True)
    assert sizes[:3] == [5] * 3
    for seed in (0, 3):
        assert stored(jobs_of(Path("s"))[seed]) == stored(evolve(**keywords, seed=seed).run_dir)


def test_jobs_leave_by_their_own_limits_and_resume_alone_or_together(evolve, sizes):
    sweep("function", {"generations": [4, 9], "algorithm.sigma": [0.5, 2.0]}, seed=0)
    jobs = jobs_of(Path("s"))
    assert [stored(job)[0]["generations"] for job in jobs] == [4, 4, 9, 9] and sizes == [4, 4, 4, 2]
    straight = evolve("function", algorithm={"sigma": 2.0}, generations=12)
    assert_same(gaevo.resume(jobs[1], generations=12), straight)
    gaevo.resume("s", generations=17)
    assert sizes[-1] == 4 and stored(jobs[3]) == stored(gaevo.resume(straight, generations=17).run_dir)


def test_a_setting_that_changes_a_shape_splits_the_batch(evolve, sizes):
    sweep("xor", {"algorithm.crossover_rate": [0.1, 0.9], "seed": [0, 1]}, generations=5)
    assert sizes[0] == 4 and set(sizes[1:]) == {2}
    assert stored(jobs_of(Path("s"))[2]) == stored(
        evolve("xor", algorithm={"crossover_rate": 0.9}, generations=5).run_dir
    )


def test_a_batch_that_would_change_a_run_is_given_up(evolve, monkeypatch):
    step = lockstep.step_all

    def spoilt(*arguments):
        states, *rest = step(*arguments)
        return states._replace(costs=states.costs * 1.001), *rest

    monkeypatch.setattr(lockstep, "step_all", spoilt)
    sweep("xor", {"seed": [0, 1]}, generations=5)
    (result, *files), (_, *alone) = stored(jobs_of(Path("s"))[0]), stored(evolve("xor", generations=5).run_dir)
    assert files == alone and "each goes on by itself" in result["notices"][0]


def test_a_batch_is_traced_as_one_loop_and_with_no_compiler_goes_on_eagerly(evolve, monkeypatch, sizes):
    def no_compiler(*arguments):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr("gaevo.engine.loops._build", no_compiler)
    monkeypatch.setattr("gaevo.engine.loops._cache", Path)
    sweep("function", {"algorithm.learning_rate": [0.5, 1.0]}, algorithm="snes", seed=0, generations=5, compile=True)
    result, history, _ = stored(jobs_of(Path("s"))[1])
    assert set(sizes) == {2} and len(result["notices"]) == 1 and "C++ compiler" in result["notices"][0]
    assert history == stored(evolve("function", algorithm="snes", generations=5).run_dir)[1]


def test_a_job_fails_alone(monkeypatch, sizes):
    log = recorder.Recorder.__call__

    def failing(self, search):
        if search.streams.seed == 1 and search.generation > 2:
            raise ZeroDivisionError("in the second job")
        log(self, search)

    monkeypatch.setattr(recorder.Recorder, "__call__", failing)
    table = sweep("function", {"seed": range(3)}, generations=30)
    assert [folder.name for folder in table.failures] == ["1_seed=1"] and table.rows[0]["runs"] == 2 and sizes[-1] == 2
    monkeypatch.setattr(recorder.Recorder, "__call__", log)
    assert gaevo.resume("s").rows[0]["runs"] == 3


def test_a_job_whose_folder_is_lost_costs_no_other(monkeypatch):
    log = recorder.Recorder.__call__

    def losing(self, search):
        if search.streams.seed == 0 and search.generation == 2:
            shutil.rmtree(self.folder)
        log(self, search)

    monkeypatch.setattr(recorder.Recorder, "__call__", losing)
    assert sweep("function", {"seed": range(3)}, generations=30).rows[0]["runs"] == 2


def test_a_jobs_time_is_its_share(monkeypatch):
    now, stretch = [0.0], Lockstep.stretch

    def slow(self, given, count):
        now[0] += count
        return stretch(self, given, count)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Lockstep, "stretch", slow)
    sweep("function", {"seed": range(4)}, time_limit=2)
    results = [stored(job)[0] for job in jobs_of(Path("s"))]
    assert {(result["generations"], result["stop_reason"]) for result in results} == {(8, "time_limit")}


def test_validation_and_the_test_are_batched(monkeypatch):
    calls, over_problems = [], batch._over_problems
    monkeypatch.setattr(batch, "_over_problems", lambda *a: calls.append(len(result := over_problems(*a))) or result)
    gaevo.sweep(**small("cartpole"), over={"seed": range(4)}, generations=4, quiet=True)
    assert calls == [4, 4, 4]  # After 3 generations, at the end, and the test.


@pytest.mark.pictures
def test_the_first_seed_of_each_setting_has_pictures_in_tensorboard():
    gaevo.sweep(**small("cartpole"), over={"algorithm.sigma": [0.1, 0.2], "seed": [0, 1]}, generations=1, run_dir="s")
    events = [next(job.glob("events*")).read_bytes() for job in jobs_of(Path("s"))]
    assert [b"test/test episodes" in x and b"test/episode" in x for x in events] == [True, False, True, False]


def test_a_terminal_gets_one_bar_for_the_sweep_and_a_log_a_line_for_each_job(capsys, monkeypatch):
    gaevo.sweep("xor", over={"seed": range(3)}, generations=2)
    assert capsys.readouterr().err.count("on validation after") == 3
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    gaevo.sweep("xor", over={"seed": range(3)}, generations=2)
    shown = capsys.readouterr().err
    assert "0/3 jobs" in shown and "\n" not in shown


def test_too_many_jobs_are_refused_at_once(command):
    with pytest.raises(gaevo.GaevoError, match="more than 10,000 jobs"):
        sweep("xor", {"seed": range(10**12)})
    with pytest.raises(SystemExit, match="more than 10,000 jobs"):
        command("-m", "seed=range(1000000000000)", "population=8,9")
    assert not list(Path().iterdir())


def test_runs_whose_populations_grow_apart_are_still_those_alone(evolve):
    settings = {
        "problem": {"name": "function", "dimensions": 1},
        "algorithm": {"restarts": "bipop"},
        "generations": 260,
    }
    gaevo.sweep(**settings, over={"seed": [0, 1, 2]}, run_dir="sweep", quiet=True)
    together, alone = gaevo.resume("sweep/1_seed=1"), evolve(**settings, seed=1)
    assert_same(together, alone)
    assert alone.evaluations > 260 * 4
