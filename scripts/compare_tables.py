"""problem=table with default settings, beside scikit-learn's perceptron on the same splits.

    python scripts/compare_tables.py [iris digits ...] [--seeds 5] [--algorithm open_es]

The score is test accuracy, or R² for diabetes. Each seed is also the split's. scikit-learn gets standardised
inputs and targets, up to 2,000 epochs, and the validation rows to train on too.
"""

import argparse
import tempfile
import warnings
from statistics import mean

import torch
from sample_tables import as_csv
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gaevo
from gaevo.problems.table import load_rows
from gaevo.settings.compose import from_keywords


def scikit_learn(problem: dict[str, object], seed: int) -> float:
    rows = load_rows(from_keywords({"problem": problem})[0]["problem"])
    if rows.labels:
        network = MLPClassifier(max_iter=2000, random_state=seed)
    else:  # Without early stopping it overfits badly.
        regressor = MLPRegressor(max_iter=2000, random_state=seed, early_stopping=True)
        network = TransformedTargetRegressor(regressor, transformer=StandardScaler())
    inputs, targets = (torch.cat(pair).numpy() for pair in zip(rows.training, rows.validation))
    return make_pipeline(StandardScaler(), network).fit(inputs, targets).score(*(part.numpy() for part in rows.test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=["iris", "wine", "breast_cancer", "digits", "diabetes"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--algorithm")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    print("| table | gaevo | scikit-learn | gaevo's slowest run, s |\n|---|--:|--:|--:|")
    for name in options.tables:
        runs, theirs = [], []
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(options.first_seed, options.first_seed + options.seeds):
                problem = {"name": "table", "path": as_csv(name, folder), "target": "target", "split_seed": seed}
                settings = {"algorithm": options.algorithm, "seed": seed, "quiet": True, "run_dir": f"{folder}/{seed}"}
                runs.append(gaevo.evolve(problem, **settings))
                theirs.append(scikit_learn(problem, seed))
        ours = mean(run.metrics.get("r2", run.objective) for run in runs)
        print(f"| {name} | {ours:.3f} | {mean(theirs):.3f} | {max(run.seconds for run in runs):.1f} |", flush=True)


if __name__ == "__main__":
    main()
