import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from everything import search_for
from sklearn.metrics import f1_score

import gaevo
from gaevo.engine.archives import Best
from gaevo.problems.metrics import cross_entropy
from gaevo.problems.thresholds import for_f1
from gaevo.sklearn import EvolvedClassifier

QUICK = {"population": 32, "generations": 400, "model.hidden": [8], "validate_every": 400}


def payments(rows, seed=0):
    """One in a hundred is a fraud. The true chances have an AUC of 0.93."""
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(rows, 5))
    chances = 1 / (1 + np.exp(7 - inputs @ [1.5, -1.2, 1, 0.8, -0.6]))
    return pd.DataFrame(inputs).add_prefix("x").assign(fraud=(random.random(rows) < chances).astype(int))


def table(frame, **settings):
    return {"name": "table", "data": frame, "target": "fraud", **settings}


@gaevo.maximise
def caught(chances, labels):
    return (chances[:, :, 1] * labels).mean(1)


@pytest.mark.parametrize(("metric", "least"), [(None, 0.3), ("balanced_accuracy", 0.83), ("f1", 0.25)])
def test_probabilities_are_calibrated_and_guesses_serve_the_metric(evolve, metric, least):
    result, fresh = evolve(table(payments(10_000), metric=metric), **QUICK), payments(30_000, 1)
    answers, scores = gaevo.predict(result, fresh), gaevo.evaluate(result, fresh)
    assert answers["p(1)"].mean() == pytest.approx(fresh["fraud"].mean(), rel=0.25)
    assert scores[metric or "d2"] > least and scores["auc"] > 0.92 and scores["d2"] > 0.3
    assert scores["f1"] == pytest.approx(f1_score(fresh["fraud"], answers["prediction"]))
    assert result.objective == result.metrics[metric or "d2"]

    gaevo.export(result, "model.safetensors")
    adjustment = json.loads(Path("model.schema.json").read_text()).get("adjustment", [0, 0])
    outputs = gaevo.load("model.safetensors")(torch.tensor(fresh.to_numpy()[:, :5]).float()).detach()
    assert outputs.argmax(1).tolist() == answers["prediction"].tolist()
    np.testing.assert_allclose((outputs - torch.tensor(adjustment)).softmax(1)[:, 1], answers["p(1)"], atol=1e-6)
    again = evolve(table(payments(10_000), metric="auc"), start=result, generations=1)
    assert again.start > 0.85


def test_an_estimator_is_calibrated_too():
    frame = payments(5000)
    model = EvolvedClassifier((8,), population=32, generations=300, metric="balanced_accuracy", random_state=0)
    inputs = frame.drop(columns="fraud")
    model.fit(inputs, frame["fraud"])
    assert model.predict_proba(inputs)[:, 1].mean() < 0.03 < model.predict(inputs).mean()


@pytest.mark.parametrize("metric", [None, caught])
def test_every_batch_holds_every_class_and_stands_for_all_the_rows(metric):
    search = search_for(problem=table(payments(3000), metric=metric))
    problem, genomes = search.problem, search.restarts.initial(0)(1)
    inputs, labels = problem.training
    batches = [problem.draw_cases(1, search.streams.cases.at(turn)) for turn in range(300)]
    assert min(int(batch[1].sum()) for batch in batches) >= 3
    mean = torch.cat([problem.loss(problem.outputs(genomes, x), y) for x, y in batches]).mean()
    whole = (problem.metric.function if metric else cross_entropy)(problem.outputs(genomes, inputs.T), labels)
    assert mean.item() == pytest.approx(whole.item(), rel=0.05)


def test_a_sample_of_the_validation_rows_keeps_the_rare_ones_and_their_share():
    frame = payments(100_000).assign(fraud=np.arange(100_000) % 2000 == 0)
    problem = search_for(problem=table(frame, metric="accuracy", validation=0.5)).problem
    labels = problem.validation[1]
    assert len(labels) <= 10_000 and labels.sum() == 25
    never = torch.tensor([1.0, 0]).view(1, 2, 1).expand(1, 2, len(labels))
    assert problem.judge(never, labels).item() == pytest.approx(1 - 1 / 2000)


def test_it_keeps_classes_that_take_turns():
    frame = payments(80_000).assign(fraud=np.arange(80_000) % 2, pair=np.arange(80_000) // 2)
    assert search_for(problem=table(frame, group="pair")).problem.validation[1].double().mean() == 0.5


def test_the_threshold_for_f1_is_the_best_for_true_probabilities():
    chances = torch.linspace(-9, 1, 2000).sigmoid()
    outputs = torch.stack([1 - chances, chances]).log()[None]
    guessed = (outputs + for_f1(outputs, torch.ones(2, 1))).argmax(1).sum()
    promised = 2 * chances.flip(0).cumsum(0) / (torch.arange(1, 2001) + chances.sum())
    assert guessed == promised.argmax() + 1


@pytest.mark.parametrize(("has_start", "kept"), [(False, 0.45), (True, 0.5)])
def test_a_lucky_early_champion_gives_way_to_one_that_is_nearly_as_good(has_start, kept):
    search = search_for(problem=table(payments(10_000), metric="f1"))
    archive, genomes = Best(search.problem, False, has_start), search.restarts.initial(0)(3)
    for genome, score, generation in zip(genomes, (0.5, 0.45, 0.44), (10, 5000, 6000)):
        archive.admit(genome[None], torch.tensor([-score], dtype=torch.float64), generation)
    assert (archive.score, archive.improved_at) == (kept, 10)


@pytest.mark.parametrize("metric", ["accuracy", "f1"])
def test_a_champion_that_is_no_better_than_the_baseline_is_called_so(evolve, metric):
    frame = payments(600)
    useless = frame.assign(fraud=np.arange(600) % 10 == 0)
    for data, is_said in [(useless, True), (frame.assign(fraud=frame["x0"] > 1), False)]:
        result = evolve(table(data, metric=metric), **QUICK)
        assert any("no better than" in notice for notice in result.notices) == is_said


def test_a_metric_of_classes_keeps_skewed_codes_from_being_counts():
    frame = payments(600).assign(fraud=np.random.default_rng(0).choice(5, 600, p=[0.6, 0.2, 0.1, 0.06, 0.04]))
    labels = [search_for(problem=table(frame, metric=metric)).problem.labels for metric in (None, "f1")]
    assert labels == [None, [*"01234"]]


def test_a_part_that_lacks_a_class_is_reported():
    frame = payments(100).assign(day=range(100), fraud=[0, 1] * 40 + [0] * 20)
    assert "The test rows lack the class(es) 1," in str(search_for(problem=table(frame, time="day")).problem.notices)
