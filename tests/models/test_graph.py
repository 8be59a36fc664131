import math

import numpy as np
import onnxruntime
import pytest
import torch
from everything import CPU, drawn, seeded
from hypothesis import given
from hypothesis import strategies as st

import gaevo
from gaevo.core.wiring import IDS, Wiring
from gaevo.models.graph import Graph, graph_in
from gaevo.problems.control.policies import as_wired

FUNCTIONS = {"tanh": math.tanh, "relu": lambda x: max(x, 0.0), "sigmoid": lambda x: 1 / (1 + math.exp(-x))}


@st.composite
def populations(draw):
    """A model, and for each of a few networks its hidden nodes and its links by `(source, target)` names."""
    inputs, outputs, nodes = (draw(st.integers(1, most)) for most in (3, 3, 5))
    space = Wiring(inputs, outputs, nodes, draw(st.booleans()), True, CPU)
    networks = []
    for _ in range(draw(st.integers(1, 4))):
        hidden = [("hidden", n) for n in range(draw(st.integers(0, nodes)))]
        targets = hidden + [("output", n) for n in range(outputs)]
        outside = [("bias", 0)] + [("input", n) for n in range(inputs)]
        outside += [("before", target) for target in targets] if space.memory else []
        pairs = [(source, target) for n, target in enumerate(targets) for source in outside + hidden[:n]]
        networks.append((len(hidden), draw(st.dictionaries(st.sampled_from(pairs), st.floats(-2, 2, width=16)))))
    return Graph(space, draw(st.sampled_from([*FUNCTIONS])), "identity"), networks


def genomes_of(space, networks):
    def row(node):
        return node[1] + space.nodes * (node[0] == "output")

    starts = {"bias": 0, "input": 1, "hidden": 1 + space.inputs}
    genomes = torch.zeros(len(networks), space.size)
    for (hidden, links), ids, matrix in zip(networks, *space.views(genomes)):
        ids[:hidden] = IDS.start + torch.arange(hidden)
        for ((kind, which), target), weight in links.items():
            column = 1 + space.inputs + space.nodes + row(which) if kind == "before" else starts[kind] + which
            matrix[row(target), column] = weight
    return genomes


def walk(model, hidden, links, steps):
    """The outputs at each of the `steps`, by following each node's links back to the inputs."""
    before, answers = {}, []

    def value(node, inputs):
        kind, which = node
        if kind in ("bias", "input", "before"):
            return 1 if kind == "bias" else inputs[which] if kind == "input" else before.get(which, 0)
        total = sum(weight * value(source, inputs) for (source, target), weight in links.items() if target == node)
        return FUNCTIONS[model.activation](total) if kind == "hidden" else total

    for inputs in steps:
        answers.append([value(("output", n), inputs) for n in range(model.space.outputs)])
        now = {("hidden", n): value(("hidden", n), inputs) for n in range(hidden)}
        before = now | {("output", n): math.tanh(x) for n, x in enumerate(answers[-1])}
    return torch.tensor(answers, dtype=torch.float32)


@given(populations(), st.booleans())
def test_the_batch_the_champion_and_the_numpy_policy_equal_a_walk_over_each_graph(population, is_shared):
    model, networks = population
    space, genomes = model.space, genomes_of(model.space, networks)
    assert torch.equal(space.repair(genomes.clone()), genomes)
    steps = torch.randn(3, 1 if is_shared else len(genomes), space.inputs, 2, generator=seeded())
    memory, batched = torch.zeros(len(genomes), model.memory, 2), []
    for inputs in steps:
        outputs, memory = model.step(genomes, inputs[0] if is_shared else inputs, memory)
        batched.append(outputs)
    for n, (genome, network) in enumerate(zip(genomes, networks)):
        own = steps[:, 0 if is_shared else n, :, 1]
        expected, champion, memory = walk(model, *network, own.tolist()), model.module(genome), None
        assert torch.allclose(torch.stack(batched)[:, n, :, 1], expected, 1e-4, 1e-4)
        assert torch.equal(model.genome_of(champion), genome)
        assert sum(x.numel() for x in champion.parameters()) == sum(map(bool, network[1].values()))
        for inputs, wanted in zip(own, expected):
            outputs, memory = champion(inputs[None], memory) if model.memory else (champion(inputs[None]), None)
            assert torch.allclose(outputs[0], wanted, 1e-4, 1e-4)
        if policies := as_wired(model, genome[None], torch.full((1, space.inputs), 2.0), torch.ones(1, space.inputs)):
            act = policies[0].begin()
            assert np.allclose(
                [act(np.array([*(inputs - 1) / 2, 1], float)) for inputs in own.numpy()], expected, 1e-4, 1e-4
            )


def test_repair_leaves_a_legal_network_of_any_numbers():
    space = Wiring(2, 1, 3, False, False, CPU)
    genomes = drawn().normal(2, space.size)
    genomes[1, :3] = torch.tensor([IDS.start, 0, IDS.start + 1])
    ids, weights = space.views(space.repair(genomes))
    assert ids.tolist() == [[0, 0, 0], [IDS.start, 0, 0]]
    assert weights[0].nonzero().tolist() == [[3, 1], [3, 2]]
    assert weights[1].nonzero().tolist() == [[0, 1], [0, 2], [3, 1], [3, 2], [3, 3]]


def test_the_champion_trains_by_gradient_and_keeps_its_wiring(evolve):
    champion = gaevo.load(evolve("xor", algorithm="neat", stop_at=0.1))
    inputs, targets = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]), torch.tensor([[0.0], [1], [1], [0]])
    wiring, optimiser, losses = graph_in(champion).matrix() != 0, torch.optim.Adam(champion.parameters(), 0.1), []
    for _ in range(300):
        optimiser.zero_grad()
        losses.append((champion(inputs) - targets).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 10 and torch.equal(graph_in(champion).matrix() != 0, wiring)


def test_a_recurrent_champion_runs_in_onnx(evolve, short_episodes):
    growing = {"name": "neat", "add_node": 1, "add_link": 1}
    result = evolve("swingup", algorithm=growing, model="recurrent", population=16, generations=6)
    champion, inputs = result.model, torch.randn(5, 5, generator=seeded())
    assert graph_in(champion).hidden > 1
    memory = torch.randn(5, champion.memory, generator=seeded(1))
    session = onnxruntime.InferenceSession(gaevo.export(result, "champion.onnx")[0])
    answers = session.run(None, {"inputs": inputs.numpy(), "memory": memory.numpy()})
    for answer, expected in zip(answers, champion(inputs, memory), strict=True):
        assert answer == pytest.approx(expected.detach().numpy(), abs=1e-5)
