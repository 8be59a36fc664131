import math

import pytest
import torch
from everything import CPU, DISTINCT_ALGORITHMS, FOR_PERMUTATIONS, assert_same, drawn, seeded

import gaevo
from gaevo.core.offspring import as_offspring
from gaevo.operators.crossover import order
from gaevo.operators.mutation import rearrange

EVERY = [*DISTINCT_ALGORITHMS, "portfolio"]
GENES = {
    "width": [0.5, 3],
    "teeth": {"integer": [8, 60]},
    "rate": {"log": [1e-5, 1]},
    "shape": {"choice": [(1, 2), None, "flat", max]},
}


def design(width, teeth, rate, shape):
    assert (type(width), type(teeth), type(rate)) == (float, int, float) and 1e-5 <= rate <= 1
    return (width - 2) ** 2 + abs(teeth - 21) + math.log(rate) + {(1, 2): 0, None: 1, "flat": 2, max: 3}[shape]


def test_named_genes_are_plain_values_and_serve_as_a_start(evolve):
    result = evolve(design, genes=GENES, maximise=False, evaluations=400)
    assert result.best == {"width": pytest.approx(2), "teeth": 21, "rate": 1e-5, "shape": (1, 2)}
    assert gaevo.load(result)["teeth"] == 21 and "teeth=21" in result.sample
    again = evolve(design, genes=GENES, maximise=False, start=result.best, generations=1)
    assert again.start == result.objective


@pytest.mark.parametrize("run_dir", [False, "first"])
def test_a_start_from_another_run_goes_by_names_and_values(evolve, run_dir):
    first = evolve(design, genes=GENES, maximise=False, evaluations=100, run_dir=run_dir)
    others = dict(reversed(GENES.items())) | {
        "width": {"log": [0.1, 9]},
        "shape": {"choice": ["flat", max, None, (1, 2)]},
    }
    for start in [first, gaevo.load(first)] if run_dir else [first]:
        assert design(**gaevo.AskTell(others, maximise=False, start=start).ask()[0]) == pytest.approx(first.objective)
        assert evolve(design, genes=others, maximise=False, start=start, generations=1).start == pytest.approx(
            first.objective
        )


def test_and_resume_exactly(evolve):
    straight, stopped = (evolve(design, genes=GENES, maximise=False, generations=n) for n in (25, 9))
    with pytest.raises(gaevo.GaevoError, match="Pass it again"):
        gaevo.resume(stopped, design, generations=25)
    assert_same(gaevo.resume(stopped, design, genes=GENES, generations=25), straight)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"genes": {"a": ["x", "y"]}}, '"choice"'),
        ({"genes": {"a": {"log": [0, 1]}}}, "above 0"),
        ({"genes": {"a": {"integer": [0.5, 3]}}}, "whole numbers"),
        ({"genes": {"a": {"choice": []}}}, "not empty"),
        ({"genes": {"b": [0, 1]}}, r"must take \(b\)"),
        ({"genes": {"a": [0, 1]}, "bounds": [0, 1]}, "their own kinds"),
        ({"genes": {"a": {"choice": [1, 2]}}, "start": {"a": 3}}, "start has 3 for a"),
        ({"genes": 3, "kind": "permutation", "start": [0, 0, 1]}, "each number from 0 to 2 once"),
        ({"genes": 1, "bounds": [1_700_000_010, 1_700_000_050], "dtype": "float32"}, 'dtype="float64"'),
    ],
)
def test_mistakes_in_genes_are_named(evolve, keywords, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve(lambda a: 0.0, maximise=False, **keywords)


@pytest.mark.parametrize("algorithm", EVERY)
def test_open_equal_and_narrow_bounds_are_kept_to_in_float64(evolve, algorithm):
    bounds = [[0, math.inf], [None, -7], [0.1, 0.1], [1_700_000_010, 1_700_000_050], None]
    low, high = torch.tensor(
        [[0, -math.inf, 0.1, 1_700_000_010, -math.inf], [math.inf, -7, 0.1, 1_700_000_050, math.inf]],
        dtype=torch.float64,
    )
    target, seen = torch.tensor([-1, -8, 0, 1_700_000_030.25, 1], dtype=torch.float64), []
    result = evolve(
        lambda x: seen.append(x) or (x - target).square().sum(1),
        bounds=bounds,
        maximise=False,
        algorithm=algorithm,
        generations=30,
    )
    genomes = torch.cat(seen)
    assert genomes.dtype == result.genome.dtype == result.population.dtype == torch.float64
    assert ((low <= genomes) & (genomes <= high)).all() and abs(result.genome[3] - target[3]) < 3
    assert (genomes[-50:, 4] != genomes[-50:, 4].float()).any()
    assert result.history["best"].min() in (genomes - target).square().sum(1).tolist()


@pytest.mark.parametrize("algorithm", ["auto", "cma", "de"])
def test_optima_that_are_far_off_or_beside_a_fixed_gene_are_found(evolve, algorithm):
    target = torch.tensor([150, -30, 1e9, 1])
    bounds = [None, [None, 0], [1e9, 1e9], [0, math.inf]]
    result = evolve(
        lambda x: (x - target).square().sum(1), bounds=bounds, maximise=False, algorithm=algorithm, stop_at=1e-5
    )
    assert result.stop_reason == "stop_at"


def test_so_are_wide_integers(evolve):
    target = torch.tensor([1234.0, 56789, 99001])
    result = evolve(
        lambda x: (x - target).abs().sum(1), genes=3, kind="integer", bounds=[0, 100_000], maximise=False, stop_at=0
    )
    assert torch.equal(result.genome, target)


def shuffled(count, size, seed):
    return torch.rand(count, size, generator=seeded(seed)).argsort(1).float()


def test_order_crossover_is_what_a_plain_loop_makes():
    mothers, fathers, space = shuffled(200, 7, 0), shuffled(200, 7, 1), gaevo.space_of_genes(7, CPU, "permutation")
    children = order(as_offspring(mothers), as_offspring(fathers), space=space, draws=drawn())[:]
    cuts = drawn().integers(8, 200, 2).sort(1).values.tolist()
    for mother, father, child, (first, end) in zip(mothers.tolist(), fathers.tolist(), children.tolist(), cuts):
        rest = [gene for gene in father if gene not in mother[first:end]]
        assert child == rest[:first] + mother[first:end] + rest[first:]


@pytest.mark.parametrize("move", ["inversion", "swap", "insertion"])
def test_each_move_reaches_exactly_the_neighbours_that_a_plain_loop_lists(move):
    def moved(one, other):
        genes, (first, last) = list(range(5)), sorted([one, other])
        if move == "inversion":
            genes[first : last + 1] = genes[first : last + 1][::-1]
        elif move == "swap":
            genes[one], genes[other] = other, one
        else:
            genes.insert(other, genes.pop(one))
        return tuple(genes)

    odds = {"inversion": 0, "swap": 0, "insertion": 0, move: 1}
    parents, space = as_offspring(torch.arange(5.0).repeat(500, 1)), gaevo.space_of_genes(5, CPU, "permutation")
    children = rearrange(parents, **odds, space=space, draws=drawn())[:]
    assert {*map(tuple, children.tolist())} == {moved(a, b) for a in range(5) for b in range(5) if a != b}


@pytest.mark.parametrize("algorithm", [*EVERY, *({group: name} for group, name in FOR_PERMUTATIONS)], ids=str)
def test_every_algorithm_hands_over_permutations_and_resumes(evolve, algorithm):
    def displacement(orders):
        assert orders.dtype == torch.int64 and (orders.sort(1).values == torch.arange(8)).all()
        return (orders - torch.arange(8)).abs().sum(1)

    settings = {"genes": 8, "kind": "permutation", "maximise": False, "algorithm": algorithm}
    straight, stopped = (evolve(displacement, **settings, generations=n) for n in (12, 5))
    assert_same(gaevo.resume(stopped, displacement, generations=12), straight)
    assert displacement(gaevo.load(straight)[None]) == straight.objective <= straight.history["best"].min()


def test_the_default_solves_the_queens(evolve):
    def clashes(columns):
        return sum(24 - len({column + way * row for row, column in enumerate(columns.tolist())}) for way in (1, -1))

    assert clashes(evolve(clashes, genes=24, kind="permutation", maximise=False, stop_at=0).best) == 0
