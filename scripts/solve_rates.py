"""How often, and how fast, the small problems are solved with default settings.

python scripts/solve_rates.py [adder xor ...] [--seeds 20] [--first-seed 0]
"""

import argparse
import tempfile
from statistics import median

import gaevo


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="*", default=["adder", "xor", "perceptron", "phrase"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()

    print("| problem | solved | median generations | median seconds | slowest |\n|---|--:|--:|--:|--:|")
    for problem in options.problems:
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(options.first_seed, options.first_seed + options.seeds)
            runs = [gaevo.evolve(problem, seed=seed, quiet=True, run_dir=f"{folder}/{seed}") for seed in seeds]
        solved, seconds = sum(run.stop_reason == "stop_at" for run in runs), [run.seconds for run in runs]
        generations = median(run.generations for run in runs)
        print(f"| {problem} | {solved}/{len(runs)} | {generations:.0f} | {median(seconds):.3f} | {max(seconds):.2f} |")


if __name__ == "__main__":
    main()
