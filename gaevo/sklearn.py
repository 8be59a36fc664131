"""Evolved networks as scikit-learn estimators. They write nothing to disk."""

from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gaevo.core.users_code import gaevo_mode
from gaevo.engine.stopping import Stopping
from gaevo.engine.validation import closing_archive
from gaevo.models.layers import adjustment_of
from gaevo.problems.dataset import outputs_for
from gaevo.runs.build import build
from gaevo.runs.placing import placed
from gaevo.runs.start import open_start
from gaevo.settings.compose import from_keywords
from gaevo.tables.from_arrays import blanked
from gaevo.tables.sheet import Spelling


class _Evolved(BaseEstimator):  # type: ignore[misc]
    """The parameters are the settings of problem=table. `settings` holds any others, by dotted name."""

    _spelling = Spelling()

    def __init__(
        self,
        hidden: tuple[int, ...] | str = "auto",
        activation: str = "relu",
        algorithm: str | None = None,
        population: int | None = None,
        generations: int | str = "auto",
        metric: Any = None,
        device: str = "auto",
        random_state: Any = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.hidden, self.activation = hidden, activation
        self.algorithm, self.population, self.generations = algorithm, population, generations
        self.metric, self.device, self.random_state, self.settings = metric, device, random_state, settings

    def _evolve(self, inputs: np.ndarray, targets: np.ndarray, task: str) -> Self:
        # The test is the caller's business, so no rows are set aside for it.
        data = {"data": (inputs, targets), "test": (inputs[:1], targets[:1]), "task": task, "metric": self.metric}
        keywords = {
            "problem": {"name": "table", **data},
            "model": {"hidden": self.hidden, "activation": self.activation},
            "seed": check_random_state(self.random_state).randint(2**31 - 1),
            **{name: getattr(self, name) for name in ("algorithm", "generations", "device")},
            **({"population": self.population} if self.population else {}),
        }
        settings = from_keywords(keywords, self.settings or {})[0]
        self._spelling = Spelling(missing=settings["problem"]["missing"])
        inputs = blanked(inputs, self._spelling)  # Here, since no class number may be taken for a missing code.
        settings["problem"] |= {"data": (inputs, targets), "missing": []}
        make = partial(build, settings, given=open_start(settings["start"]))
        with gaevo_mode(), placed(make, settings, settings["device"]) as search:
            search.run(Stopping.of(settings, search))
            archive = closing_archive(search)
            if archive.score is None:
                raise ValueError("no network had a finite validation score.")
            self.model_: Any = search.problem.champion(archive.members[0])
        self.model_.double()  # So that a row's prediction does not depend on how many come with it.
        self.validation_score_, self.n_iter_ = archive.score, search.generation
        return self

    def _outputs(self, X: Any) -> torch.Tensor:
        check_is_fitted(self)
        inputs = validate_data(self, X, reset=False, dtype=np.float64, order="C", ensure_all_finite="allow-nan")
        return outputs_for(self.model_, torch.tensor(blanked(inputs, self._spelling)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class EvolvedClassifier(ClassifierMixin, _Evolved):  # type: ignore[misc]
    __doc__ = _Evolved.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        inputs, labels = validate_data(self, X, y, ensure_min_samples=3, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to learn.")
        return self._evolve(inputs, codes, "classification")

    def predict_proba(self, X: Any) -> np.ndarray:
        return (self._outputs(X) - adjustment_of(self.model_)).softmax(1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        guesses = self._outputs(X).argmax(1).numpy()
        return self.classes_[guesses]


class EvolvedRegressor(RegressorMixin, _Evolved):  # type: ignore[misc]
    __doc__ = _Evolved.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        inputs, targets = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, ensure_all_finite="allow-nan")
        return self._evolve(inputs, targets, "regression")

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X)[:, 0].numpy()
