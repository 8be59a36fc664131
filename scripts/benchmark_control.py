"""Steps a second of `problem=gym`, against a bare loop with actions drawn beforehand.

python scripts/benchmark_control.py LunarLander-v3 HalfCheetah-v5 [--seconds 10] [--workers 2]

What a step costs depends on the simulator's state, so there are two bare loops: one with random actions, and one that
replays those of the run's champion.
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
        if champion:
            episode(champion, simulator, seed, actions := [])
        else:
            actions = [simulator.action_space.sample() for _ in range(simulator.spec.max_episode_steps)]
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
        own = result.env_steps / result.seconds
        random, replayed = (own / bare_rate(name, x, options.seconds / 6) for x in (None, result.model))
        print(f"{name}: {own:,.0f} steps a second: {random:.2f} times random actions, {replayed:.2f} times the replay")
