"""These need a GPU, and are skipped without one: pytest -m cuda."""

import pytest
import torch
from everything import (
    ALGORITHMS,
    DISTINCT_ALGORITHMS,
    ON_THE_HOST,
    PROBLEMS,
    WITH_GRIDS,
    assert_same,
    passed_again,
    search_for,
    seeded,
    small,
)
from tiny_models import prompts, tiny
from torch import nn

import gaevo
from gaevo.engine.graphs import capture

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
CUDA = torch.device("cuda")
ON_THE_DEVICE = [name for name in ALGORITHMS if name != "portfolio"]


@pytest.mark.parametrize("problem", ["adder", "function", "mnist", "table", "tictactoe"])
def test_the_gpu_scores_as_the_cpu_does(problem):
    here, there = search_for(**small(problem)), search_for(CUDA, **small(problem))
    genomes, cases = here.restarts.initial(0)(16), here.problem.draw_cases(16, here.streams.cases.at(1))
    scores = there.problem.score(genomes.to(CUDA), tuple(tensor.to(CUDA) for tensor in cases))
    assert torch.allclose(scores.cpu(), here.problem.score(genomes, cases), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_resuming_on_the_gpu_is_bit_identical(evolve, short_episodes, problem):
    keywords = small(problem) | {"device": "cuda"}
    resumed = gaevo.resume(evolve(**keywords, generations=4).run_dir, generations=7, **passed_again(keywords))
    assert torch.equal(resumed.population, evolve(**keywords, generations=7).population)


@pytest.mark.parametrize(
    ("problem", "algorithm"),
    [*(("adder", name) for name in ON_THE_DEVICE), *((name, None) for name in PROBLEMS if name not in ON_THE_HOST)],
)
def test_a_generation_never_waits_for_the_gpu(short_episodes, problem, algorithm):
    search = search_for(CUDA, **small(problem, algorithm))
    search.advance(2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        search.step(search.state, *search.streams.begin(3))
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    ("problem", "algorithm"),
    [*(("adder", name) for name in ON_THE_DEVICE), *((name, None) for name in PROBLEMS if name not in ON_THE_HOST)],
)
def test_a_graph_is_captured_and_changes_nothing(evolve, problem, algorithm):
    keywords = small(problem, algorithm) | {"device": "cuda", "generations": 7}
    captured = evolve(**keywords | {"compile": "auto"})
    assert not any("graph" in notice for notice in captured.notices)
    assert_same(captured, evolve(**keywords))


@pytest.mark.parametrize(
    ("problem", "algorithm"),
    [
        *(("adder", name) for name in DISTINCT_ALGORITHMS),
        *((name, None) for name in PROBLEMS if name not in (*ON_THE_HOST, "adder", "tictactoe")),
        pytest.param("tictactoe", None, marks=pytest.mark.xfail(reason="its replay differs, with PyTorch 2.11")),
    ],
)
def test_a_fused_graph_scores_as_eager_code_does_and_resumes(evolve, short_episodes, problem, algorithm):
    keywords = small(problem, algorithm) | {"device": "cuda", "compile": True}
    straight, eager = evolve(**keywords, generations=12), evolve(**keywords | {"compile": False}, generations=2)
    assert straight.compile_seconds > 0 and straight.notices == eager.notices
    assert straight.history["median"][:2] == pytest.approx(eager.history["median"], rel=0.01)
    assert_same(straight, gaevo.resume(evolve(**keywords, generations=5), generations=12, **passed_again(keywords)))


def awkward_table(problem, kind, rows=600, **settings):
    """Keywords for a table with far-out inputs, whose target is a number, or one of two or three uneven classes."""
    inputs = torch.randn(rows, 4, generator=seeded())
    values = inputs[:, 0] + inputs[:, 1] * inputs[:, 2]
    inputs[::50, 3] *= 1000
    edges = {"number": None, "two": [1.8], "three": [0.8, 2.0]}[kind]
    targets = torch.bucketize(values, torch.tensor(edges)) if edges else 100 + 10 * values
    settings |= {"path": None, "target": None, "data": (inputs.numpy(), targets.numpy())}
    return small(problem) | {f"problem.{name}": value for name, value in settings.items()}


TABLES = {
    "weighted batches": {"kind": "three", "penalty": 5, "tame": True},
    "thresholds": {"kind": "two", "metric": "f1", "smoothing": 0.1},
    "steered by a metric": {"kind": "three", "metric": "auc", "steer": "metric"},
    "weighted validation": {"kind": "three", "metric": "balanced_accuracy", "rows": 24_000, "validation": 0.5},
    "regression": {"kind": "number", "metric": "mae", "penalty": 5},
}


@pytest.mark.parametrize(
    ("problem", "table"),
    [
        *(pytest.param("table", table, id=name) for name, table in TABLES.items()),
        *(
            pytest.param("tune", {"kind": kind, "folds": folds}, id=f"designs-{kind}-{folds}")
            for kind in ("three", "number")
            for folds in (1, 5)
        ),
    ],
)
def test_an_awkward_table_is_scored_and_validated_as_on_the_cpu(problem, table):
    keywords = awkward_table(problem, **table)
    here, there = search_for(**keywords), search_for(CUDA, **keywords)
    genomes, cases = here.restarts.initial(0)(16), here.problem.draw_cases(16, here.streams.cases.at(1))
    expected = here.problem.score(genomes, cases)
    scores = there.problem.score(genomes.to(CUDA), tuple(tensor.to(CUDA) for tensor in cases))
    if problem == "tune":
        genomes, expected, scores = torch.cat([genomes, expected[1]], 1), expected.scores, scores.scores
    torch.testing.assert_close(scores.cpu(), expected, rtol=1e-3, atol=1e-3)
    validated = there.problem.validate(genomes.to(CUDA))
    torch.testing.assert_close(validated.cpu(), here.problem.validate(genomes), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("compile", ["auto", True])
@pytest.mark.parametrize("table", TABLES)
def test_an_awkward_table_is_captured_and_resumes(evolve, table, compile):
    keywords = awkward_table("table", **TABLES[table]) | {"device": "cuda", "compile": compile}
    straight, eager = evolve(**keywords, generations=7), evolve(**keywords | {"compile": False}, generations=7)
    assert straight.compile_seconds > 0 and straight.notices == eager.notices
    assert straight.history["median"][:2] == pytest.approx(eager.history["median"][:2], rel=0.01)
    data = {"problem.data": keywords["problem.data"]}
    assert_same(straight, gaevo.resume(evolve(**keywords, generations=4), generations=7, **data))


def test_a_large_population_has_the_history_that_it_has_on_the_cpu(evolve):
    here, there = (evolve("function", population=5000, generations=1, device=name) for name in ("cpu", "cuda"))
    for column in ("best", "mean", "median", "worst"):
        assert there.history[column] == pytest.approx(here.history[column], rel=1e-4)


def test_after_a_capture_that_fails_the_gpu_still_works():
    ones, stream = torch.ones(3, device=CUDA), torch.cuda.current_stream()
    with pytest.raises(RuntimeError):
        capture(lambda: ones.sum().item())
    assert torch.cuda.current_stream() == stream and (ones + torch.rand(3, device=CUDA)).min() >= 1
    torch.cuda.empty_cache()
    capture(lambda: ones.add_(1))()
    assert ones.tolist() == [3, 3, 3]


@pytest.mark.parametrize(("problem", "goal"), [("adder", 1), ("cartpole", 475)])
def test_a_batch_of_seeds_is_solved(problem, goal):
    table = gaevo.sweep(problem, over={"seed": range(16)}, device="cuda", quiet=True)
    (runs,) = table.groups.values()
    assert len(runs) == 16 and all(run.result["objective"] >= goal and not run.result["notices"] for run in runs)


@pytest.mark.parametrize("algorithm", [*DISTINCT_ALGORITHMS, "portfolio"])
@pytest.mark.parametrize("genes", [{"bounds": [0, None], "dtype": "float64"}, {"kind": "permutation"}], ids=str)
def test_a_constrained_function_runs_and_resumes_there(evolve, algorithm, genes):
    def function(x):
        assert x.is_cuda
        return gaevo.Evaluation((x - 1).square()[:, 1:].sum(1), constraints=2 - x[:, 0], metrics={"first": x[:, 0]})

    settings = {"genes": 5, **genes, "maximise": False, "batched": True, "algorithm": algorithm, "device": "cuda"}
    straight, stopped = (evolve(function, **settings, generations=n) for n in (25, 12))
    assert_same(gaevo.resume(stopped, function, generations=25), straight)
    assert straight.metrics["first"] == straight.genome[0] and straight.feasible == (straight.genome[0] >= 2)


@pytest.mark.parametrize("compile", [False, "auto"])
def test_a_population_that_grows_goes_on_there(evolve, compile):
    result = evolve(
        {"name": "function", "dimensions": 2},
        algorithm={"restarts": "bipop"},
        generations=900,
        device="cuda",
        compile=compile,
    )
    assert (
        result.objective < 1e-12 and len({*result.history["evaluations"][1:] - result.history["evaluations"][:-1]}) > 1
    )


@pytest.mark.parametrize("frozen", [None, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", ["gpt2", "llama", "t5"])
def test_a_language_model_generates_in_one_batch_and_resumes(evolve, name, frozen):
    def reward(networks):
        tokens = networks.generate(**prompts(), max_new_tokens=4, min_new_tokens=4, do_sample=False)
        return -(tokens[..., -4:] - 7).abs().float().mean((1, 2))

    module = tiny(name).to(frozen or torch.float32)
    for label, weights in module.named_parameters():
        weights.requires_grad = not frozen or ".1." in label
    settings = {"model": module, "maximise": True, "algorithm": "low_rank_es", "population": 32}
    straight, stopped = (evolve(reward, **settings, device="cuda", generations=count) for count in (6, 3))
    assert not straight.notices and straight.objective > straight.start
    assert_same(gaevo.resume(stopped, reward, model=module, generations=6), straight)
    if not frozen:
        assert evolve(reward, **settings, generations=1).history["mean"][0] == pytest.approx(
            straight.history["mean"][0], rel=0.02
        )


@pytest.mark.parametrize("kind", ["large", "convolution", "lstm"])
def test_a_module_is_scored_as_on_the_cpu_and_resumes(evolve, kind):
    torch.manual_seed(0)
    module, shape = {
        "large": (nn.Sequential(nn.Linear(2100, 2100), nn.LayerNorm(2100), nn.Linear(2100, 2)), [2100]),
        "convolution": (nn.Sequential(nn.Conv2d(1, 4, 3), nn.MaxPool2d(2), nn.Conv2d(4, 2, 3)), [1, 12, 12]),
        "lstm": (nn.LSTM(3, 4, batch_first=True), [5, 3]),
    }[kind]
    x = torch.randn(6, *shape)

    def size(networks):
        return (networks(x)[0] if kind == "lstm" else networks(x)).flatten(1).square().mean(1)

    settings = {"model": module, "maximise": False, "algorithm": "low_rank_es", "population": 8, "validate_every": 2}
    straight, stopped = (evolve(size, **settings, device="cuda", generations=count) for count in (5, 3))
    here = evolve(size, **settings, generations=1)
    assert straight.history["mean"][0] == pytest.approx(here.history["mean"][0], rel=1e-3)
    assert straight.notices == here.notices and straight.objective < straight.start
    assert_same(gaevo.resume(stopped, size, model=module, generations=5), straight)


@pytest.mark.parametrize(("problem", "algorithm"), [("maze", "map_elites"), ("maze", "cma_mae"), ("adder", "neat")])
def test_grids_and_wiring_resume_bit_for_bit_on_the_gpu(evolve, short_episodes, problem, algorithm):
    keywords = small(problem, algorithm) | {"device": "cuda", "compile": "auto"}
    assert_same(gaevo.resume(evolve(**keywords, generations=8), generations=14), evolve(**keywords, generations=14))


class Placed(gaevo.Problem):
    fitness = gaevo.Measure("size", maximise=False)

    def __init__(self, device):
        self.space = gaevo.space_of_genes(4, device)

    def score(self, genomes, cases):
        return gaevo.Evaluation(genomes.square().sum(1), descriptors=genomes[:, :2])


@pytest.mark.parametrize("algorithm", WITH_GRIDS)
def test_a_grid_is_filled_inside_a_graph(evolve, algorithm):
    result = evolve(
        Placed, algorithm={"name": algorithm, "grid": [[-2, 2, 8]] * 2}, device="cuda", compile=True, generations=60
    )
    archive = result.archive
    assert archive.coverage == 1 and not result.notices
    assert torch.allclose(archive.genomes.square().sum(1).double(), archive.scores, atol=1e-5)
