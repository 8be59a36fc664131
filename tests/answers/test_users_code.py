import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from everything import ALGORITHMS, PROBLEMS, Homing, bowl, minimised, needs, passed_again, small
from torch import nn

import gaevo


def slope(at=1.0):
    """2 * at, by a gradient."""
    weight = torch.tensor(at, requires_grad=True)
    (weight**2).backward()
    return weight.grad.item()


class Sloping(Homing):
    def step(self, state, action):
        return super().step(state, action * slope())


@pytest.mark.parametrize(
    "keywords",
    [
        {"problem": minimised(lambda x: (x[0] - slope()).abs(), genes=1, batched=False), "population": 8},
        {"problem": "xor", "algorithm.mutation": lambda children: children * slope(0.5)},
        {"problem": "xor", "callbacks": [lambda now: slope()]},
        {"problem": "xor", "model": lambda: nn.Linear(int(slope()), 1)},
        {"problem": "episodes", **needs("episodes"), "problem.environment": Sloping},
        {"problem": "table", **needs("table"), "problem.metric": gaevo.maximise(lambda p, y: p[:, 0, 0] * slope())},
    ],
    ids=["fitness", "operator", "callback", "model", "environment", "metric"],
)
def test_gradients_are_allowed(evolve, keywords):
    assert evolve(**keywords, generations=3).generations == 3
    with torch.no_grad(), pytest.raises(RuntimeError, match="does not require grad"):
        evolve(**keywords, generations=3)


def test_even_through_the_networks(evolve):
    def of_the_inputs(networks):
        x = torch.linspace(-1, 1, 5).expand(len(networks), 5)[..., None].clone().requires_grad_()
        return (torch.autograd.grad(networks.each(x).sum(), x)[0] - 3).abs().mean((1, 2))

    def of_the_weights(network):
        network(torch.ones(1, 1)).square().sum().backward()
        return network.weight.grad.abs().sum()

    assert evolve(minimised(of_the_inputs), model=nn.Linear(1, 1), generations=30).objective < 1e-3
    problem = minimised(of_the_weights, batched=False)
    assert evolve(problem, model=nn.Linear(1, 1), algorithm="cma", generations=40).objective < 1e-2


def test_a_modules_outputs_can_still_go_to_numpy(evolve):
    problem = minimised(lambda network: abs(network(torch.ones(1, 1)).numpy().item() - 2), batched=False)
    assert evolve(problem, model=nn.Linear(1, 1), algorithm="cma", generations=40).objective < 1e-2


@pytest.fixture
def default_dtype():
    yield torch.set_default_dtype
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("problem", [name for name in PROBLEMS if name not in ("custom", "episodes")])
def test_the_default_dtype_changes_nothing(evolve, short_episodes, default_dtype, problem, dtype):
    keywords = small(problem, "snes")
    usual = evolve(**keywords, generations=4)
    default_dtype(dtype)
    other = gaevo.resume(evolve(**keywords, generations=2), generations=4, **passed_again(keywords))
    assert other.objective == usual.objective and torch.equal(other.population.float(), usual.population)
    assert torch.get_default_dtype() == dtype


@pytest.mark.parametrize("batched", [True, False])
def test_under_float64_your_own_tensors_fit_what_you_are_given(evolve, default_dtype, batched):
    default_dtype(torch.float64)
    matrix = torch.eye(2)
    result = evolve(
        minimised(lambda x: (x @ matrix).square().sum(-1), genes=2, batched=batched), algorithm="cma", generations=50
    )
    assert (result.genome @ matrix).abs().max() < 0.01
    problem = minimised(lambda network: (network(torch.eye(2)) @ matrix).square().sum((-1, -2)), batched=batched)
    result = evolve(problem, model=nn.Linear(2, 2), algorithm="cma", generations=80)
    assert gaevo.load(result, model=nn.Linear(2, 2))(matrix).abs().max() < 0.1 > result.model(matrix).abs().max()
    assert (gaevo.AskTell(2, maximise=True, algorithm="snes").ask() @ matrix).isfinite().all()


def test_a_module_may_set_it_and_use_gradients_as_it_is_imported(command, default_dtype):
    lines = ["import torch", "torch.set_default_dtype(torch.float64)", "torch.ones((), requires_grad=True).backward()"]
    Path("doubles.py").write_text("\n".join([*lines, "def f(x):", "    return (x @ torch.ones(2)).abs()"]))
    settings = ["problem.fitness=doubles.f", "problem.genes=2", "problem.maximise=false", "algorithm=snes"]
    assert "Stopped after 3" in command("problem=custom", *settings, "generations=3")


def test_your_own_settings_stay_numbers_whatever_they_are_called(command):
    Path("named.py").write_text(
        "def fill(children, target, time, group, path):\n"
        "    assert path == 'a b,é'\n"
        "    return children.fill_(target + time + sum(group))\n"
    )
    own = [f"algorithm.mutation.{setting}" for setting in ("target=3", "time=0.5", "group=[1,2]", "path=a b,é")]
    command("algorithm=simple_ga", "algorithm/mutation=named.fill", *own, "generations=2", "hydra.run.dir=run")
    assert gaevo.resume("run", algorithm={"mutation": "named.fill"}).population.unique().tolist() == [6.5]


def test_a_broken_pipe_is_an_error_in_your_code_and_not_in_gaevos_output(command):
    Path("piping.py").write_text("def f(x):\n    raise BrokenPipeError\n")
    with pytest.raises(BrokenPipeError):
        command("problem=custom", "problem.fitness=piping.f", "problem.genes=2", "problem.maximise=false")
    reader, writer = os.pipe()
    os.close(reader)
    helped = subprocess.run([sys.executable, "-m", "gaevo", "--help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (helped.returncode, helped.stderr) == (0, b"")


@pytest.mark.parametrize("batched", [True, False])
def test_an_exception_says_which_genome_and_what_to_do(evolve, batched):
    given = []

    def fragile(x):
        given.append(x.view(-1, 2))
        return bowl(given[-1]) if len(given) < 5 else 1 / 0

    with pytest.raises(ZeroDivisionError) as caught:
        evolve(minimised(fragile, genes=2, batched=batched), run_dir="run")
    note = caught.value.__notes__[0]
    assert "return NaN" in note and torch.equal(caught.value.genomes, given[-1])
    assert torch.equal(torch.tensor(json.loads(note[note.index("[") : note.index("]") + 1])), given[-1][0])
    assert bowl(gaevo.load("run")[None]) == bowl(torch.cat(given[:-1])).min()


def test_a_noisy_problem_keeps_a_champion_before_its_first_validation_too(evolve):
    with pytest.raises(ZeroDivisionError):
        evolve("adder", callbacks=[lambda now: 1 / (3 - now.generation)], run_dir="run")
    assert gaevo.load("run")(torch.ones(1, 2)).isfinite().all()


@pytest.mark.parametrize("algorithm", ["ga", "pgpe"])
def test_a_result_pickles_whatever_code_made_it(evolve, algorithm):
    problem = minimised(lambda networks: networks(torch.eye(2)).sum((1, 2)), inputs=2, outputs=1)
    result = evolve(
        problem, model="mlp", algorithm=algorithm, init=lambda n, space: torch.ones(n, space.size), generations=3
    )
    twin = pickle.loads(pickle.dumps(result))
    assert torch.equal(twin.population, result.population) and twin.objective == result.objective
    assert torch.equal(twin.model(torch.eye(2)), result.model(torch.eye(2)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_unpickled_ask_and_tell_goes_on_exactly(algorithm):
    search = gaevo.AskTell(3, maximise=False, algorithm=algorithm, population=44, start=[[3, 3, 3], [1, 1, 1]], seed=0)
    twin = copy.deepcopy(search)
    for _ in range(12):  # Past the first review.
        genomes = search.ask()
        assert torch.equal(twin.ask(), genomes)
        twin = pickle.loads(pickle.dumps(twin))  # Between ask and tell, and then after tell.
        for one in (search, twin):
            one.tell(bowl(genomes))
        twin = pickle.loads(pickle.dumps(twin))
    assert twin.best_score == search.best_score


@pytest.mark.parametrize(
    "use", [pickle.dumps, torch.vmap, lambda m: torch.vmap(torch.func.jacrev(m))(torch.ones(3, 1))]
)
def test_the_module_that_a_fitness_is_given_is_an_ordinary_one(evolve, use):
    def fitness(network):
        use(network)
        return torch.vmap(network)(torch.ones(3, 1)).square().sum()

    assert evolve(minimised(fitness, batched=False), model=nn.Linear(1, 1), population=4, generations=2).calls > 7


@pytest.mark.parametrize("batched", [True, False])
def test_under_a_narrow_default_a_fitness_gets_that_unless_an_integer_would_change(evolve, default_dtype, batched):
    default_dtype(torch.bfloat16)
    matrix, quick = torch.eye(2), {"algorithm": "cma", "generations": 40}
    assert evolve(minimised(lambda x: (x @ matrix).abs().sum(-1), genes=2, batched=batched), **quick).objective < 0.1
    problem = minimised(lambda network: (network(matrix) @ matrix).abs().mean((-1, -2)), batched=batched)
    assert evolve(problem, model=nn.Linear(2, 2), **quick).objective < 0.1
    odd = minimised(lambda x: (x - 1001).abs().sum(-1), kind="integer", bounds=[[990, 1010]], batched=batched)
    assert evolve(odd, **quick).genome.tolist() == [1001]
