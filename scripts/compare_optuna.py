"""problem=tune beside Optuna's TPE and random search, which train one PyTorch network at a time.

    pip install -e ".[peers]"
    python scripts/compare_optuna.py [digits ...] [--widest 128] [--seconds 60] [--seeds 5]

All three have the same space (every column kept), splits, steps and validation loss, and one core each. The score
is the winner's test accuracy, or R² for diabetes. Each seed is also the split's.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise, product
from statistics import mean
from typing import Any

import optuna
import torch
from sample_tables import as_csv
from torch import nn

import gaevo
from gaevo.models.activations import ACTIVATIONS
from gaevo.runs.build import build
from gaevo.settings.compose import from_keywords

METHODS = {"gaevo": None, "TPE": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}


def one_at_a_time(keywords: dict[str, Any], sampler: Any, seconds: float) -> tuple[float, float]:
    settings = from_keywords(keywords, {"problem.folds": 1})[0]
    space, problem, best = settings["problem"], build(settings, torch.device("cpu")).problem, {}
    inputs, targets, outputs = problem.training[0], problem.course.targets, problem.designs.outputs
    loss = nn.functional.cross_entropy if problem.labels else lambda y, t: nn.functional.mse_loss(y[:, 0], t)

    def scores(network: nn.Module, rows: torch.Tensor) -> torch.Tensor:
        return (network.eval()(rows).T[None] * problem.scale + problem.shift).detach()

    def attempt(trial: optuna.Trial) -> float:
        depth = trial.suggest_int("depth", *space["depth"])
        widths = [trial.suggest_int(f"width{layer}", *space["width"], log=True) for layer in range(depth)]
        activation = ACTIVATIONS[trial.suggest_categorical("activation", space["activation"])][0]
        rate, decay = (trial.suggest_float(name, *space[name], log=True) for name in ("learning_rate", "weight_decay"))
        dropout, network = trial.suggest_float("dropout", *space["dropout"]), nn.Sequential()
        for sizes in pairwise([inputs.shape[1], *widths]):
            network.extend([nn.Linear(*sizes), activation(), nn.Dropout(dropout)])
        network.append(nn.Linear(widths[-1], outputs))
        optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
        for rows in problem.course.batches:
            optimiser.zero_grad()
            loss(network(inputs[rows]), targets[rows]).backward()
            optimiser.step()
        error = problem.judge(scores(network, problem.validation[0].T), problem.validation[1]).nan_to_num(1e30).item()
        if error < best.get("error", torch.inf):
            best.update(error=error, network=network)
        return error

    torch.manual_seed(keywords["seed"])
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    torch.optim.AdamW([nn.Parameter(torch.ones(1))])  # The first one loads modules for a second or so.
    study = optuna.create_study(sampler=sampler(seed=keywords["seed"]))
    study.optimize(attempt, timeout=seconds)
    test = scores(best["network"], nn.Sequential(*problem.opening)(problem.testing[0]))
    metric = problem.standard["accuracy" if problem.labels else "r2"]
    return 60 * len(study.trials) / seconds, metric.function(test, problem.testing[1]).item()


def measure(table: str, method: str, seed: int, widest: int, seconds: float) -> tuple[float, float]:
    """Designs a minute, and the test score."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        data = {"path": as_csv(table, folder), "target": "target", "split_seed": seed}
        keywords = {"problem": {"name": "tune", **data, "width": [8, widest], "select_columns": False}, "seed": seed}
        if METHODS[method]:
            return one_at_a_time(keywords, METHODS[method], seconds)
        run = gaevo.evolve(**keywords, generations=None, time_limit=seconds, quiet=True, run_dir=f"{folder}/run")
    return 60 * run.evaluations / run.seconds, run.metrics.get("r2") or run.metrics["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=["digits", "breast_cancer", "diabetes"])
    parser.add_argument("--widest", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    print("| table | method | designs a minute | test score |\n|---|---|--:|--:|")
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        jobs = {
            pair: [pool.submit(measure, *pair, seed, options.widest, options.seconds) for seed in range(options.seeds)]
            for pair in product(options.tables, METHODS)
        }
        for (table, method), futures in jobs.items():
            rate, score = map(mean, zip(*(future.result() for future in futures)))
            print(f"| {table} | {method} | {rate:,.0f} | {score:.3f} |", flush=True)


if __name__ == "__main__":
    main()
