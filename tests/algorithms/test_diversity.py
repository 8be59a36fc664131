import csv
import math

import numpy as np
import pytest
import torch
from everything import CPU, WITH_GRIDS, Homing, assert_same, bowl, drawn, normed, passed_again, search_for, small
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gaevo
from gaevo.algorithms.diversity.grid import Entries, Grid, filled_cells
from gaevo.core.tracing import transforming
from gaevo.engine.compiling import Compiler

GRID = [[-2, 2, 6], [-2, 2, 5]]


@gaevo.minimise
def placed(genomes):
    return gaevo.Evaluation(genomes.square().sum(-1), descriptors=genomes[..., :2])


@gaevo.minimise
def noisy(genomes):
    errors = torch.randn(len(genomes), 3)
    return gaevo.Evaluation(genomes.square().sum(1) + errors[:, 0], descriptors=genomes[:, :2] + 0.2 * errors[:, 1:])


def with_grid(name="map_elites", **settings):
    return {"name": name, "grid": GRID, **settings}


def cell_of(descriptors):
    return tuple(
        min(n - 1, max(0, math.floor((x - low) / (high - low) * n))) for x, (low, high, n) in zip(descriptors, GRID)
    )


numbers = st.sampled_from([-9.0, -1.1, 0.1, 0.2, 1.9, math.inf, math.nan])


@given(
    st.lists(st.lists(st.tuples(st.sampled_from([0.0, 1.0, 2.0, math.inf]), numbers, numbers), min_size=1), min_size=1)
)
def test_the_grid_equals_a_dict_that_is_filled_one_by_one(generations):
    grid, expected = Grid(GRID, CPU), {}
    read = unread = grid.empty(torch.zeros(2))
    for generation, rows in enumerate(generations):
        for row, (cost, *descriptors) in enumerate(rows):
            if not any(map(math.isnan, descriptors)):
                cell = cell_of(np.clip(descriptors, -9, 9))
                expected[cell] = min(expected.get(cell, (math.inf, -1, 0)), (cost, generation, row))
        table, names = torch.tensor(rows, dtype=torch.float64), [[generation, row] for row in range(len(rows))]
        scored = Entries(torch.tensor(names).float(), table[:, 0], table[:, 1:])
        cells = grid.cells_of(scored.descriptors)
        read = grid.placed(read, cells, scored, grid.winners(read, cells, scored.costs), in_place=False)
        with transforming("batching"):  # As on a GPU, where the host does not look.
            unread = grid.placed(unread, cells, scored, grid.winners(unread, cells, scored.costs), in_place=True)
    assert all(map(torch.equal, read, unread))
    found = {divmod(n, 5): (cost, *read.genomes[n].tolist()) for n, cost in enumerate(read.costs.tolist())}
    assert {cell: x for cell, x in found.items() if x[0] < math.inf} == {
        c: x for c, x in expected.items() if x[0] < math.inf
    }


def test_parents_are_drawn_evenly_from_the_filled_cells():
    costs, pointers = torch.tensor([math.inf, 3, math.inf, 1, 2, math.inf]), drawn().uniform(3000)
    with transforming("batching"):
        unread = filled_cells(costs, pointers)
    assert torch.equal(filled_cells(costs, pointers), unread)
    assert unread.bincount().tolist() == pytest.approx([0, 1000, 0, 1000, 1000], rel=0.1)


@pytest.mark.parametrize("algorithm", WITH_GRIDS)
def test_the_archive_has_the_best_that_was_ever_scored_in_each_cell(evolve, algorithm):
    best = {}

    @gaevo.minimise
    def watched(genomes):
        for genome in genomes.tolist() if len(genomes) == 64 else ():
            best[cell_of(genome)] = min(best.get(cell_of(genome), math.inf), sum(x * x for x in genome))
        return placed(genomes)

    result = evolve(
        watched, genes=4, algorithm=with_grid(algorithm, baseline=20), population=64, generations=150, block=99
    )
    archive = result.archive
    assert dict(zip(map(tuple, archive.cells.tolist()), archive.scores.tolist())) == pytest.approx(best, abs=1e-5)
    assert torch.equal(archive.descriptors, archive.genomes[:, :2].double()) and archive.scores.diff().min() >= 0
    assert result.history["coverage"][-1] == archive.coverage == 1 and (np.diff(result.history["qd_score"]) >= 0).all()
    assert result.history["qd_score"][-1] == pytest.approx(sum(20 - x for x in best.values()))
    # The best in a cell is at its corner nearest to the origin.
    perfect = sum(x**2 + y**2 for x in (0, 2 / 3, 4 / 3) * 2 for y in (0, 0.4, 0.4, 1.2, 1.2))
    assert perfect <= archive.scores.sum() < perfect + 10


def test_thresholds_follow_the_papers_rule():
    search = search_for(
        problem=placed, genes=3, algorithm=with_grid("cma_mae", baseline=5, learning_rate=0.1), population=64
    )
    search.advance()
    state, thresholds = search.state.algorithm, [5.0] * 30
    for generation in range(2, 6):
        proposal = search.algorithm.propose(state, drawn(0, generation))
        costs, _, _, descriptors, *_ = placed(proposal.offspring.double())
        state = search.algorithm.tell(state | proposal.notes | {"descriptors": descriptors}, proposal.offspring, costs)
        cells = torch.tensor([5 * x + y for x, y in map(cell_of, descriptors.tolist())])
        assert torch.allclose(
            state["emitter.last_costs"].flatten(), costs - torch.tensor(thresholds).double()[cells], atol=1e-5
        )
        for cell, threshold in enumerate(thresholds):
            if len(better := costs[(cells == cell) & (costs < threshold)]):
                thresholds[cell] = threshold + (1 - 0.9 ** len(better)) * (better.mean().item() - threshold)
    assert state["emitter.centre"].shape == (2, 3) and min(thresholds) < 3


@pytest.mark.parametrize("algorithm", WITH_GRIDS)
def test_under_noise_the_archive_tells_the_truth(evolve, algorithm):
    def errors(**settings):
        archive = evolve(
            noisy, genes=4, algorithm=with_grid(algorithm), population=64, generations=120, **settings
        ).archive
        truth = placed(archive.genomes.double())
        return (
            (truth.score - archive.scores).mean(),
            (truth.descriptors - archive.descriptors).abs().mean(),
            truth.score.mean(),
        )

    (flattery, drift, truth), (naive_flattery, naive_drift, _) = errors(), errors(noisy=False)
    assert abs(flattery) < 0.4 and naive_flattery > 1.5 and drift < naive_drift / 2 and truth < 2.5


def test_one_lucky_score_does_not_hold_its_cell(evolve):
    calls = []

    @gaevo.minimise
    def once_lucky(genomes):
        calls.append(len(genomes))
        answer = placed(genomes)
        return answer._replace(score=answer.score - 1000 * (len(calls) in (2, 9)))

    keywords = {"population": 16, "generations": 150, "noisy": True, "validate_every": 999}
    result = evolve(once_lucky, genes=3, algorithm={"grid": [[-1, 1, 2]] * 2}, **keywords)
    assert result.history["best"].min() < -900 and result.archive.scores.min() > -2


@pytest.mark.parametrize("algorithm", WITH_GRIDS)
@pytest.mark.parametrize("fitness", [placed, noisy])
def test_resuming_is_bit_identical(evolve, algorithm, fitness):
    keywords = {"genes": 3, "algorithm": with_grid(algorithm), "population": 64, "bounds": [-3, 3]}
    straight = evolve(fitness, **keywords, generations=23)
    resumed = gaevo.resume(evolve(fitness, **keywords, generations=12), fitness, generations=23)
    assert torch.equal(resumed.archive.genomes, straight.archive.genomes)
    assert np.array_equal(resumed.history["qd_score"], straight.history["qd_score"])


def test_a_stretch_leaves_the_state_that_it_began_from():
    search = search_for(problem=placed, genes=3, algorithm=with_grid(), population=16)
    search.advance()
    before = search.state.algorithm["elites.genomes"]
    copy = before.clone()
    search.advance(5)
    assert torch.equal(before, copy) and not torch.equal(search.state.algorithm["elites.genomes"], copy)


class Placed(gaevo.Problem):
    fitness = gaevo.Measure("size", maximise=False)

    def __init__(self, device):
        self.space = gaevo.space_of_genes(3, device)

    def score(self, genomes, cases):
        return placed(genomes)


@pytest.mark.parametrize("algorithm", WITH_GRIDS)
def test_one_loop_for_a_stretch_fills_the_same_grid(evolve, monkeypatch, algorithm):
    """With the loop's own code, but run in Python. scripts/check_compiled.py compiles it."""
    calls = []

    def in_python(self, condition, body, *arguments):
        def run(carried, *given, turns):
            calls.append(turns)
            for _ in range(turns):
                carried = body(carried, *given)
            return carried

        return run

    monkeypatch.setattr(Compiler, "loop", in_python)
    looped, eager = (
        evolve(Placed, algorithm=with_grid(algorithm), population=32, generations=25, compile=x) for x in (True, False)
    )
    assert_same(looped, eager)
    assert sum(calls) > 20 and torch.equal(looped.archive.genomes, eager.archive.genomes)


@pytest.mark.parametrize("problem", ["maze", "episodes"])
@pytest.mark.parametrize("algorithm", WITH_GRIDS)
def test_a_sweep_gives_the_runs_that_are_made_alone(evolve, short_episodes, algorithm, problem, monkeypatch):
    monkeypatch.setattr(Homing, "descriptors", {"place": [-1, 1]})
    monkeypatch.setattr(Homing, "describe", lambda self, state: state)
    keywords = small(problem, algorithm) | {"generations": 5}
    sweep = gaevo.sweep(**keywords, over={"seed": [0, 1]}, quiet=True)
    (runs,) = sweep.groups.values()
    assert "QD score" in str(sweep) and 0 < sweep.rows[0]["coverage"] <= 1
    assert "stepped together" not in str(runs[1].result["notices"])
    assert_same(gaevo.resume(runs[1].folder, **passed_again(keywords)), evolve(**keywords, seed=1))


def test_only_feasible_and_finite_individuals_are_members(evolve):
    def design(width, teeth, metal):
        if teeth == 3:
            return math.nan
        return gaevo.Evaluation(width, constraints=[width - 0.5], descriptors=[teeth, metal == "=tin"])

    genes = {"width": [0, 1], "teeth": {"integer": [0, 4]}, "metal": {"choice": ["steel", "=tin"]}}
    result = evolve(design, genes=genes, maximise=True, algorithm={"grid": [[0, 5, 5], [0, 1, 2]]}, evaluations=2000)
    assert result.archive.coverage == 0.8 and ((result.archive.scores > 0.4) & (result.archive.scores <= 0.5)).all()
    member = result.archive.nearest([4, 1])
    loaded, row = gaevo.load(result, member=member), [*csv.DictReader((result.run_dir / "archive.csv").open())][member]
    assert (loaded["teeth"], loaded["metal"], row["teeth"], row["metal"]) == (4, "=tin", "4", "'=tin")
    assert float(row["score"]) == loaded["width"] == result.archive.scores[member]


def test_any_member_loads_as_the_users_module(evolve):
    @gaevo.minimise
    def answers(networks):
        outputs = networks(torch.eye(2))[..., 0]
        return gaevo.Evaluation(outputs.abs().sum(-1), descriptors=outputs)

    result = evolve(answers, model=normed, algorithm=with_grid(), population=32, generations=8, block=8)
    for member in (0, len(result.archive) - 1):
        descriptors = answers(gaevo.load(result, normed, member)).descriptors
        assert torch.allclose(descriptors.double(), result.archive.descriptors[member], atol=1e-4)
    with pytest.raises(gaevo.GaevoError, match=f"the archive's members are 0 to {len(result.archive) - 1}"):
        gaevo.load(result, normed, len(result.archive))


@pytest.mark.parametrize("calls", [10, 100])
def test_a_generation_that_is_cut_short_still_counts(evolve, calls):
    def one(genome):
        return gaevo.Evaluation(float(genome @ genome), descriptors=genome[:2])

    keywords = {
        "genes": 3,
        "maximise": False,
        "batched": False,
        "numpy": True,
        "algorithm": with_grid(),
        "population": 64,
    }
    result = evolve(one, **keywords, evaluations=calls)
    assert result.evaluations % 64 and result.archive.scores[0] == result.objective
    assert one(gaevo.load(result, member=result.archive.scores.argmax()).numpy()).score == result.archive.scores[-1]
    resumed, straight = (
        gaevo.resume(result, one, evaluations=None, generations=3),
        evolve(one, **keywords, generations=3),
    )
    assert torch.equal(resumed.archive.genomes, straight.archive.genomes)


def test_a_descriptor_on_an_edge_is_in_the_cell_that_begins_there():
    assert Grid([[0, 1, 100]], CPU).cells_of((torch.arange(100)[:, None] / 100).double()).tolist() == [*range(100)]


def test_a_penalty_is_no_baseline(evolve):
    def penalised(genomes):
        return placed(genomes)._replace(score=bowl(genomes).where(genomes[:, 2] < 1.5, 1e9))

    result = evolve(penalised, genes=3, maximise=False, algorithm=with_grid(), generations=1)
    assert result.history["worst"][0] == 1e9 and 10 < result.archive.baseline < 40


def test_resuming_notices_other_descriptors(evolve):
    def fitness(genomes):
        return placed(genomes)._replace(descriptors=genomes[:, columns])

    columns = [0, 1]
    result = evolve(fitness, genes=3, maximise=False, algorithm=with_grid(), generations=2)
    columns = [1, 2]
    with pytest.raises(gaevo.GaevoError, match="would mix two maps"):
        gaevo.resume(result, fitness, generations=4)


def test_an_archive_can_be_the_start(evolve):
    first = evolve(placed, genes=3, algorithm=with_grid(), population=32, generations=20).archive
    second = evolve(placed, genes=3, algorithm=with_grid("cma_mae"), population=8, start=first.genomes, generations=1)
    assert len(first) > 8 and second.archive.scores.tolist() == pytest.approx(first.scores.tolist())


def test_ask_and_tell_fill_the_grid():
    search = gaevo.AskTell(3, maximise=False, algorithm=with_grid(), population=64, seed=0)
    for _ in range(20):
        search.tell(placed(search.ask()))
    assert search.archive.coverage == 1 and search.archive.scores[0] == search.best_score


@pytest.mark.pictures
def test_the_maze_is_solved_and_any_cell_plays_and_exports(evolve, command):
    result = evolve("maze", generations=100, population=256, stop_at=0.42)
    assert result.stop_reason == "stop_at"  # Going straight gives 0.3.
    member = result.archive.nearest([0.95, -0.85])
    assert command("play", result.run_dir, f"member={member}").strip().endswith(f"member_{member}.gif")
    gaevo.export(result, "corner.safetensors", member=member)
    parameters = torch.cat([x.flatten() for x in gaevo.load("corner.safetensors").parameters()])
    assert torch.equal(parameters, result.archive.genomes[member]) and result.archive.cells[member].tolist() == [19, 1]
    tags = EventAccumulator(str(result.run_dir)).Reload().Tags()
    assert "search/archive" in tags["images"] and {"search/coverage", "search/qd_score"} <= {*tags["scalars"]}
    assert "The QD score" in gaevo.report(result)[1].read_text()


def test_an_episodes_descriptors_are_those_of_its_last_step():
    class Leaving(Homing):
        descriptors = {"place": [0, 9]}  # noqa: RUF012

        def reset(self, population, episodes, generator):
            return (torch.tensor([0.0, 4.0]),)

        def step(self, state, action):
            return (state[0] + 1,), state[0], state[0] >= 4

        def describe(self, state):
            return (10 * state[0],)

    search = search_for(**small("episodes", "map_elites") | {"problem.environment": Leaving})
    assert search.problem.score(search.restarts.initial(0)(2), (0,)).descriptors.tolist() == [[50], [50]]


def test_in_gymnasium_they_are_the_means_of_observations():
    search = search_for(
        **small("gym", with_grid()) | {"problem.descriptors": [2, 0], "problem.steps": 1, "problem.batch": 1}
    )
    evaluation = search.problem.score(search.restarts.initial(0)(1), (0,))
    observation, _ = search.problem.rollouts.simulator.reset(seed=search.problem._seeds(0, 1)[0])
    assert evaluation.descriptors[0].tolist() == pytest.approx(observation[[2, 0]])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"algorithm": "map_elites"}, r"algorithm\.grid is not set"),
        ({"problem": bowl}, "descriptors, and there are none"),
        ({"algorithm": {"grid": [[0, 1, 3]]}}, r"2 descriptors, but algorithm\.grid has 1"),
        ({"algorithm": {"grid": [[1, 0, 3], [0, 1, 3]]}}, "low below high"),
        ({"algorithm": {"grid": [[0, 1, 10**7]] * 2}}, "fewer cells"),
        ({"algorithm": with_grid("cma_mae", emitters=7)}, "must be a multiple of"),
        ({"islands": 2}, "fills one grid"),
        ({"problem": gaevo.minimise(lambda x: placed(x)._replace(metrics={"coverage": x[:, 0]}))}, "Rename it"),
    ],
)
def test_what_it_cannot_do_is_refused(evolve, keywords, message):
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve(**{"problem": placed, "genes": 3, "algorithm": with_grid(), **keywords})


def test_it_says_when_the_grid_misses_the_descriptors(evolve):
    result = evolve(placed, genes=3, algorithm={"grid": [[50, 60, 5]] * 2}, generations=2)
    assert any("Most elites lie beyond" in notice for notice in result.notices)
