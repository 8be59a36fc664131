from functools import partial

import pytest
import torch
from everything import seeded
from sklearn import metrics

from gaevo.problems.metrics import CLASSIFICATION, REGRESSION


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_classification_metrics_match_scikit_learn(classes, is_weighted):
    outputs = torch.randn(3, classes, 50, generator=seeded()).double()
    outputs[:, :, :10] = outputs[:, :, :1]  # Ties.
    labels = torch.randint(classes, (50,), generator=seeded(1))
    weights = (labels + 0.5) / (labels + 0.5).double().mean() if is_weighted else None
    for index, chances in enumerate(outputs.softmax(1).mT):
        guesses, scores = chances.argmax(1), chances[:, 1] if classes == 2 else chances
        references = {
            "accuracy": partial(metrics.accuracy_score, labels, guesses),
            "balanced_accuracy": partial(metrics.balanced_accuracy_score, labels, guesses),
            "f1": partial(metrics.f1_score, labels, guesses, average="binary" if classes == 2 else "macro"),
            "auc": partial(metrics.roc_auc_score, labels, scores, multi_class="ovr"),
            "cross_entropy": partial(metrics.log_loss, labels, chances),
            "d2": partial(metrics.d2_log_loss_score, labels, chances),
        }
        found = {name: each.function(outputs, labels, weights)[index].item() for name, each in CLASSIFICATION.items()}
        expected = {
            name: reference(sample_weight=weights.numpy() if is_weighted else None)
            for name, reference in references.items()
        }
        assert found == pytest.approx(expected, rel=1e-5)


def test_regression_metrics_match_scikit_learn():
    guesses, targets = torch.randn(2, 30, generator=seeded()).double()
    references = {"mse": metrics.mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    for name, reference in references.items():
        assert REGRESSION[name].function(guesses[None, None], targets).item() == pytest.approx(
            reference(targets, guesses)
        )


@pytest.mark.parametrize("name", CLASSIFICATION)
def test_a_broken_network_gets_no_finite_score(name):
    assert not CLASSIFICATION[name].function(torch.full((1, 2, 4), torch.nan), torch.tensor([0, 1, 0, 1])).isfinite()
