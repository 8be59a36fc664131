import math
from functools import partial
from itertools import combinations

import pytest
import torch
from everything import drawn
from hypothesis import given
from hypothesis import strategies as st

from gaevo.operators import selection

COSTS = torch.tensor([3.0, -1.0, 7.0, 0.5, 2.0])
ALL = [
    partial(selection.truncation, share=0.3),
    partial(selection.tournament, size=3),
    partial(selection.rank, pressure=1.5),
    selection.roulette,
    selection.sus,
]


def shares(select, costs):
    return (select(costs, 100_000, draws=drawn()).bincount(minlength=len(costs)) / 100_000).tolist()


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_tournament_matches_every_possible_group(size):
    winners = [min(group, key=COSTS.__getitem__) for group in combinations(range(5), size)]
    expected = [winners.count(index) / len(winners) for index in range(5)]
    assert shares(partial(selection.tournament, size=size), COSTS) == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize("select", [partial(selection.tournament, size=3), partial(selection.rank, pressure=2)])
def test_equal_costs_have_equal_chances(select):
    apart = shares(select, torch.tensor([1.0, 0, 2, 4, 3]))
    tied = (apart[0] + apart[2] + apart[4]) / 3
    assert shares(select, torch.tensor([1.0, 0, 1, 4, 1])) == pytest.approx([tied, apart[1], tied, 0, tied], abs=0.006)


def test_truncation_is_uniform_over_the_best():
    assert shares(partial(selection.truncation, share=0.4), COSTS) == pytest.approx([0, 0.5, 0, 0.5, 0], abs=0.006)


def test_rank_falls_in_a_line():
    assert shares(partial(selection.rank, pressure=2), COSTS) == pytest.approx([0.1, 0.4, 0, 0.3, 0.2], abs=0.006)


@pytest.mark.parametrize("wheel", [selection.roulette, selection.sus])
@pytest.mark.parametrize(
    ("costs", "weights"),
    [
        ([-1, -3, -4, 0], [1, 3, 4, 0]),  # Maximised and not negative: the raw score.
        ([1, 3, 4], [3, 1, 0]),
        ([-2, 2, math.inf, 0], [4, 0, 0, 2]),
        ([5, 5, math.inf], [1, 1, 0]),
        ([math.inf, math.inf], [1, 1]),
    ],
)
def test_wheels_follow_fitness(wheel, costs, weights):
    expected = [weight / sum(weights) for weight in weights]
    assert shares(wheel, torch.tensor(costs).float()) == pytest.approx(expected, abs=0.006)


@given(st.lists(st.integers(1, 100), min_size=2, max_size=30), st.integers(1, 200))
def test_sus_is_within_one_of_the_expected_count(scores, count):
    scores = torch.tensor(scores).float()
    counts = selection.sus(-scores, count, draws=drawn()).bincount(minlength=len(scores))
    assert (counts - count * scores / scores.sum()).abs().max() < 1.0001


@pytest.mark.parametrize("select", ALL)
@given(st.lists(st.floats(-1e6, 1e6) | st.just(math.inf), min_size=2, max_size=40), st.integers(1, 50))
def test_any_costs_give_valid_indices(select, costs, count):
    chosen = select(torch.tensor(costs), count, draws=drawn())
    assert chosen.shape == (count,) and 0 <= chosen.min() <= chosen.max() < len(costs)
