"""Steps a second of `problem=gym`, against a bare loop with actions drawn beforehand.

python scripts/benchmark_control.py LunarLander-v3 HalfCheetah-v5 [--seconds 10] [--workers 2]

The bare loop replays the actions of the run's champion, since what a simulator's step costs depends on its state.
gaevo's time includes starting its workers, and its steps are those of the search alone.
"""

import argparse
import time

import gymnasium
from check_in_gymnasium import episode

import gaevo


def bare_rate(name: str, champion: object, seconds: float) -> float:
    simulator, plays = gymnasium.make(name), []
    for seed in range(5):
        episode(champion, simulator, seed, actions := [])
        plays.append(actions)
    steps, began = 0, time.perf_counter()
    while time.perf_counter() < began + seconds:
        for seed, actions in enumerate(plays):
            simulator.reset(seed=seed)
            for action in actions:
                steps += 1
                if any(simulator.step(action)[2:4]):
                    break
    return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("environments", nargs="+")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for name in options.environments:
        settings = {"time_limit": options.seconds, "workers": options.workers or "auto", "validate_every": 10**6}
        problem = {"name": "gym", "env": name, "validation_episodes": 1, "test_episodes": 1}
        result = gaevo.evolve(problem, seed=0, quiet=True, run_dir=False, **settings)
        own, bare = result.env_steps / result.seconds, bare_rate(name, result.model, options.seconds / 3)
        print(f"{name}: {own:,.0f} steps a second, {own / bare:.2f} times a bare loop's {bare:,.0f}", flush=True)
