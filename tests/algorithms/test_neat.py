import json
import math

import pytest
import torch
from everything import CPU, assert_same, bowl, drawn, normed, passed_again, search_for, small
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gaevo
from gaevo.algorithms.neat.links import innovations, read, written
from gaevo.algorithms.neat.species import distances, offspring_of
from gaevo.algorithms.neat.structure import pruned, with_new_links, with_new_nodes
from gaevo.algorithms.neat.weights import crossed
from gaevo.core.wiring import Wiring
from gaevo.models.graph import Graph, graph_in

INPUTS = torch.linspace(-2, 2, 20)[:, None]
GROWING = {"name": "neat", "add_node": 0.8, "remove_node": 0, "nodes": 5}


def grown(space, count=30, generations=4):
    genomes = space.suggest(count, drawn())
    for generation in range(generations):
        draws = drawn(1, generation)
        networks = with_new_nodes(read(genomes, space), 0.7, space, draws)
        genomes = written(with_new_links(networks, 0.7, space, draws), space)
    return genomes


def named_links(genome, space):
    """Weights by the names of their two nodes, which for hidden ones are their ids."""
    ids, matrix = (view[0].tolist() for view in space.views(genome[None]))
    targets = ids + [f"output {n}" for n in range(space.outputs)]
    sources = [f"input {n}" for n in range(space.first_hidden)] + ids + [("before", node) for node in targets]
    return {(source, target): x for target, row in zip(targets, matrix) for source, x in zip(sources, row) if x}


@pytest.fixture(params=[False, True], ids=["forward", "recurrent"])
def space(request):
    return Wiring(3, 2, 4, request.param, True, CPU)


def test_a_new_node_splits_one_link_and_leaves_the_rest(space):
    before = grown(space, generations=5)
    after = written(with_new_nodes(read(before, space), 1, space, drawn(2)), space)
    assert torch.equal(space.repair(after.clone()), after)
    assert {*space.hidden(before).tolist()} >= {2, 3, 4}
    for old, new in zip(before, after):
        if old[3]:  # It is full.
            assert torch.equal(old, new)
            continue
        (node,) = {*new[:4].tolist()} - {*old[:4].tolist(), 0}
        old, new = named_links(old, space), named_links(new, space)
        ((source, target),) = old.keys() - new.keys()
        assert (new.pop((source, node)), new.pop((node, target))) == (1, old.pop((source, target)))
        assert new.pop(("input 0", node)) and new == old


def test_a_new_link_is_legal_and_new(space):
    before = grown(space)
    after = written(with_new_links(read(before, space), 1, space, drawn(2)), space)
    changes = (after != before).sum(1)
    assert torch.equal(space.repair(after.clone()), after) and torch.equal(after[before != 0], before[before != 0])
    assert changes.max() == 1 and changes.sum() > 20
    assert bool(space.views(after)[1][:, :, space.first_delayed :].any()) == bool(space.memory)


def test_pruning_only_takes_away_and_leaves_every_node_in_use(space):
    before = after = grown(space)
    for generation in range(40):
        after = written(pruned(read(after, space), 0.05, 0.5, space, drawn(2, generation)), space)
    assert torch.equal(space.repair(after.clone()), after) and after.count_nonzero() < before.count_nonzero() / 2
    assert 0 < space.hidden(after).sum() < space.hidden(before).sum()
    for genome, old in zip(after, before):
        links, nodes = named_links(genome, space), {*genome[:4].tolist()} - {0}
        assert links.items() <= named_links(old, space).items()
        assert nodes <= {source for source, _ in links} & {target for source, target in links if source != "input 0"}


def test_the_same_split_gives_the_same_node_in_any_network(space):
    genomes = written(with_new_nodes(read(space.suggest(200, drawn()), space), 1, space, drawn(1)), space)
    assert len(genomes[:, 0].unique()) == space.inputs * space.outputs


def test_crossover_blends_only_the_links_that_both_parents_have(space):
    parents, mothers = grown(space), torch.arange(30)
    children = written(crossed(read(parents, space), mothers, mothers.roll(1), space, drawn(2)), space)
    for genomes in zip(children, parents, parents.roll(1, 0)):
        child, mother, father = (named_links(genome, space) for genome in genomes)
        assert child.keys() == mother.keys() and all(child[x] == mother[x] for x in mother.keys() - father.keys())
        shares = [
            (child[x] - mother[x]) / (father[x] - mother[x]) for x in mother if father.get(x, mother[x]) != mother[x]
        ]
        assert shares[0] and shares == pytest.approx([shares[0]] * len(shares), abs=1e-3)


def test_the_distance_is_the_papers(space):
    genomes = grown(space)
    networks, links = read(genomes, space), [named_links(genome, space) for genome in genomes]

    def distance(one, other):
        gaps = [abs(one[x] - other[x]) for x in one.keys() & other.keys()]
        return len(one.keys() ^ other.keys()) + 0.4 * sum(gaps) / max(1, len(gaps))

    expected = torch.tensor([[distance(one, other) for other in links[:5]] for one in links])
    assert torch.allclose(distances(networks, innovations(networks, space), read(genomes[:5], space), space), expected)


def test_a_species_earns_offspring_by_its_mean_fitness_and_not_by_its_size():
    species, costs = torch.tensor([0, 0, 0, 0, 1, 2]), torch.tensor([1.0, 2, 4, 5, 3, math.inf])
    assert offspring_of(species, costs, torch.tensor([True, True, True]), 90).tolist() == [40, 40, 10]
    assert offspring_of(species, costs, torch.tensor([True, True, False]), 90).tolist() == [45, 45, 0]


def test_it_starts_minimal_and_keeps_its_best():
    search = search_for(problem="xor", algorithm="neat", stop_at=None)
    space, best = search.problem.space, []
    for generation in range(12):
        search.advance()
        best.append(search.state.costs.min().item())
        assert space.hidden(search.genomes()).max() <= generation and len(search.genomes()) == 150
    assert best == sorted(best, reverse=True) and 2 <= search.state.progress["species"] <= 10


@pytest.mark.pictures
def test_it_solves_xor_and_shows_how(evolve):
    result = evolve("xor", algorithm="neat")
    assert result.stop_reason == "stop_at" and result.metrics["accuracy"] == 1 and graph_in(result.model).hidden > 0
    assert (result.history["nodes"][0], result.history["links"][0]) == (0, 3)
    tags = EventAccumulator(str(result.run_dir)).Reload().Tags()
    assert "search/wiring" in tags["images"] and {"search/species", "search/nodes"} <= {*tags["scalars"]}
    (picture,) = json.loads((result.run_dir / "pictures.json").read_text())
    across = picture["points"][0]
    assert len(picture["links"]) == len(graph_in(result.model).weights)
    assert all(across[source] < across[target] for source, target, *_ in picture["links"])
    page = gaevo.report(result)[1].read_text()
    assert "The number of species" in page and "seed 0" in page


@pytest.mark.parametrize("batched", [True, False])
def test_a_function_of_networks_needs_no_model(evolve, batched):
    def error(networks):
        return (networks(INPUTS) - INPUTS.abs()).square().mean((-1, -2))

    sizes = {"inputs": 1, "outputs": 1, "population": 150 if batched else 8, "generations": 40 if batched else 2}
    result = evolve(error, algorithm="neat", maximise=False, batched=batched, **sizes)
    assert error(result.model).item() == pytest.approx(result.objective, rel=1e-3)
    assert result.objective < 0.1 or not batched  # No straight line does better than 0.37.


@pytest.mark.parametrize(
    ("problem", "model"),
    [
        ("adder", "mlp"),
        ("table", "mlp"),
        ("tictactoe", "mlp"),
        ("double_pole", "mlp"),
        ("episodes", "recurrent"),
        ("gym", "recurrent"),
    ],
)
def test_it_resumes_bit_for_bit_wherever_a_perceptron_works(evolve, short_episodes, problem, model):
    keywords = small(problem, GROWING) | {"model": model, "population": 16}
    first, straight = (evolve(**keywords, generations=generations) for generations in (4, 7))
    assert_same(gaevo.resume(first, generations=7, **passed_again(keywords)), straight)
    torch.testing.assert_close(gaevo.load(straight).state_dict(), straight.model.state_dict())
    assert straight.history["nodes"][-1] > 1


def test_it_says_when_it_reaches_the_limit_and_can_go_on_with_a_higher_one(evolve, capsys):
    first = evolve("xor", algorithm=GROWING | {"nodes": 2}, generations=6, quiet=False)
    assert capsys.readouterr().err.count("limit of 2 hidden nodes") == 1 and "algorithm.nodes" in first.notices[0]
    second = evolve("xor", algorithm=GROWING | {"nodes": 30}, start=first, generations=4)
    assert second.start == pytest.approx(first.objective) and second.history["nodes"][-1] > 2
    assert second.history["links"][0] == len(graph_in(first.model).weights) and "algorithm.nodes" not in str(
        second.notices
    )
    with pytest.raises(gaevo.GaevoError, match=r"start has 2 hidden nodes, but algorithm\.nodes is 1"):
        evolve("xor", algorithm=GROWING | {"nodes": 1}, start=first)


def test_parsimony_keeps_networks_small(evolve):
    def error(networks):
        return (networks(INPUTS) - INPUTS.sin()).square().mean((-1, -2))

    free, charged = (
        evolve(error, algorithm={"name": "neat", "parsimony": x}, inputs=1, outputs=1, maximise=False, generations=40)
        for x in (0, 0.01)
    )
    assert charged.history["links"][-1] < free.history["links"][-1] - 2 and charged.objective < 0.02


def test_a_champion_that_was_trained_by_gradient_can_be_the_start(evolve):
    champion = evolve("xor", algorithm="neat").model
    graph_in(champion).weights.data *= 2
    result = evolve("xor", algorithm="neat", start=champion)
    assert result.generations == 0 and torch.equal(graph_in(result.model).weights, graph_in(champion).weights)
    assert gaevo.resume(result, stop_at=None, generations=2).generations == 2


def test_another_algorithm_tunes_its_champion(evolve):
    wired = evolve("xor", algorithm="neat", stop_at=0.1)
    tuned = evolve("xor", algorithm="cma", model=wired.model, generations=5)
    again = evolve("xor", algorithm="cma", model=wired.model, start=tuned, generations=1)
    assert (
        tuned.genes == wired.wiring["links"]
        and again.start == pytest.approx(tuned.objective)
        and tuned.objective < wired.objective
    )
    with pytest.raises(gaevo.GaevoError, match="only one of this run and its start"):
        evolve("xor", algorithm="cma", start=wired)


def test_it_can_start_with_no_links_and_outlives_failures(evolve):
    def fussy(networks):
        errors = (networks(INPUTS) - INPUTS).square().mean((-1, -2))
        return errors.where(errors < 1.5, math.nan)

    result = evolve(fussy, algorithm="neat", init="zeros", inputs=1, outputs=1, maximise=False, generations=15)
    assert result.history["links"][0] == 0 and result.non_finite > 0 and result.objective < 0.01


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"problem": bowl, "genes": 3}, "evolves networks, and this problem has none"),
        ({"problem": bowl}, r"Set inputs and outputs"),
        ({"problem": "xor", "model": normed}, "takes no module of your own"),
        ({"problem": "xor", "model": "recurrent"}, "nothing to remember"),
        ({"problem": "xor", "islands": 2}, "islands is 2"),
    ],
)
def test_what_it_cannot_do_is_refused(evolve, keywords, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve(algorithm="neat", **keywords)


def test_gradients_reach_the_inputs():
    space = Wiring(3, 2, 4, False, True, CPU)
    model, genomes, inputs = Graph(space, "relu", "tanh"), grown(space, 4), drawn().normal(3, 5).requires_grad_()
    (batched,) = torch.autograd.grad(model(genomes, inputs).sum(), inputs)
    (singly,) = torch.autograd.grad(sum(model.module(genome)(inputs.T).sum() for genome in genomes), inputs)
    assert batched.any() and torch.allclose(batched, singly, atol=1e-5)
