"""How many evaluations NEAT takes to solve XOR and the double pole, beside Stanley and Miikkulainen (2002).

    python scripts/compare_neat.py xor
    python scripts/compare_neat.py double_pole --seeds 50

XOR is solved here at a mean squared error of 0.001. The paper asks only that each output be on the right side of 0.5.
"""

import argparse

import numpy as np

import gaevo

PUBLISHED = {"xor": "4,755 evaluations and 2.35 hidden nodes", "double_pole": "3,600 evaluations"}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problem", choices=PUBLISHED)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--model", choices=["mlp", "recurrent"], help="by default the problem's own")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    settings = {"algorithm": "neat", "model": options.model, "quiet": True, "run_dir": False}
    results = [gaevo.evolve(options.problem, seed=seed, **settings) for seed in seeds]
    evaluations = np.array([result.evaluations for result in results])
    print(f"Solved {sum(result.stop_reason == 'stop_at' for result in results)} of {len(results)}.")
    print(f"Evaluations: a mean of {evaluations.mean():,.0f}, and at most {evaluations.max():,}.")
    print(f"Hidden nodes: {np.mean([result.wiring['hidden'] for result in results]):.2f}.")
    print(f"Links: {np.mean([result.wiring['links'] for result in results]):.1f}.")
    print(f"The paper has {PUBLISHED[options.problem]}.")


if __name__ == "__main__":
    main()
