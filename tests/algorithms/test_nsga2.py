import math

import pytest
import torch
from everything import seeded

import gaevo
from gaevo.operators.pareto import crowding, fronts


@pytest.mark.parametrize("objectives", [2, 3])
def test_fronts_match_peeling_by_the_definition(objectives):
    costs = torch.randint(6, (60, objectives), generator=seeded()).float()
    costs[:3] = math.inf
    ranks, left, rank = fronts(costs, 60), set(range(3, 60)), 0
    while left:
        front = {
            i
            for i in left
            if not any((costs[j] <= costs[i]).all() and (j < i or (costs[j] < costs[i]).any()) for j in left)
        }
        assert {*(ranks == rank).nonzero()[:, 0].tolist()} == front
        left, rank = left - front, rank + 1
    assert (ranks[:3] >= rank).all()


def test_crowding_is_the_gap_between_neighbours_in_the_same_front():
    costs = torch.tensor([[0.0, 8], [1, 4], [3, 2], [4, 0], [2, 9]])
    assert crowding(costs, fronts(costs, 5)).tolist() == [math.inf, 3 / 4 + 6 / 8, 3 / 4 + 4 / 8, math.inf, math.inf]


def trade_off(x):
    return x[:, 0], x[:, 0].square() + x[:, 1:].square().sum(1)


def test_a_users_function_gets_its_whole_front_in_its_own_units(evolve):
    problem = {"name": "custom", "fitness": trade_off, "genes": 4, "bounds": [0, 1], "maximise": [True, False]}
    result = evolve(problem, algorithm="nsga2", population=40, generations=65)
    first, second = (torch.tensor([row[name] for row in result.front]) for name in ("objective_1", "objective_2"))
    assert len(first) == 40 and (second - first**2).max() < 0.02 and first[0] > 0.99 and first[-1] < 0.02
    assert gaevo.load(result.run_dir, member=7)[0] == first[7] and result.objective == first[0]
    half = evolve(problem, algorithm="nsga2", population=40, generations=33)
    assert gaevo.resume(half.run_dir, generations=65, problem={"fitness": trade_off}).front == result.front
    with pytest.raises(gaevo.GaevoError, match='algorithm="nsga2"'):
        evolve(problem, algorithm="ga")
