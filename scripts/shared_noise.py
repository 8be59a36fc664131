"""Whether shared noise windows cost search quality: evaluations to a target, with them and with independent draws.

python scripts/shared_noise.py [--seeds 30]

A cell is the median and the successes. `p` is from a two-sided Mann-Whitney test, with failures ranked last.
"""

import argparse
import math
from statistics import median
from typing import Any

import torch
from scipy.stats import mannwhitneyu

from gaevo.engine.stopping import Stopping
from gaevo.runs.build import build
from gaevo.settings.compose import from_keywords

GENERATIONS = 3000
CASES = [  # The function or the adder, the dimensions, the algorithm and the target.
    ("adder", None, "ga", 1.0),
    ("adder", None, "simple_ga", 0.3),
    ("sphere", 3, "simple_ga", 1e-5),
    ("sphere", 100, "simple_ga", 1.0),
    ("rastrigin", 3, "simple_ga", 0.01),
    ("rastrigin", 100, "simple_ga", 150),
    ("sphere", 100, "open_es", 0.1),
]


def evaluations(keywords: dict[str, Any], shared: bool, seed: int) -> float:
    settings = from_keywords(keywords, {"algorithm.shared_noise": shared, "seed": seed})[0]
    search = build(settings, torch.device("cpu"))
    return search.evaluations if search.run(Stopping.of(settings, search)) == "stop_at" else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=30)
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    print("| problem | algorithm | target | shared | independent | p |\n|---|---|--:|--:|--:|--:|")
    for name, size, algorithm, target in CASES:
        problem = {"name": "function", "function": name, "dimensions": size} if size else name
        limits = {"stop_at": target, "generations": GENERATIONS, "validate_every": 1 if size else 10}
        keywords = {"problem": problem, "algorithm": algorithm, **limits}
        keywords["population"] = 4096 if size == 3 else 256  # Fewer would not share any of three genes' draws.
        sides = [[evaluations(keywords, shared, seed) for seed in seeds] for shared in (True, False)]
        cells = " | ".join(f"{median(side):,.0f} ({sum(map(math.isfinite, side))})" for side in sides)
        print(
            f"| {name} {size or ''} | {algorithm} | {target:g} | {cells} | {mannwhitneyu(*sides).pvalue:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
