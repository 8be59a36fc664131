"""A champion's mean return over fresh episodes in Gymnasium itself, with none of gaevo's simulation.

python scripts/check_in_gymnasium.py RUN CartPole-v1 [--hide-velocities]
"""

import argparse
from statistics import mean

import gymnasium
import torch

import gaevo
from gaevo.models.recurrent import Remembering


@torch.no_grad()
def episode(network: torch.nn.Module, name: str, seed: int, seen: slice) -> float:
    simulator, total, over, memory = gymnasium.make(name), 0.0, False, None
    observation = simulator.reset(seed=seed)[0]
    while not over:
        inputs = torch.tensor(observation[seen])[None]
        scores, memory = network(inputs, memory) if isinstance(network, Remembering) else (network(inputs), None)
        observation, reward, *ends, _ = simulator.step(int(scores.argmax()))
        total, over = total + float(reward), any(ends)
    return total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("environment", help="one with discrete actions")
    parser.add_argument("--hide-velocities", action="store_true", help="of the cart-pole")
    options = parser.parse_args()
    champion, seen = gaevo.load(options.run), slice(None, None, 2 if options.hide_velocities else 1)
    print(mean(episode(champion, options.environment, seed, seen) for seed in range(100)))
