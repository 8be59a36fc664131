"""Whole runs on the device of pretend.py. test_cuda.py has what only a real GPU can show."""

import json
import multiprocessing
from pathlib import Path

import pytest
import torch
from everything import DISTINCT_ALGORITHMS, ON_THE_HOST, PROBLEMS, assert_same, bowl, passed_again, search_for, small
from hydra.types import RunMode
from pretend import CUDA, is_on_gpu, pretend_cuda

import gaevo
from gaevo.cli.launchers import share_out
from gaevo.core.devices import find_device
from gaevo.engine import graphs
from gaevo.engine.ranks import Ranks
from gaevo.engine.scoring import Scorer
from gaevo.engine.stopping import Stopping
from gaevo.runs.build import build
from gaevo.runs.placing import placed
from gaevo.runs.recorder import Recorder
from gaevo.settings.compose import compose, from_keywords
from gaevo.settings.stored import as_data
from gaevo.sweeps.jobs import Job

pytestmark = pytest.mark.usefixtures("short_episodes")


@pytest.fixture
def gpu(monkeypatch):
    with pretend_cuda(monkeypatch, count=2) as mode:
        yield mode


def test_the_pretence_is_strict(gpu):
    there = torch.ones(49, dtype=torch.float64, device=CUDA)
    assert there.mean().item() < 1 and len(gpu.waits) == 1
    for wrong in (lambda: there + torch.ones(49), there.numpy, lambda: there.normal_(generator=torch.Generator())):
        with pytest.raises((RuntimeError, TypeError)):
            wrong()


@pytest.mark.pictures
@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_problem_runs_and_resumes_and_hands_over_on_the_cpu(gpu, evolve, problem):
    keywords, seen = small(problem) | {"device": "cuda", "compile": "auto", "population": 12}, []
    first = evolve(**keywords, generations=3, callbacks=[lambda now: seen.append(now.scores)])
    result = gaevo.resume(first.run_dir, generations=5, **passed_again(keywords))
    assert (result.device, result.generations) == ("cuda", 5) and not any("graph" in x for x in result.notices)
    assert (gpu.captures > 0) == (problem not in (*ON_THE_HOST, "episodes"))
    model = [result.model] if torch.is_tensor(result.model) else result.model.state_dict().values()
    assert not any(map(is_on_gpu, [result.genome, result.population, *seen, *model]))


@pytest.mark.parametrize(
    ("problem", "algorithm", "islands"),
    [*(("xor", name, 1) for name in DISTINCT_ALGORITHMS), ("cartpole", None, 1), ("function", "ga", 3)],
)
def test_a_graph_changes_nothing(gpu, evolve, problem, algorithm, islands):
    keywords = small(problem, algorithm) | {"device": "cuda", "generations": 6, "islands": islands}
    eager, captured = evolve(**keywords), evolve(**keywords | {"compile": "auto"})
    assert_same(eager, captured)
    assert gpu.replays >= 5 and not captured.notices


@pytest.mark.parametrize(
    ("problem", "algorithm"), [("maze", "cma_mae"), ("table", "neat"), ("gym", "neat"), ("gym", "map_elites")]
)
def test_grids_and_wiring_keep_to_their_device(gpu, evolve, problem, algorithm):
    grid = {"problem.descriptors": [0], "algorithm.grid": [[-1, 1, 4]]} if algorithm == "map_elites" else {}
    keywords = small(problem, algorithm) | grid | {"device": "cuda", "population": 8, "compile": "auto"}
    result = gaevo.resume(evolve(**keywords, generations=3), generations=4)
    kept = result.archive.genomes if result.archive else result.population
    assert result.generations == 4 and not any(map(is_on_gpu, [kept, *result.model.state_dict().values()]))


@pytest.mark.parametrize("problem", sorted({*PROBLEMS} - {*ON_THE_HOST}))
def test_a_stretch_waits_for_the_gpu_once(gpu, tmp_path, problem):
    settings = from_keywords(small(problem) | {"compile": "auto", "population": 8, "seed": 0})[0]
    search = build(settings | {"validate_every": 100, "log_every": 100}, CUDA)
    recorder, stopping = Recorder(tmp_path, search, as_data(settings | {"log_every": 100})), Stopping(stop_at=1e9)
    for _ in range(3):
        gpu.waits.clear()
        search.run_stretch(stopping, [recorder], 2)
        stopping(search)
    assert len(gpu.waits) == 1, gpu.waits


def test_episodes_are_captured_a_few_dozen_steps_at_a_time_and_end_early(gpu, monkeypatch):
    search = search_for(CUDA, **small("cartpole") | {"compile": "auto"})
    monkeypatch.setattr(search.problem.simulator, "steps", 500)
    search.problem.compile_itself(search.compiler)
    falling, cases = torch.zeros(2, search.problem.space.size, device=CUDA), search.problem.draw_cases(2, drawn(search))
    search.problem.score(falling, cases)
    gpu.replays = 0
    assert search.problem.score(falling, cases).score.max() < 25 and gpu.replays == 1


def drawn(search):
    return search.streams.cases.at(1)


@pytest.mark.parametrize("fault", ["cannot be captured", "differs"])
def test_if_a_graph_fails_the_run_goes_on_eagerly_and_says_so(gpu, evolve, monkeypatch, capsys, fault):
    def capture(work):
        return (lambda: None) if fault == "differs" else gpu.capture(lambda: torch.ones(1, device=CUDA).item())

    monkeypatch.setattr(graphs, "capture", capture)
    keywords = small("xor") | {"device": "cuda", "generations": 7}
    result = evolve(**keywords | {"compile": "auto"})
    assert_same(result, evolve(**keywords))
    assert len(result.notices) == 1 and fault in result.notices[0] and "one by one" in capsys.readouterr().err


@pytest.mark.parametrize("problem", ["xor", "cartpole"])
def test_a_batch_is_one_graph_and_its_runs_leave_by_their_own_limits(gpu, evolve, problem):
    keywords = small(problem, "snes") | {"device": "cuda", "compile": "auto", "quiet": True}
    gaevo.sweep(**keywords, over={"generations": [4, 7], "algorithm.sigma": [0.1, 0.3], "seed": [0, 1]}, run_dir="s")
    results = [json.loads(path.read_text()) for path in sorted(Path("s").glob("*/result.json"))]
    assert [result["generations"] for result in results] == [4] * 4 + [7] * 4
    assert gpu.captures == 1 if problem == "xor" else 1 < gpu.captures < 8  # Episodes have graphs for validation too.
    alone = evolve(**keywords, **{"algorithm.sigma": 0.3}, generations=7, seed=1)
    assert results[-1]["objective"] == pytest.approx(alone.objective, rel=1e-3) and not results[-1]["notices"]


def test_a_perfect_score_is_exactly_that(gpu, evolve):
    text = "a" * 49
    start = [float(ord("a") - 32)] * 49
    result = evolve({"name": "phrase", "text": text}, device="cuda", start=start, generations=2)
    assert (result.stop_reason, result.validation) == ("stop_at", 1)


def own_mutation(children):
    return children


@pytest.mark.parametrize(
    ("keywords", "runs", "expected"),
    [
        ({}, 1, "cpu"),
        ({}, 1000, "cuda"),
        ({"population": 100_000}, 1, "cuda"),
        ({"population": 100_000, "generations": 2}, 1, "cpu"),
        ({"population": 100_000, "algorithm.mutation": own_mutation}, 1, "cpu"),
    ],
)
def test_auto_takes_a_gpu_for_much_work_that_is_all_gaevos(gpu, keywords, runs, expected):
    settings = from_keywords({"problem": "adder", "seed": 0, **keywords})[0]
    with placed(lambda device: build(settings, device), settings, "auto", runs) as search:
        assert search.streams.device.type == expected


def test_a_run_that_chose_the_cpu_stays_there(gpu, evolve):
    assert gaevo.resume(evolve("xor", generations=2).run_dir, generations=3).device == "cpu"


@pytest.mark.parametrize(
    ("capability", "is_usable"), [((6, 1), False), ((7, 0), False), ((8, 9), True), ((12, 0), False)]
)
def test_a_card_with_no_kernels_is_not_used(gpu, monkeypatch, capability, is_usable):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
    assert (find_device("auto").type == "cuda") == is_usable
    if not is_usable:
        with pytest.raises(gaevo.GaevoError, match="no kernels for the Pretend GPU"):
            find_device("cuda")


def test_a_build_for_the_cpu_says_how_to_get_another(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(gaevo.GaevoError, match=r"built for the CPU alone.*pytorch\.org"):
        find_device("cuda")


def test_workers_take_the_gpus_in_turn(gpu, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "name", "LokyProcess-3")
    assert [str(find_device(name)) for name in ("auto", "cuda:0", "cpu")] == ["cuda:1", "cuda:0", "cpu"]


def test_your_code_meets_the_runs_gpu_and_exact_convolutions_and_both_are_put_back(gpu, evolve):
    seen = set()

    def fitness(genomes):
        seen.add((torch.cuda.current_device(), torch.backends.cudnn.allow_tf32))
        return bowl(genomes)

    evolve({"name": "custom", "fitness": fitness, "genes": 2, "maximise": False}, device="cuda:1", generations=1)
    assert seen == {(1, False)} and (torch.cuda.current_device(), torch.backends.cudnn.allow_tf32) == (0, True)


def test_every_rank_has_a_block_on_gpus(gpu):
    search = search_for(CUDA, problem="adder", population=1000)
    assert len(Scorer(search.problem, search.algorithm, Ranks(0, 2), None, "float32").blocks(1000)) == 2


def sharing(launcher, device, *overrides):
    settings = [from_keywords({"problem": "xor", "seed": seed, "device": device})[0] for seed in range(8)]
    hydra = compose([f"hydra/launcher={launcher}", *overrides], mode=RunMode.MULTIRUN).hydra
    return share_out([Job(Path(str(n)), {}, own, None) for n, own in enumerate(settings)], hydra)


def test_joblib_has_a_worker_for_each_gpu_unless_told_otherwise(gpu):
    shares, overrides = sharing("joblib", "cuda")
    assert [len(share) for share in shares] == [4, 4] and overrides == ["hydra.launcher.n_jobs=2"]
    shares, overrides = sharing("joblib", "cuda", "hydra.launcher.n_jobs=4")
    assert len(shares) == 4 and overrides == ["hydra.launcher.n_jobs=4"]


def test_the_local_executor_sees_the_gpus_that_the_sweep_does(gpu, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    overrides = sharing("submitit_local", "cuda").overrides
    settings = compose([*overrides, "hydra.job.num=5"]).hydra.job.env_set
    assert dict(settings) == {"CUDA_VISIBLE_DEVICES": "2,3", "LOCAL_RANK": "5"}


@pytest.mark.parametrize("algorithm", ["de", "ga", "portfolio"])
@pytest.mark.parametrize("batched", [True, False])
def test_constraints_and_metrics_stay_on_their_device(gpu, evolve, algorithm, batched):
    def function(x):
        return gaevo.Evaluation(x.square().sum(-1), constraints=1 - x[..., 0], metrics={"first": x[..., 0]})

    settings = {"genes": 2, "bounds": [0, None], "maximise": False, "batched": batched, "dtype": "float64"}
    first = evolve(function, **settings, algorithm=algorithm, device="cuda", evaluations=120, generations=3)
    result = gaevo.resume(first, function, generations=30)
    assert result.feasible and result.metrics["first"] == result.best[0] and not is_on_gpu(result.best)
