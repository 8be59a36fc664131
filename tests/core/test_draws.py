import pytest
import torch
from everything import CPU, drawn
from scipy import stats

from gaevo.core import draws
from gaevo.core.draws import PIECE, Stream, key_of

SIDE = 512
RARE = 1e-4  # A p-value below this is a failure.


def stream(seed=0, purpose="testing"):
    return Stream(key_of(seed, CPU), purpose)


def neighbours(across):
    """Uniform draws `[SIDE, SIDE]`. Along a row the position counts up, and down a column whatever is `across`."""
    if across == "generations":
        return stream().table("uniform", range(SIDE), 0, SIDE)
    if across == "pieces":
        return torch.cat([stream().table("uniform", range(1, 2), n * PIECE, n * PIECE + SIDE) for n in range(SIDE)])
    streams = (stream(n) if across == "seeds" else stream(0, str(n)) for n in range(SIDE))
    return torch.stack([one.at(1).uniform(SIDE) for one in streams])


def least_p_value(table):
    """Of tests that the high, middle and low bits are even, and independent of those of each neighbour."""
    bits, values = (table.double() * 2**23).long(), []
    for shift in (19, 10, 0):
        digits = (bits >> shift) & 15
        for one, other in [(digits[::2], digits[1::2]), (digits[:, ::2], digits[:, 1::2])]:
            values.append(stats.chisquare((16 * one + other).flatten().bincount(minlength=256)).pvalue)
    return min(values)


@pytest.mark.parametrize("across", ["generations", "seeds", "purposes", "pieces"])
def test_draws_are_even_and_independent_of_their_neighbours(across):
    table = neighbours(across)
    assert least_p_value(table) > RARE
    for rows in (table, table.T):
        correlations = rows.corrcoef()[torch.ones(SIDE, SIDE).triu(1).bool()] * SIDE**0.5
        assert correlations.abs().max() < 5.5 and correlations.std() == pytest.approx(1, abs=0.02)


def test_those_tests_catch_a_weak_hash(monkeypatch):
    weak = stream()
    words = weak.words("uniform", range(SIDE), SIDE)
    weak.positions = torch.arange(PIECE, dtype=torch.int32)
    monkeypatch.setattr(draws, "_scramble", lambda words: words)
    assert least_p_value(weak.numbers("uniform", words, 0, SIDE)) < RARE


def test_each_kind_has_its_distribution_and_the_kinds_are_independent():
    source, count = drawn(), 400_000
    uniform, normal, precise = source.uniform(count), source.normal(count), source.pointers(10**9, count)
    assert uniform.min() > 0 and uniform.max() < 1 and normal.abs().max() > 4
    for numbers, name in [
        (uniform, "uniform"),
        (normal, "norm"),
        (precise, "uniform"),
        (precise * 2**23 % 1, "uniform"),
    ]:
        assert stats.kstest(numbers, name).pvalue > RARE
    assert stats.pearsonr(uniform, normal).pvalue > RARE
    assert stats.chisquare(source.integers(7, count).bincount()).pvalue > RARE
    assert stats.chisquare((source.integers(10**9, count) % 64).bincount()).pvalue > RARE


def test_a_million_generations_of_many_seeds_never_share_a_stream():
    words = torch.cat([stream(seed).words("uniform", range(10_000), 1)[:, 0] for seed in range(100)])
    assert len(words.contiguous().view(torch.int64).unique()) == 10**6  # One word alone would repeat 116 times.


@pytest.mark.parametrize("kind", ["uniform", "normal"])
def test_a_draw_is_the_same_however_it_is_asked_for(kind):
    whole, used = stream().table(kind, range(1, 300), 0, 1001), stream()
    for generation in [*range(1, 300), 7]:
        take = getattr(used.at(generation), kind)
        pieces = [take(1), take(10, 10).flatten(), take(900 if generation > 5 else 3)]
        numbers = torch.cat(pieces)
        assert torch.equal(numbers, whole[generation - 1, : len(numbers)])
        pieces[1].zero_()
    long = getattr(stream().at(3), kind)
    assert torch.equal(
        torch.cat([long(PIECE - 5), long(PIECE)]), stream().table(kind, range(3, 4), 0, 2 * PIECE - 5)[0]
    )
