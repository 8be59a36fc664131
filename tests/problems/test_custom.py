import random
from pathlib import Path

import numpy as np
import pytest
import torch
from everything import ALGORITHMS, bowl, custom

import gaevo


def test_batched_and_one_at_a_time_are_the_same_search(evolve):
    batched = evolve(custom(bowl, genes=3), population=32, generations=40)
    single = evolve(
        custom(lambda x: bowl(x[None]).item(), genes=3, batched=False, maximise=False), population=32, generations=40
    )
    assert torch.equal(batched.population, single.population) and batched.objective < 0.05


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_keeps_to_bounds_and_kinds(evolve, algorithm):
    def fitness(x):
        assert ((x[:, 0] >= -1) & (x[:, 0] <= 2) & (x[:, 1] >= 3) & (x[:, 1] <= 9)).all() and x.isfinite().all()
        assert torch.equal(x[:, 1], x[:, 1].round()) and {*x[:, 2].tolist()} <= {0, 1}
        return x[:, :3].sum(1) - x[:, 3].abs()

    genes = {"kind": ["real", "integer", "binary", "real"], "bounds": [[-1, 2], [3, 9], None, None]}
    result = evolve(custom(fitness, maximise=True, **genes), algorithm=algorithm, population=64, generations=60)
    assert result.objective > 10


@pytest.mark.parametrize("batched", [True, False])
def test_a_fitness_of_networks(evolve, batched):
    inputs = torch.linspace(-1, 1, 16)[:, None]

    @gaevo.minimise
    def error(network):
        return (network(inputs) - inputs.abs()).square().mean((-2, -1))

    problem = custom(error, inputs=1, outputs=1, batched=batched)
    result = evolve(problem, model={"name": "mlp", "hidden": [4]}, algorithm="cma", generations=100)
    assert (
        error(gaevo.load(result.run_dir)).item() == pytest.approx(result.objective, rel=1e-3)
        and result.objective < 0.01
    )


@pytest.mark.parametrize(
    "draw", [lambda n: torch.randn(n), lambda n: torch.tensor(np.random.randn(n)), lambda n: random.gauss()]
)
def test_noise_is_noticed_reported_honestly_and_resumed_exactly(evolve, draw):
    problem = custom(gaevo.minimise(lambda x: bowl(x) + draw(len(x))), genes=3)
    states = torch.get_rng_state(), np.random.get_state()[1].tolist(), random.getstate()
    straight = evolve(problem, generations=25)
    assert (
        torch.equal(torch.get_rng_state(), states[0])
        and (np.random.get_state()[1].tolist(), random.getstate()) == states[1:]
    )
    assert abs(straight.objective - bowl(straight.genome[None])) < 3 * straight.objective_error < 0.5
    resumed = gaevo.resume(
        evolve(problem, generations=7).run_dir, generations=25, problem={"fitness": problem["fitness"]}
    )
    assert torch.equal(resumed.population, straight.population)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (
            custom(lambda x: x.sum(), genes=3, maximise=True, batched=True),
            r'\[2\], but it is shape \[\].*"batched": False',
        ),
        (custom(lambda x: x[0] + x[1], genes=2, maximise=True, batched=True), r"shape \[3\], but it is shape \[2\]"),
        (custom(lambda x: None, genes=2, maximise=True, batched=False), "one number, but it is NoneType"),
        (custom(lambda x: x.sum(1), genes=3), "is a higher score better"),
        (custom(bowl, genes=3, maximise=True), "declares the opposite"),
        (custom(bowl), "how many genes"),
        (custom(bowl, genes=3, kind="integer"), "need problem.bounds"),
        (custom(bowl, genes=3, bounds=[[0, 1], [0, 1]]), "problem.bounds says 2"),
        (bowl, "Set genes, or"),
    ],
)
def test_mistakes_are_named(evolve, problem, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve(problem)


def test_from_the_command_line_by_dotted_path(command):
    Path("ones.py").write_text("def count(bits):\n    return bits.sum(1)\n")
    settings = ["problem.fitness=ones.count", "problem.kind=binary", "problem.genes=30", "problem.maximise=true"]
    command("problem=custom", *settings, "generations=1", "seed=0", "hydra.run.dir=run")
    with pytest.raises(SystemExit, match=r"pass it again: problem\.fitness=ones\.count"):
        command("resume", "run")
    command("resume", "run", settings[0], "generations=50")
    assert gaevo.load("run").tolist() == [1] * 30


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_ask_and_tell_is_the_same_search_as_evolve(evolve, algorithm):
    search = gaevo.AskTell(3, maximise=False, algorithm=algorithm, population=44, seed=0)
    for _ in range(9):
        assert torch.equal(search.ask(), search.ask())
        search.tell(bowl(search.ask()).numpy())
    result = evolve(custom(bowl, genes=3), algorithm=algorithm, population=44, generations=9)
    assert search.best_score == pytest.approx(result.history["best"].min()) == bowl(search.best[None]).item()


def test_a_callback_sees_raw_scores_and_can_end_the_run(evolve):
    seen = []
    result = evolve("phrase", callbacks=[lambda s: seen.append(s.scores.max().item()), lambda s: s.generation == 12])
    assert result.stop_reason == "callback" and seen == pytest.approx(result.history["best"]) and len(seen) == 12


def test_a_numpy_function_with_numpy_settings(evolve):
    problem = custom(lambda x: np.sum(x**2, axis=1), maximise=False, bounds=list(zip(-np.ones(3), np.ones(3))))
    assert evolve(problem, generations=40).objective < 1e-4


def test_another_function_of_the_same_name_is_another_experiment(evolve):
    folder = evolve(custom(lambda x: x.sum(1), genes=2, maximise=True), generations=2).run_dir
    with pytest.raises(gaevo.GaevoError, match="another experiment"):
        gaevo.resume(folder, generations=4, problem={"fitness": lambda x: 1 - x.sum(1)})


def test_blocks_follow_from_the_first_try_so_resuming_is_exact_when_later_calls_have_more_rows(evolve):
    sizes = []

    def growing(networks):
        sizes.append(len(networks))
        return networks(torch.ones(4 if len(networks) < 4 else 8192, 1)).square().mean((1, 2))

    keywords = {"model": {"name": "mlp", "hidden": [32]}, "population": 16, "algorithm": "snes"}
    first = evolve(custom(growing, maximise=False, inputs=1, outputs=1, noisy=False), **keywords, generations=1)
    largest, sizes[:] = max(sizes), []
    gaevo.resume(first, generations=2, problem={"fitness": growing})
    assert max(sizes) == largest == 16
