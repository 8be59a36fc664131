"""A champion's mean return over 100 fresh episodes in Gymnasium itself, with none of gaevo's simulation.

python scripts/check_in_gymnasium.py RUN CartPole-v1 [--hide-velocities]
"""

import argparse
from statistics import mean, stdev

import gymnasium
import torch

import gaevo
from gaevo.models.recurrent import Remembering


@torch.no_grad()
def episode(network, simulator, seed: int, actions: list, seen: slice = slice(None)) -> float:
    """Its return. The `actions` are appended to that list."""
    observation, total, over, memory = simulator.reset(seed=seed)[0], 0.0, False, None
    is_discrete = isinstance(simulator.action_space, gymnasium.spaces.Discrete)
    while not over:
        inputs = torch.tensor(gymnasium.spaces.flatten(simulator.observation_space, observation)[seen]).float()[None]
        outputs, memory = network(inputs, memory) if isinstance(network, Remembering) else (network(inputs), None)
        actions.append(int(outputs.argmax()) if is_discrete else outputs[0].numpy())
        observation, reward, *ends, _ = simulator.step(actions[-1])
        total, over = total + float(reward), any(ends)
    return total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("environment", help="one with Discrete or Box actions")
    parser.add_argument("--hide-velocities", action="store_true", help="of the cart-pole")
    options = parser.parse_args()
    champion, seen = gaevo.load(options.run), slice(None, None, 2 if options.hide_velocities else 1)
    simulator = gymnasium.make(options.environment)
    returns = [episode(champion, simulator, seed, [], seen) for seed in range(100)]
    print(f"{mean(returns):.1f} ± {stdev(returns) / 10:.1f}")
