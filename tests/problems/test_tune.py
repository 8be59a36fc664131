import csv

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from everything import search_for, small
from sklearn.datasets import load_diabetes
from torch import nn

import gaevo
from gaevo.models.layers import ACTIVATIONS


def trained_alone(design, course):
    layers = nn.ModuleList(nn.Linear(inputs - 1, outputs) for outputs, inputs in design.shapes)
    for depth, layer in enumerate(layers):
        start = course.starting_layer(design, depth)
        layer.load_state_dict({"weight": start[:, :-1], "bias": start[:, -1]})
    optimiser = torch.optim.AdamW(layers.parameters(), design.learning_rate, weight_decay=design.weight_decay)
    for step, rows in enumerate(course.batches):
        hidden, targets = course.inputs[rows][:, design.features], course.targets[rows]
        for depth, layer in enumerate(layers[:-1]):
            kept = design.dropout <= course.dropout_draws(step, depth, layer.out_features).T
            hidden = ACTIVATIONS[design.activation][0]()(layer(hidden)) * kept / (1 - design.dropout)
        outputs = layers[-1](hidden)
        optimiser.zero_grad()
        (F.mse_loss(outputs[:, 0], targets) if design.outputs == 1 else F.cross_entropy(outputs, targets)).backward()
        optimiser.step()
    return layers


@pytest.mark.parametrize("regression", [False, True])
def test_a_network_in_the_padded_batch_matches_one_trained_alone_and_divergence_stays_put(regression):
    space = {"problem.width": [2, 20], "problem.activation": ["relu", "tanh", "gelu", "silu"], "problem.epochs": 5}
    data = {"problem.path": None, "problem.target": None, "problem.data": load_diabetes(return_X_y=True)}
    search = search_for(
        **small("tune") | space | {"problem.learning_rate": [1e-3, 2e-2]} | (data if regression else {})
    )
    problem, genomes = search.problem, search.restarts.initial(0)(24)
    genomes[:3, 2] = 60  # The logarithm of a learning rate.
    scores, weights = problem.score(genomes, ())
    assert not scores[:3, 0].isfinite().any()
    for row, own in zip(torch.cat([genomes, weights], 1)[3:], scores[3:]):
        design, champion = problem.designs.read(row.tolist()), problem.champion(row)
        for ours, theirs in zip(champion.parameters(), trained_alone(design, problem.course).parameters(), strict=True):
            assert torch.allclose(ours, theirs, atol=2e-4)
        score = problem.judge(problem.outputs(row[None], problem.validation[0]), problem.validation[1])
        assert own.tolist() == pytest.approx([score.item(), sum(p.numel() for p in champion.parameters())], rel=1e-4)


def test_any_member_of_the_front_can_be_used(evolve, command):
    result = evolve(**small("tune") | {"problem.epochs": 20}, generations=4)
    members = list(csv.DictReader((result.run_dir / "front.csv").read_text().splitlines()))
    sizes, errors = ([float(member[name]) for member in members] for name in ("parameters", "cross_entropy"))
    assert len(members) > 2 and (np.diff(sizes) < 0).all() and (np.diff(errors) > 0).all()
    assert result.validation == errors[0] and result.design["hidden"] == result.front[0]["hidden"]
    for member, size in enumerate(sizes):
        assert sum(p.numel() for p in gaevo.load(result.run_dir, member=member).parameters()) == size
    command("export", result.run_dir, "small.safetensors", "member=2")
    path = small("tune")["problem.path"]
    assert command("predict", "small.safetensors", path) == command("predict", result.run_dir, path, "member=2")
    with pytest.raises(gaevo.GaevoError, match="members are 0 to"):
        gaevo.load(result.run_dir, member=99)
