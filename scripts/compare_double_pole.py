"""Evaluations to solve the double pole, as one sweep over seeds. genoxide's simulator checks each solution.

python scripts/compare_double_pole.py [--hide-velocities] [--algorithms cma cosyne ga] [--seeds 50]

A run that is not solved counts as all the evaluations that it made.
"""

import argparse
import tempfile
from statistics import mean, median

from genoxide import nn
from genoxide.problems.control import DoublePole

import gaevo


def is_confirmed(folder, velocities: bool) -> bool:
    weights = [x for layer in gaevo.load(folder).parameters() for x in layer.flatten().tolist()]
    network = nn.Elman(6 if velocities else 3, 2, 1, output_activation="tanh", bias=False)
    return DoublePole(velocities=velocities).solved(network.policy(weights))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hide-velocities", action="store_true")
    parser.add_argument("--algorithms", nargs="+", default=["cma", "cosyne", "ga"])
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--evaluations", type=int, default=30_000)
    options = parser.parse_args()
    velocities = not options.hide_velocities
    for algorithm in options.algorithms:
        with tempfile.TemporaryDirectory() as folder:
            problem, seeds = {"name": "double_pole", "velocities": velocities}, list(range(options.seeds))
            settings = {"algorithm": algorithm, "evaluations": options.evaluations, "run_dir": f"{folder}/sweep"}
            (runs,) = gaevo.sweep(problem, over={"seed": seeds}, quiet=True, **settings).groups.values()
            solved = [run for run in runs if run.result["stop_reason"] == "stop_at"]
            confirmed = sum(is_confirmed(run.folder, velocities) for run in solved)
        counts, generations, seconds = (
            [run.result[x] for run in runs] for x in ("evaluations", "generations", "seconds")
        )
        print(
            f"{algorithm}: {len(solved)} of {len(runs)} solved, {confirmed} confirmed; "
            f"evaluations: mean {mean(counts):,.0f}, median {median(counts):,.0f}, most {max(counts):,}; "
            f"means of {mean(generations):.0f} generations and "
            f"{mean(seconds):.1f} s",
            flush=True,
        )
