from itertools import pairwise

import pytest
import torch
from everything import CPU, seeded
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from gaevo.models.activations import ACTIVATIONS
from gaevo.models.mlp import perceptron


def compare(sizes, activation, bias, count, rows, shared):
    settings = {"hidden": sizes[1:-1], "activation": activation, "output_activation": "identity", "bias": bias}
    model = perceptron(sizes[0], sizes[-1], CPU, **settings)
    genomes = torch.randn(count, model.space.size, generator=seeded()) / 2
    inputs = torch.randn(count, rows, sizes[0], generator=seeded(1))
    outputs = model(genomes, inputs[0].T if shared else inputs.mT)
    layers = [layer for n, m in pairwise(sizes) for layer in (nn.Linear(n, m, bias), ACTIVATIONS[activation][0]())]
    reference = nn.Sequential(*layers[:-1]).double()
    for index, genome in enumerate(genomes):
        nn.utils.vector_to_parameters(genome.double(), reference.parameters())
        own = inputs[0 if shared else index]
        expected = reference(own.double())
        assert torch.allclose(outputs[index].T.double(), expected, atol=1e-4, rtol=1e-4)
        assert torch.allclose(model.module(genome)(own).double(), expected, atol=1e-4, rtol=1e-4)


@given(
    st.lists(st.integers(1, 12), min_size=2, max_size=5),
    st.sampled_from(list(ACTIVATIONS)),
    st.booleans(),
    st.integers(1, 5),
    st.integers(1, 40),
    st.booleans(),
)
def test_the_batched_pass_equals_sequential_in_float64(sizes, activation, bias, count, rows, shared):
    compare(sizes, activation, bias, count, rows, shared)


@pytest.mark.parametrize("bias", [True, False])
def test_so_does_a_large_first_layer(bias):
    compare([70, 33, 3], "tanh", bias, count=9, rows=257, shared=True)
