import pytest
import torch
from everything import CPU, OPERATORS, drawn, next_proposal, search_for, seeded
from hypothesis import given, settings
from hypothesis import strategies as st

from gaevo.core.draws import Stream, key_of
from gaevo.core.noise import Noise
from gaevo.core.offspring import as_offspring
from gaevo.core.space import Segment, Space
from gaevo.operators import mutation

SPACE = Space([Segment("w", (4, 4), "weight"), Segment("b", (4,), "bias")], CPU)


def mutated(operator, start=0.0, **settings):
    children = as_offspring(torch.full((4000, 20), start))
    return operator(children, noise=Noise(20, drawn(), shared=False), **settings)[:]


@pytest.mark.parametrize("rate", [0.25, 1])
def test_gaussian(rate):
    steps = mutated(mutation.gaussian, sigma=0.5, rate=rate)
    assert (steps != 0).float().mean().item() == pytest.approx(rate, abs=0.01)
    assert steps[steps != 0].std().item() == pytest.approx(0.5, rel=0.02)


def test_self_adaptive_steps_by_the_strength_that_it_hands_on():
    strengths = torch.full((4000,), 2.0)
    steps = mutated(mutation.self_adaptive, sigma=0.1, tau=0.5, strengths=strengths)
    assert (strengths / 2).log().std().item() == pytest.approx(0.5, rel=0.04)
    assert (steps / strengths[:, None]).std().item() == pytest.approx(0.1, rel=0.02)


def test_difference_steps_between_two_selected_parents():
    def select(count):
        return as_offspring(torch.randint(2, (count, 1), generator=seeded(1)) * torch.arange(20.0))

    steps = mutated(mutation.difference, scale=[0.5, 1], share=0, sigma=[1, 1], select=select, space=SPACE)
    assert torch.allclose(steps, steps[:, 1:2] * torch.arange(20.0))
    scales = steps[:, 1][steps[:, 1] != 0].abs()
    assert (scales.min().item(), scales.max().item()) == pytest.approx((0.5, 1), abs=0.01)


def test_reset_can_spare_biases_and_some_children():
    genes = mutated(mutation.reset, 9.0, rate=0.5, share=0.3, span=[-1, 1], biases=False, space=SPACE)
    hit = genes != 9
    assert not hit[:, 16:].any() and genes[hit].abs().max() <= 1
    assert hit.any(1).float().mean().item() == pytest.approx(0.3, abs=0.02)
    assert hit[hit.any(1), :16].float().mean().item() == pytest.approx(0.5, abs=0.02)


def test_multiplicative():
    genes = mutated(mutation.multiplicative, 3.0, sigma=2, rate=0.2)
    assert (genes != 3).float().mean().item() == pytest.approx(0.2, abs=0.01)
    assert genes[genes != 3].std().item() == pytest.approx(6, rel=0.03)


def test_each_row_of_shared_noise_is_independent_standard_normal():
    stream = Stream(key_of(0, CPU), "testing")
    rows = torch.stack([Noise(6, stream.at(generation)).normal(5000)[77] for generation in range(3000)])
    assert torch.allclose(rows.T.cov(), torch.eye(6), atol=0.08)


@pytest.mark.parametrize(("group", "name"), OPERATORS)
@settings(max_examples=12)
@given(st.integers(3, 41), st.integers(0, 41), st.booleans())
def test_offspring_are_the_same_however_they_are_read_and_spare_their_parents(group, name, size, seam, twins):
    search = search_for(problem="adder", population=size, algorithm={group: name, "twins": twins})
    search.advance()
    parents = search.state.algorithm["genomes"].clone()
    offspring = next_proposal(search).offspring
    whole = offspring[:].clone()
    assert whole.shape == (size, 105)
    assert torch.allclose(torch.cat([offspring[:seam], offspring[seam:]]), whole, atol=1e-6)
    assert torch.equal(search.state.algorithm["genomes"], parents)
