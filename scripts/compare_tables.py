"""problem=table with default settings, beside scikit-learn's usual models on the same features and test rows.

    python scripts/compare_tables.py [iris taxis.csv ...] [--folder FOLDER] [--seeds 3]

The score is test accuracy, or R². Each seed is also the split's. scikit-learn trains on the validation rows too.
With a FOLDER that holds the public files which docs/benchmarks.md lists, those are measured as well.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sample_tables import as_csv
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gaevo
from gaevo.problems.table import load_rows
from gaevo.settings.compose import from_keywords

BUNDLED = ["iris", "wine", "breast_cancer", "digits", "diabetes"]
FILES: dict[str, dict[str, Any]] = {
    "taxis.csv": {"target": "tip"},
    "ames.csv": {"target": "SalePrice"},
    "mpg.csv": {"target": "mpg"},
    "auto-mpg.data": {"target": 1, "header": False},
    "pima.csv": {"target": 9, "header": False},
    "air_quality.csv": {"target": "CO(GT)", "missing": [-200]},
}


def scikit_learn(problem: dict[str, Any], seed: int) -> list[float]:
    """The scores of a linear model, a perceptron and boosted trees."""
    rows = load_rows(from_keywords({"problem": problem})[0]["problem"])
    if rows.labels:
        linear, network = LogisticRegression(max_iter=2000), MLPClassifier(max_iter=2000, random_state=seed)
    else:  # Without early stopping the perceptron overfits badly.
        regressor = MLPRegressor(max_iter=2000, random_state=seed, early_stopping=True)
        linear = RidgeCV(np.logspace(-3, 4, 15))
        network = TransformedTargetRegressor(regressor, transformer=StandardScaler())
    trees = (HistGradientBoostingClassifier if rows.labels else HistGradientBoostingRegressor)(random_state=seed)
    models = [*(make_pipeline(SimpleImputer(), StandardScaler(), model) for model in (linear, network)), trees]
    inputs, targets = (torch.cat(pair).numpy() for pair in zip(rows.training, rows.validation))
    return [model.fit(inputs, targets).score(*(part.numpy() for part in rows.test)) for model in models]


def measure(name: str, options: argparse.Namespace, seed: int) -> list[float]:
    """gaevo's score, the other three, and gaevo's seconds from start to end."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(options.folder, name) if name in FILES else as_csv(name, folder)
        problem = {"name": "table", "path": path, "split_seed": seed, **FILES.get(name, {"target": "target"})}
        began = time.perf_counter()
        run = gaevo.evolve(problem, algorithm=options.algorithm, seed=seed, quiet=True, run_dir=f"{folder}/run")
        seconds = time.perf_counter() - began
        return [run.metrics["r2" if "r2" in run.metrics else "accuracy"], *scikit_learn(problem, seed), seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--folder")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--algorithm")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    print("| table | gaevo | linear | perceptron | boosted trees | gaevo's slowest run, s |\n|---|" + "--:|" * 5)
    everything = []
    for name in options.tables or [*BUNDLED, *(FILES if options.folder else [])]:
        rounds = np.array([measure(name, options, options.first_seed + turn) for turn in range(options.seeds)])
        everything.append(scores := rounds[:, :4].mean(0))
        print(f"| {name} |", *(f"{score:.3f} |" for score in scores), f"{rounds[:, 4].max():.0f} |", flush=True)
    print("| mean |", *(f"{score:.3f} |" for score in np.mean(everything, 0)), "|")


if __name__ == "__main__":
    main()
