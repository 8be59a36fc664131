import numpy as np
import pytest
import torch
from everything import OPERATORS, next_proposal, search_for

IDLE = {
    "selection": lambda costs, count, generator: torch.randint(len(costs), (count,), generator=generator),
    "crossover": lambda mothers, fathers: mothers,
    "mutation": lambda children: children,
}


def helps(evolve, group, operator):
    """Whether the search gets anywhere when it has nothing but this operator to thank."""
    alone = {
        "selection": {"elites": 0, "mutation": "gaussian"},
        "crossover": {"crossover_rate": 1.0, "mutation": IDLE["mutation"], "selection": "better_half"},
        "mutation": {"crossover_rate": 0.0},
    }
    algorithm = {"name": "ga", **alone[group], group: operator}
    best = evolve("function", algorithm=algorithm, population=127, generations=120).history["best"]
    assert group == "selection" or (np.diff(best) <= 0).all()  # The elites see to that.
    return best[-1] < best[0] / 2


@pytest.mark.parametrize(("group", "name"), OPERATORS)
def test_every_operator_helps_on_the_sphere(evolve, group, name):
    assert helps(evolve, group, name)


@pytest.mark.parametrize("group", IDLE)
def test_one_that_does_nothing_does_not(evolve, group):
    assert not helps(evolve, group, IDLE[group])


@pytest.mark.parametrize("population", [2, 3, 7])
@pytest.mark.parametrize("elites", [0, 1])
def test_odd_populations_and_zero_elites(evolve, population, elites):
    result = evolve("adder", population=population, algorithm={"elites": elites, "twins": True}, generations=4)
    assert result.population.shape == (population, 105) and result.evaluations == 4 * population


@pytest.mark.parametrize(("elitism", "evaluations"), [("survivors", 20), ("archive", 16)])
def test_survivors_are_scored_again_and_an_archive_is_not(elitism, evaluations):
    search = search_for(problem="adder", population=10, algorithm={"elites": 4, "elitism": elitism})
    search.advance()
    costs, order = search.state.costs.sort()
    best = search.state.algorithm["genomes"][order[:4]]
    search.advance()
    assert search.evaluations == evaluations
    assert sorted(search.state.algorithm["genomes"][6:].tolist()) == sorted(best.tolist())
    assert torch.equal(search.state.costs[6:].sort().values, costs[:4]) == (elitism == "archive")


def test_simple_ga_mixes_two_of_the_better_half():
    search = search_for(problem="function", population=40, algorithm={"name": "simple_ga", "mutation.sigma": 0})
    search.advance()
    better = search.state.algorithm["genomes"][search.state.costs.argsort()[:20]]
    sources = next_proposal(search).offspring[:][:, None] == better
    assert sources.any(1).all()
    assert sources.any(2).sum(1).max() == 2


def test_twins_are_complements():
    algorithm = {"name": "simple_ga", "twins": True, "mutation.sigma": 0}
    search = search_for(problem="function", population=20, algorithm=algorithm)
    search.advance()
    sums = (search.state.algorithm["genomes"][:, None] + search.state.algorithm["genomes"]).flatten(0, 1)
    first, second = next_proposal(search).offspring[:].chunk(2)
    assert ((first + second)[:, None] == sums).all(2).any(1).all()


def test_a_restart_keeps_the_champion(evolve):
    algorithm = {"name": "ga", "restart_after": 50, "restart_gain": 1.0}
    result = evolve("function", algorithm=algorithm, generations=51)
    assert result.history["best"][-1] > 100 * result.history["best"][-2]
    assert result.objective == pytest.approx(result.history["best"][-2])
