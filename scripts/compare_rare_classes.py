"""problem=table where one row in a hundred is positive, beside logistic regression with a tuned threshold.

    python scripts/compare_rare_classes.py [--rows 20000] [--seeds 5]

The rows are made by a logistic model of five of ten inputs, so logistic regression is the right model for them. Both
train on the same rows, and its threshold is the best on the validation rows. The test is 100,000 fresh rows.
"""

import argparse
import tempfile
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import gaevo
from gaevo.problems.table import load_rows
from gaevo.settings.compose import from_keywords

OF_GUESSES = {"f1": metrics.f1_score, "balanced_accuracy": metrics.balanced_accuracy_score}


def payments(rows: int, random: np.random.Generator) -> pd.DataFrame:
    inputs = random.normal(size=(rows, 10))
    chances = 1 / (1 + np.exp(7 - inputs[:, :5] @ [1.5, -1.2, 1, 0.8, -0.6]))
    return pd.DataFrame(inputs).add_prefix("x").assign(fraud=random.random(rows) < chances)


def logistic_regression(problem: dict[str, Any], metric: str) -> float:
    rows = load_rows(from_keywords({"problem": problem})[0]["problem"])
    training, validation, test = ([column.numpy() for column in part] for part in rows[:3])
    model = LogisticRegression().fit(*training)
    held, tested = (model.predict_proba(inputs)[:, 1] for inputs, _ in (validation, test))
    if metric == "auc":
        return metrics.roc_auc_score(test[1], tested)
    score = OF_GUESSES[metric]
    threshold = max(held[validation[1] == 1], key=lambda threshold: score(validation[1], held >= threshold))
    return score(test[1], tested >= threshold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()

    print("| metric | gaevo | logistic regression | gaevo's lead on the worst seed | mean probability | true rate |")
    print("|---|" + "--:|" * 5)
    for metric in (*OF_GUESSES, "auc"):
        rounds = []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            random = np.random.default_rng(seed)
            data, test = payments(options.rows, random), payments(100_000, random)
            problem = {"name": "table", "data": data, "test": test, "target": "fraud", "split_seed": seed}
            with tempfile.TemporaryDirectory() as folder:
                run = gaevo.evolve(problem | {"metric": metric}, seed=seed, quiet=True, run_dir=f"{folder}/run")
                chance = gaevo.predict(run, test).iloc[:, 1].mean()
            rounds.append([run.objective, logistic_regression(problem, metric), chance, test["fraud"].mean()])
        ours, theirs, chance, rate = np.array(rounds).T
        scores = f"{ours.mean():.3f} | {theirs.mean():.3f} | {(ours - theirs).min():+.3f}"
        print(f"| {metric} | {scores} | {chance.mean():.2%} | {rate.mean():.2%} |", flush=True)


if __name__ == "__main__":
    main()
