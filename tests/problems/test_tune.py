import csv

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from everything import search_for, small
from sklearn.datasets import load_diabetes
from torch import nn

import gaevo
from gaevo.models.activations import ACTIVATIONS


def trained_alone(design, course, left_out=0):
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
        loss, outputs = (F.mse_loss, outputs[:, 0]) if design.outputs == 1 else (F.cross_entropy, outputs)
        (loss(outputs, targets, reduction="none") * (course.folds[rows] != left_out)).mean().backward()
        optimiser.step()
    return nn.Sequential(*(x for layer in layers for x in (layer, ACTIVATIONS[design.activation][0]())))[:-1]


@pytest.mark.parametrize("regression", [False, True])
def test_a_network_in_the_padded_batch_matches_one_trained_alone_and_divergence_stays_put(regression):
    space = {"problem.width": [2, 20], "problem.activation": ["relu", "tanh", "gelu", "silu"], "problem.epochs": 5}
    data = {"problem.path": None, "problem.target": None, "problem.data": load_diabetes(return_X_y=True)}
    search = search_for(
        **small("tune") | space | {"problem.learning_rate": [1e-3, 2e-2]} | (data if regression else {})
    )
    problem, genomes = search.problem, search.restarts.initial(0)(24)
    genomes[:3, 2] = 60  # The logarithm of a learning rate.
    problem.designs.genes["learning_rate"].values[1] = 1e30
    scores, _, _, _, weights, _ = problem.score(genomes, ())
    assert not scores[:3, 0].isfinite().any()
    for row, own in zip(torch.cat([genomes, weights], 1)[3:], scores[3:]):
        design, champion = problem.designs.read(row.tolist()), problem.champion(row)
        for ours, theirs in zip(champion.parameters(), trained_alone(design, problem.course).parameters(), strict=True):
            assert torch.allclose(ours, theirs, atol=2e-4)
        assert own[1] == sum(p.numel() for p in champion.parameters())
        assert own.tolist() == pytest.approx(problem.validate(row[None])[0].tolist(), rel=1e-4)


@pytest.mark.parametrize("folds", [1, 3])
def test_a_design_is_scored_by_networks_that_never_saw_the_rows(folds):
    search = search_for(**small("tune") | {"problem.folds": folds, "problem.epochs": 10})
    problem, genomes = search.problem, search.restarts.initial(0)(3)
    (inputs, labels), course = problem.validation, problem.course
    assert len(labels) == (120 if folds > 1 else 23)
    for genome, score in zip(genomes, problem.score(genomes, ()).score[:, 0]):
        design, loss = problem.designs.read(genome.tolist()), 0
        for fold in range(1, folds + 1) if folds > 1 else [0]:
            rows = course.folds == fold if fold else slice(None)
            outputs = trained_alone(design, course, fold)(inputs.T[rows][:, design.features])
            loss += F.cross_entropy(outputs, labels[rows], reduction="sum").item()
        assert score.item() == pytest.approx(loss / len(labels), rel=1e-3)


def test_folds_do_not_mix_groups_or_times():
    frame = load_diabetes(as_frame=True).frame.assign(day=range(442))
    for split in ("group", "time"):
        problem = {"name": "tune", "data": frame, "target": "target", split: "day"}
        assert search_for(problem=problem).problem.course.copies == 1
        with pytest.raises(gaevo.GaevoError, match="would mix"):
            search_for(problem=problem | {"folds": 5})


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy"])
def test_a_metric_that_is_maximised_picks_the_best_design(evolve, metric):
    result = evolve(**small("tune") | {"problem.metric": metric, "problem.epochs": 10}, generations=2)
    assert result.validation == pytest.approx(result.history["best"].max()) and result.objective > 0.8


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


def test_a_design_for_regression_is_saved_and_predicts(evolve):
    inputs, targets = load_diabetes(return_X_y=True)
    result = evolve({"name": "tune", "data": (inputs, targets), "width": [4, 8]}, population=8, generations=1)
    assert np.corrcoef(gaevo.predict(result.run_dir, inputs)["prediction"], targets)[0, 1] > 0.6
