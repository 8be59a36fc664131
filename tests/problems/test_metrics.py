import pytest
import torch
from everything import seeded
from sklearn import metrics

from gaevo.problems.metrics import CLASSIFICATION, REGRESSION


@pytest.mark.parametrize("classes", [2, 4])
def test_classification_metrics_match_scikit_learn(classes):
    outputs = torch.randn(3, classes, 50, generator=seeded()).double()
    outputs[:, :, :10] = outputs[:, :, :1]  # Ties.
    labels = torch.randint(classes, (50,), generator=seeded(1))
    for index, chances in enumerate(outputs.softmax(1).mT):
        guesses = chances.argmax(1)
        expected = {
            "accuracy": metrics.accuracy_score(labels, guesses),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, guesses),
            "f1": metrics.f1_score(labels, guesses, average="binary" if classes == 2 else "macro"),
            "auc": metrics.roc_auc_score(labels, chances[:, 1] if classes == 2 else chances, multi_class="ovr"),
            "cross_entropy": metrics.log_loss(labels, chances),
        }
        found = {name: metric.function(outputs, labels)[index].item() for name, metric in CLASSIFICATION.items()}
        assert found == pytest.approx(expected)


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
