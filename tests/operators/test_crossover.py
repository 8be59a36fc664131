import pytest
import torch
from everything import CPU, drawn
from hypothesis import given
from hypothesis import strategies as st

from gaevo.core.noise import Noise
from gaevo.core.offspring import as_offspring
from gaevo.core.space import Segment, Space
from gaevo.operators import crossover

LAYERS = [Segment("w0", (2, 3), "weight"), Segment("b0", (2,), "bias"), Segment("w1", (2, 2), "weight")]
SPACE = Space([*LAYERS, Segment("b1", (2,), "bias")], CPU)


def parents(count, genes):
    """Mothers of zeros and fathers of ones: a child shows where each gene came from."""
    return as_offspring(torch.zeros(count, genes)), as_offspring(torch.ones(count, genes))


def children(operator, **settings):
    return operator(*parents(4000, 20), noise=Noise(20, drawn(), shared=False), **settings)[:]


def test_uniform_takes_the_fathers_genes_at_its_rate():
    genes = children(crossover.uniform, rate=0.3)
    assert genes.unique().tolist() == [0, 1]
    assert genes.mean().item() == pytest.approx(0.3, abs=0.01)


def test_blend_is_uniform_over_the_widened_gap():
    quantiles = children(crossover.blend, alpha=0.5).quantile(torch.linspace(0, 1, 5))
    assert quantiles.tolist() == pytest.approx([-0.5, 0, 0.5, 1, 1.5], abs=0.02)


@pytest.mark.parametrize("beta", [0.5, 0.9, 1.0, 1.5])
def test_sbx_spread_has_debs_distribution(beta):
    genes = children(crossover.sbx, eta=2)
    expected = beta**3 / 2 if beta <= 1 else 1 - beta**-3 / 2
    assert ((2 * genes - 1).abs() <= beta).float().mean().item() == pytest.approx(expected, abs=0.01)
    assert (genes > 0.5).float().mean().item() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("per", "groups"),
    [
        ("genome", [range(14)]),
        ("segment", [range(6), [6, 7], range(8, 12), [12, 13]]),
        ("role", [[*range(6), *range(8, 12)], [6, 7, 12, 13]]),
    ],
)
def test_one_point_cuts_each_group_once_and_anywhere_inside(per, groups):
    genes = crossover.one_point(*parents(500, 14), per=per, space=SPACE, draws=drawn())[:]
    for group in groups:
        seen = {tuple(row) for row in genes[:, list(group)].tolist()}
        assert seen == {(0,) * cut + (1,) * (len(group) - cut) for cut in range(1, len(group))}


@given(st.integers(1, 40), st.integers(1, 30))
def test_two_point_takes_one_run_from_the_father(count, size):
    space = Space([Segment("x", (size,))], CPU)
    for row in crossover.two_point(*parents(count, size), space=space, draws=drawn())[:].int().tolist():
        assert "0" not in "".join(map(str, row)).strip("0")


@given(st.integers(20, 60), st.integers(2, 8))
def test_column_shuffle_permutes_each_column_on_its_own(count, size):
    mothers = torch.arange(float(count))[:, None].repeat(1, size)
    genes = crossover.column_shuffle(as_offspring(mothers), as_offspring(mothers), draws=drawn())
    assert torch.equal(genes.sort(0).values, mothers)
    assert not torch.equal(genes[:, 0], genes[:, 1])
