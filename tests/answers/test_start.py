import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from everything import ALGORITHMS, PROBLEMS, Counted, assert_same, bowl, minimised, needs, passed_again, seeded, small
from torch import nn

import gaevo


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_run_starts_where_another_ended_and_resumes_without_it(evolve, short_episodes, problem):
    first = evolve(**small(problem), generations=4)
    keywords = {**small(problem, "de"), "seed": 5, "start": first}
    straight, stopped = evolve(**keywords, generations=5), evolve(**keywords, generations=2)
    sign = 1 if first.maximise else -1
    assert straight.start == pytest.approx(first.validation, rel=1e-4)
    assert sign * straight.validation >= sign * straight.start
    shutil.rmtree(first.run_dir)
    assert_same(gaevo.resume(stopped, generations=5, **passed_again(keywords)), straight)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_improves_on_a_single_point(evolve, algorithm):
    start = [40.0, -40.0, 40.0]
    problem = minimised(lambda x: (x - torch.tensor([41.0, -39, 41])).square().sum(1), genes=3)
    result = evolve(problem, algorithm=algorithm, start=start, population=64, generations=60)
    assert result.start == 3 and result.objective < 1.5


@pytest.mark.parametrize("start", [np.zeros((16, 6)), [[0, 0, 0, 0, 0, n % 2] for n in range(16)], torch.zeros(6)])
@pytest.mark.parametrize("kind", ["real", "binary"])
def test_differential_evolution_moves_from_copies(evolve, start, kind):
    problem = minimised(lambda x: (x - 1).square().sum(1), genes=6, kind=kind)
    assert evolve(problem, algorithm="de", start=start, generations=60).objective < 1e-3


def test_a_population_is_the_first_generation_and_a_strategy_starts_at_its_best(evolve):
    start = torch.randn(20, 3, generator=seeded())
    assert sorted(
        evolve(minimised(bowl, genes=3), start=start, algorithm="ga", population=20, generations=1).population.tolist()
    ) == sorted(start.tolist())
    result = evolve(minimised(bowl, genes=3), start=start, algorithm={"name": "snes", "sigma": 1e-6}, generations=1)
    assert torch.allclose(result.population, start[bowl(start).argmin()], atol=1e-4)


def test_a_start_that_is_good_enough_ends_the_run_and_can_be_reported(evolve, command):
    solved = evolve("adder", run_dir="a=b,c")
    assert "start     1 on validation" in command("problem=adder", "start=a=b,c", "algorithm=cma", "hydra.run.dir=next")
    result = gaevo.resume("next")
    assert (result.generations, result.objective) == (0, 1) and torch.equal(result.genome, solved.genome)
    assert len(gaevo.report("next")) == 3


def test_a_genome_on_the_command_line(command):
    command("problem=function", "problem.dimensions=2", "start=[0,0]", "generations=2", "hydra.run.dir=run")
    assert json.loads(Path("run/result.json").read_text())["objective"] == 0


def test_a_table_keeps_the_columns_classes_and_scaling_of_its_start(evolve):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"size": random.normal(50, 9, 300), "town": random.choice(["a", "b", "c"], 300)})
    rows["price"] = 3 * rows["size"] + 40 * (rows["town"] == "b")
    first = evolve({"name": "table", "data": rows, "target": "price"}, generations=30)
    later = rows[rows["town"] != "a"].assign(size=rows["size"] + 20, price=rows["price"] + 60)[
        ["price", "town", "size"]
    ]
    second = evolve({"name": "table", "data": later, "target": "price"}, start=first, stop_at=1e9)
    assert second.generations == 0 and gaevo.predict(second, rows).equals(gaevo.predict(first, rows))


@pytest.mark.parametrize(
    ("problem", "change", "shape"),
    [
        ("adder", {"problem.scale": 7}, [2]),
        ("mnist", {"problem.whitening": 1}, [4, 4]),
        ("gym", {"problem.steps": 9}, [3]),
    ],
)
def test_other_problems_keep_theirs(evolve, problem, change, shape):
    first = evolve(problem, **needs(problem), generations=2)
    second = evolve(problem, **needs(problem) | change, start=first, seed=1, stop_at=-1e9)
    inputs = 50 * torch.rand(9, *shape, generator=seeded())
    assert torch.allclose(second.model(inputs), first.model(inputs), atol=1e-4)


def test_a_module_gets_the_frozen_weights_of_its_start_too(evolve):
    def make():
        network = nn.Sequential(nn.Linear(2, 4), nn.LayerNorm(4), nn.Linear(4, 1))
        network[0].requires_grad_(False)
        return network

    first = evolve("xor", model=make(), generations=5)
    assert evolve("xor", model=make(), start=first, generations=1).start == pytest.approx(first.validation)


@pytest.mark.parametrize("problem", ["adder", "table", "mnist", "tictactoe", "gym"])
def test_a_champion_that_would_be_scaled_twice_is_refused_as_the_model(evolve, problem):
    champion = gaevo.load(evolve(**small(problem), generations=1))
    settings = {name: value for name, value in small(problem).items() if not name.startswith("model")}
    with pytest.raises(gaevo.GaevoError, match="as start"):
        evolve(**settings, model=champion)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ([1, 2], r"shape \[2\], but this search has 3 genes"),
        ([0, 9, 0], "gene 1 of start is 9"),
        ([0, 0, float("nan")], "gene 2 of start is nan"),
        ([[0, 0, 0], [0]], "equally long"),
        ("nowhere", "no such run"),
        (nn.Linear(1, 1), "start is a module.* Give it as model"),
        (3.5, "a run folder, a Result, a genome, a population"),
    ],
)
def test_a_wrong_start_is_named(evolve, start, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve(minimised(bowl, genes=3, bounds=[-1, 1]), start=start)


@pytest.mark.parametrize(("model", "message"), [({"hidden": [5]}, "17 genes"), ({"activation": "relu"}, "tanh.*relu")])
def test_so_is_a_start_from_another_model(evolve, model, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve("xor", start=evolve("xor", generations=1), model=model)


def test_a_strategys_centre_from_your_own_init_is_a_start(evolve):
    result = evolve("function", init=lambda count: torch.zeros(count, 10), generations=5)
    assert result.start == result.objective == 0


def test_a_sweep_takes_live_starts_and_goes_further_without_them():
    function = Counted()
    starts = {"near": torch.ones(2), "far": 9 * torch.ones(2)}
    gaevo.sweep(minimised(function, genes=2), over={"start": starts}, generations=1, run_dir="s", quiet=True)
    table = gaevo.resume("s", generations=2, problem={"fitness": function}, quiet=True)
    assert [runs[0].result["start"] for runs in table.groups.values()] == [0.5, 144.5]


def test_ask_and_tell_asks_about_its_start_first():
    search = gaevo.AskTell(2, maximise=False, algorithm="cma", start=[[9, 9], [5, 5]], seed=0)
    assert search.ask().tolist() == [[9, 9], [5, 5]]
    search.tell(bowl(search.ask()))
    assert search.best.tolist() == search.candidates()[0].tolist() == [5, 5]


@pytest.mark.parametrize("change", ["shuffled", "longer", "split_seed"])
def test_no_row_that_the_start_trained_on_is_tested(evolve, change):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 2)), columns=["x", "y"]).assign(n=range(7, 157))
    batches = []

    @gaevo.minimise
    def error(predictions, targets, numbers):
        batches.append({*numbers.tolist()})
        return (predictions - targets).square().mean(1)

    problem = {"name": "table", "data": rows[:100], "target": "y", "extra": ["n"], "metric": error, "batch": 1000}
    first = evolve(problem, generations=1)
    trained, tested = batches[0], batches[-1]
    changes = {"shuffled": {"data": rows[99::-1]}, "longer": {"data": rows}, "split_seed": {"split_seed": 1}}
    second = evolve(problem | changes[change], start=first, generations=1)
    assert batches[-1] >= tested and not batches[-1] & trained and "keep the part" in " ".join(second.notices)
    evolve(problem | {"split_seed": 2}, start=second, generations=1)
    assert batches[-1] == tested


def test_a_result_is_its_own_champion_whatever_has_become_of_its_folder(evolve):
    genes, network = evolve(minimised(bowl, genes=2), generations=9, run_dir="a"), evolve("xor", generations=1)
    shutil.rmtree("a")
    evolve(minimised(lambda x: bowl(x - 9), genes=2), generations=9, run_dir="a")
    second = evolve(minimised(bowl, genes=2), start=genes, generations=1)
    assert second.start == genes.objective == gaevo.resume(second, problem={"fitness": bowl}).start
    shutil.rmtree(network.run_dir)
    with pytest.raises(gaevo.GaevoError, match="no longer the one"):
        evolve("xor", start=network)
