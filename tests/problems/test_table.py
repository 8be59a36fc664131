from pathlib import Path

import numpy as np
import pytest
import torch
from orders import orders
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import check_estimator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gaevo
from gaevo.sklearn import EvolvedClassifier, EvolvedRegressor

QUICK = {"population": 64, "generations": 150}


@pytest.mark.pictures
def test_iris_is_learnt_from_arrays_and_a_confusion_matrix_is_drawn(evolve):
    inputs, labels = load_iris(return_X_y=True)
    result = evolve({"name": "table", "data": (inputs, labels)}, **QUICK)
    assert result.objective > 0.85 and result.metrics["baseline"] == pytest.approx(1 / 3)
    assert (result.model(torch.tensor(inputs).float()).argmax(1).numpy() == labels).mean() > 0.9
    events = EventAccumulator(str(result.run_dir)).Reload()
    assert events.Images("test/confusion matrix")[0].encoded_image_string.startswith(b"\x89PNG")


def test_a_regression_answers_in_the_targets_units(evolve):
    inputs = torch.rand(300, 2, generator=torch.Generator().manual_seed(0)) * torch.tensor([1e-3, 1e4])
    targets = 5e4 + 1e6 * inputs[:, 0] - 0.2 * inputs[:, 1]
    result = evolve({"name": "table", "data": (inputs, targets)}, **QUICK)
    assert result.metrics["r2"] > 0.97 and (result.model(inputs)[:, 0] - targets).abs().mean() < 100


@pytest.mark.parametrize("steer", ["auto", "metric"])
@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "f1", "auc"])
def test_each_metric_is_served_whatever_steers(evolve, metric, steer):
    result = evolve({"name": "table", "data": orders(), "target": "size", "metric": metric, "steer": steer}, **QUICK)
    assert result.objective == result.metrics[metric] > 0.75


def test_an_own_metric_gets_its_extra_column_unscaled(evolve):
    frame = orders().dropna()

    @gaevo.maximise
    def profit(chances, labels, amount):
        assert {*amount.tolist()} <= {*frame["amount"].astype(np.float32)}
        return (chances.argmax(2) * (amount - 4500)).mean(1)

    table = {"name": "table", "data": frame, "target": "size", "metric": profit, "extra": ["amount"]}
    result = evolve(table, generations=10)
    assert result.maximise and result.objective_name == "profit"
    taken = gaevo.predict(result.run_dir, frame.drop(columns="amount"))["prediction"] == "très grand"
    expected = (taken * (frame["amount"] - 4500)).mean()
    assert gaevo.evaluate(result.run_dir, frame, metric=profit)["profit"] == pytest.approx(expected, abs=0.01)


def test_data_may_move_but_not_change(evolve):
    orders().to_csv("a.csv", index=False)
    folder = evolve({"name": "table", "path": "a.csv", "target": "size"}, generations=2).run_dir
    Path("a.csv").rename("b.csv")
    assert gaevo.resume(folder, generations=3, problem={"path": "b.csv"}).generations == 3
    orders().assign(items=lambda frame: frame["items"] + 1).to_csv("b.csv", index=False)
    with pytest.raises(gaevo.GaevoError, match="data has changed"):
        gaevo.resume(folder, generations=4)


@pytest.mark.parametrize("kind", [EvolvedClassifier, EvolvedRegressor])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimators_pass_scikit_learns_checks(kind):
    check_estimator(
        kind(hidden=(16,), population=32, generations=60, settings={"algorithm.optimiser.learning_rate": 0.03})
    )


def test_an_estimators_nested_settings_add_to_its_own():
    estimator = EvolvedRegressor(
        hidden=(np.int64(4),), generations=2, settings={"problem": {"batch": 8}, "model": {"bias": False}}
    )
    assert [tuple(p.shape) for p in estimator.fit(*load_iris(return_X_y=True)).model_.parameters()] == [(4, 4), (1, 4)]


def test_a_run_on_arrays_predicts_its_own_labels(evolve):
    inputs, labels = load_iris(return_X_y=True)
    result = evolve({"name": "table", "data": (inputs, 3 + 4 * labels)}, **QUICK)
    assert (gaevo.predict(result, inputs)["prediction"] == 3 + 4 * labels).mean() > 0.9


def test_a_softmax_is_not_taken_twice(evolve):
    with pytest.raises(gaevo.GaevoError, match="logits"):
        evolve(
            {"name": "table", "data": load_iris(return_X_y=True)},
            model=torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Softmax(1)),
        )
