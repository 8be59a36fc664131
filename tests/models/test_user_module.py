import copy

import pytest
import torch
from everything import CPU, seeded
from torch import nn

import gaevo
from gaevo.models.user_module import UserModule
from gaevo.models.ways import one_by_one


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.cell, self.head = kind(3, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.cell(x)[0][:, -1])


def tied():
    network = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2))
    network[2].weight = network[0].weight
    return network


def frozen():
    return nn.Sequential(nn.Linear(3, 4).requires_grad_(False), nn.ReLU(), nn.Linear(4, 2))


def normalised():
    network = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.LayerNorm(4), nn.Linear(4, 2))
    network(torch.randn(9, 3) + 2)
    return network


MODULES = {  # How to make it, the shape of a row, and the path that it takes.
    "plain": (lambda: nn.Sequential(nn.Linear(3, 4), nn.ReLU(True), nn.Dropout(), nn.Linear(4, 2, False)), [3], "fast"),
    "leaky": (lambda: nn.Sequential(nn.Linear(3, 4), nn.LeakyReLU(0.5), nn.Linear(4, 2)), [3], "vmap"),
    "conv": (lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8, 2)), [1, 4, 4], "vmap"),
    "embedding": (lambda: nn.Sequential(nn.Embedding(5, 3), nn.Flatten(), nn.Linear(6, 2)), [2], "vmap"),
    "normalised": (normalised, [3], "vmap"),
    "tied": (tied, [2], "vmap"),
    "frozen": (frozen, [3], "vmap"),
    "gru": (lambda: Recurrent(nn.GRU), [5, 3], "loop"),
    "lstm": (lambda: Recurrent(nn.LSTM), [5, 3], "loop"),
}


def rows_for(name, count):
    shape = count, *MODULES[name][1]
    return (
        torch.randint(5, shape, generator=seeded()) if name == "embedding" else torch.randn(shape, generator=seeded())
    )


@pytest.mark.parametrize("name", MODULES)
@torch.no_grad()
def test_the_population_is_scored_as_the_module_itself_would(name):
    module, inputs = MODULES[name][0](), rows_for(name, 7)
    model = UserModule(module, CPU)
    model.expect(inputs[:3], 2)
    assert ("fast" if model.plain else "loop" if one_by_one in model.dispatch.ways.values() else "vmap") == MODULES[
        name
    ][2]
    assert bool(model.notices) == (MODULES[name][2] == "loop")
    genomes = torch.randn(4, model.space.size, generator=seeded())
    reference = copy.deepcopy(module).eval()
    for genome, outputs in zip(genomes, model(genomes, inputs.flatten(1).T.float())):
        nn.utils.vector_to_parameters(genome, [p for p in reference.parameters() if p.requires_grad])
        assert torch.allclose(outputs.T, reference(inputs), atol=1e-4)
        assert torch.equal(model.module(genome)(inputs), reference(inputs))


@pytest.mark.parametrize("name", MODULES)
def test_a_run_leaves_the_module_alone_and_a_fresh_instance_loads_and_resumes_it(evolve, name):
    make, inputs = MODULES[name][0], rows_for(name, 40)
    module, problem = make(), {"name": "table", "data": (inputs, torch.arange(40) % 2)}
    before = copy.deepcopy(module.state_dict())
    first, straight = (evolve(problem, model=module, population=8, generations=count) for count in (3, 12))
    assert module.training and all(torch.equal(value, before[key]) for key, value in module.state_dict().items())
    assert type(first.model) is type(module) and first.model.state_dict().keys() == before.keys()
    resumed = gaevo.resume(first.run_dir, generations=12, model=make(), problem={"data": problem["data"]})
    assert torch.equal(resumed.genome, straight.genome)
    assert torch.equal(gaevo.load(first.run_dir, model=make())(inputs), straight.model(inputs))


def test_its_weights_seed_the_population(evolve):
    module = tied()
    first = evolve(
        {"name": "table", "data": (rows_for("tied", 9), torch.arange(9) % 2)},
        model=module,
        algorithm="ga",
        generations=1,
    )
    assert torch.equal(first.population[0], nn.utils.parameters_to_vector(module.parameters()))


def test_a_module_that_does_not_fit_is_refused(evolve):
    with pytest.raises(gaevo.GaevoError, match=r"must give shape \[3, 1\]"):
        evolve("xor", model=nn.Linear(2, 5))
    with pytest.raises(gaevo.GaevoError, match="fails on"):
        evolve("xor", model=nn.Linear(7, 1))
