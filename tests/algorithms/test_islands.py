import pytest
import torch
from everything import DISTINCT_ALGORITHMS, Counted, assert_same, minimised, search_for, small

import gaevo
from gaevo.core.state import are_identical
from gaevo.engine.stopping import Stopping


@pytest.mark.parametrize("algorithm", DISTINCT_ALGORITHMS)
def test_the_run_axis_agrees_with_a_loop_over_the_islands(algorithm):
    keywords = small("function", algorithm) | {"population": 8, "islands": 3, "migrate_every": 2}
    batched, looped = search_for(**keywords), search_for(**keywords)
    looped.algorithm.axis = None
    for search in (batched, looped):
        search.run(Stopping(generations=5))
    torch.testing.assert_close(batched.state, looped.state, rtol=1e-3, atol=1e-4)
    assert batched.state.costs.shape == (24,) and batched.state.costs.view(3, 8).mean(1).unique().numel() == 3


def test_each_island_sends_its_best_to_the_next_and_only_then():
    search = search_for(problem="function", algorithm="simple_ga", population=6, islands=3, migrate_every=4)
    search.run(Stopping(generations=3))
    assert are_identical(search.prepared(), search.state)
    search.run(Stopping(generations=4))
    before, after = search.state.algorithm, search.prepared().algorithm
    for island in range(3):
        own, theirs = (
            sorted(zip(before["costs"][n].tolist(), before["genomes"][n].tolist())) for n in (island, island - 1)
        )
        assert list(zip(after["costs"][island].tolist(), after["genomes"][island].tolist())) == sorted(
            own[:-1] + theirs[:1]
        )


def test_the_last_island_of_a_strategy_becomes_like_its_neighbour():
    search = search_for(problem="function", algorithm="snes", islands=4, migrate_every=2)
    search.run(Stopping(generations=2))
    centres, last = search.state.algorithm["centre"].clone(), search.state.costs.view(4, -1).amin(1).argmax()
    centres[last] = centres[last - 1]
    assert torch.equal(search.prepared().algorithm["centre"], centres)


def test_an_island_of_a_strategy_restarts_by_itself():
    search = search_for(problem="function", algorithm="cma", islands=3)
    search.run(Stopping(generations=20))
    search.state.algorithm["sigma"] = search.state.algorithm["sigma"] * torch.tensor([1, 0, 1])
    assert search.prepared().algorithm["age"].tolist() == [20, 0, 20]


@pytest.mark.parametrize("algorithm", [{"name": "ga", "restart_after": 4, "restart_gain": 1.0}, "cma"])
def test_resuming_is_exact_and_population_is_that_of_an_island(evolve, algorithm):
    keywords = small("function", algorithm) | {"population": 8, "islands": 3, "migrate_every": 3}
    straight = evolve(**keywords, generations=10)
    folder = evolve(**keywords, generations=3).run_dir
    for generations in (4, 5, 10):
        resumed = gaevo.resume(folder, generations=generations)
    assert_same(resumed, straight)
    assert straight.population.shape == (24, 10)


def jitter(children, generator):
    return children + 0.1 * torch.randn(children.shape, generator=generator)


def test_with_a_function_and_an_operator_of_your_own(evolve):
    fitness = Counted()
    result = evolve(minimised(fitness, genes=3), algorithm={"mutation": jitter}, islands=4, evaluations=2000)
    assert result.objective < 0.01 and len(fitness.scores) <= 2000


def test_a_budget_that_the_islands_would_swallow_is_pointed_out(evolve):
    assert "Lower islands" in evolve(minimised(Counted(), genes=3), islands=16, evaluations=200).notices[1]


def test_several_objectives_are_refused(evolve):
    problem = {"name": "custom", "fitness": lambda x: x, "genes": 2, "maximise": [False, False]}
    with pytest.raises(gaevo.GaevoError, match="one objective"):
        evolve(problem, algorithm="nsga2", islands=2)
