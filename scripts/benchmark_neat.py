"""A generation of NEAT in gaevo, neat-python and genoxide, on one regression and at equal sizes of network.

    pip install neat-python genoxide
    python scripts/benchmark_neat.py

Networks grow at a different pace in each library. So each runs until its own have `--links` links on average, and its
next generations are timed: breeding, speciation and scoring. The rates of growth are set so that all have about as many
hidden nodes by then. genoxide takes all of a network's rows in one call to Rust.
"""

import argparse
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

import gaevo

INPUTS, TIMED = 8, 5

NEAT_PYTHON = """
[NEAT]
fitness_criterion = max
fitness_threshold = 1
pop_size = {population}
reset_on_extinction = True
no_fitness_termination = True
seed = 0
[DefaultGenome]
num_inputs = {inputs}
num_hidden = 0
num_outputs = 1
feed_forward = True
initial_connection = full_direct
activation_default = tanh
activation_options = tanh
activation_mutate_rate = 0
aggregation_default = sum
aggregation_options = sum
aggregation_mutate_rate = 0
compatibility_disjoint_coefficient = 1
compatibility_weight_coefficient = 0.4
conn_add_prob = 0.5
conn_delete_prob = 0
node_add_prob = 0.07
node_delete_prob = 0
enabled_default = True
enabled_mutate_rate = 0
enabled_rate_to_true_add = 1
{numbers}
[DefaultSpeciesSet]
compatibility_threshold = 3
[DefaultStagnation]
species_fitness_func = max
max_stagnation = 15
species_elitism = 1
[DefaultReproduction]
elitism = 1
survival_threshold = 0.2
"""
VARYING = {"init_mean": 0, "init_stdev": 1, "mutate_power": 0.5, "mutate_rate": 0.8, "replace_rate": 0.1}
FIXED = {"init_mean": 1, "init_stdev": 0, "mutate_power": 0, "mutate_rate": 0, "replace_rate": 0}


class Clock:
    """Notes each generation's end, once the networks have grown to that many `links`. A bias counts as one."""

    def __init__(self, links):
        self.links, self.ends, self.sizes, self.own_seconds = links, [], [], 0.0

    def tick(self, measure):
        """`measure` gives the mean links and hidden nodes, and its time is left out. True says that it is enough."""
        began = time.perf_counter()
        size = measure()
        if self.ends or size[0] >= self.links:
            self.ends.append(began - self.own_seconds)
            self.sizes.append(size)
        self.own_seconds += time.perf_counter() - began
        return len(self.ends) > TIMED

    def figures(self):
        return 1e3 * statistics.median(b - a for a, b in pairwise(self.ends)), *np.mean(self.sizes[1:], 0)


def ours(x, y, population, links):
    x, y = torch.from_numpy(x).float(), torch.from_numpy(y).float()
    history = gaevo.evolve(
        lambda networks: (networks(x)[..., 0] - y).square().mean(1),
        inputs=INPUTS,
        outputs=1,
        maximise=False,
        algorithm={"name": "neat", "add_node": 0.08, "remove_node": 0, "remove_link": 0.1},
        model={"name": "mlp", "activation": "tanh", "output_activation": "tanh"},
        population=population,
        generations=4 * links,
        seed=0,
        quiet=True,
        run_dir=False,
    ).history
    first = np.flatnonzero(history["links"] >= links)[0] - TIMED // 2  # They grow quickly.
    timed = slice(first + 1, first + 1 + TIMED)
    seconds = history["seconds"][first + TIMED] - history["seconds"][first]
    return 1e3 * seconds / TIMED, history["links"][timed].mean(), history["nodes"][timed].mean()


def genoxide(x, y, population, links):
    import genoxide as gx

    clock = Clock(links)

    def errors(networks):
        clock.tick(lambda: np.mean([(network.enabled(), network.hidden()) for network in networks], 0))
        outputs = np.stack([network.feed_forward().activate(x)[:, 0] for network in networks])
        return np.square(outputs - y).mean(1)

    settings = {"structural_mutation": (0.075, 0.5), "activation": "tanh", "objective": "minimize", "seed": 0}
    search = gx.Neat(INPUTS, 1, population_size=population, **settings)
    search.run(errors, batch=True, generations=2000, on_generation=lambda _: len(clock.ends) <= TIMED)
    return clock.figures()


def neat_python(x, y, population, links):
    import neat

    kinds = {"weight": VARYING, "bias": VARYING, "response": FIXED}
    limits = {"max_value": 30, "min_value": -30}
    numbers = "\n".join(f"{kind}_{name} = {x}" for kind, some in kinds.items() for name, x in (some | limits).items())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config")
        path.write_text(NEAT_PYTHON.format(population=population, inputs=INPUTS, numbers=numbers))
        parts = neat.DefaultGenome, neat.DefaultReproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation
        search, clock = neat.Population(neat.Config(*parts, str(path))), Clock(links)

    def score(genomes, config):
        rows = (x if clock.ends else x[:16]).tolist()  # Fewer while they only grow, to save minutes.
        for _, genome in genomes:
            network = neat.nn.FeedForwardNetwork.create(genome, config)
            genome.fitness = -sum((network.activate(row)[0] - target) ** 2 for row, target in zip(rows, y.tolist()))

    def measure():
        """Only what it works out counts: it leaves out nodes that reach no output."""
        networks = (neat.nn.FeedForwardNetwork.create(x, search.config).node_evals for x in search.population.values())
        return np.mean([(sum(1 + len(node[-1]) for node in nodes), max(0, len(nodes) - 1)) for nodes in networks], 0)

    while not clock.tick(measure):
        search.run(score, 1)
    return clock.figures()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--population", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--links", type=int, nargs="+", default=[15, 30, 60])
    parser.add_argument("--peers", nargs="*", choices=["genoxide", "neat_python"], default=["genoxide", "neat_python"])
    options = parser.parse_args()
    x = np.random.default_rng(0).normal(size=(options.rows, INPUTS))
    y = np.tanh(np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + np.abs(x[:, 3]) - 1)
    print("| library | links | hidden nodes | ms a generation | times gaevo's |\n|---|--:|--:|--:|--:|")
    for links in options.links:
        for name, run in [("gaevo", ours), *((name, globals()[name]) for name in options.peers)]:
            milliseconds, *sizes = run(x, y, options.population, links)
            own = milliseconds if run is ours else own  # noqa: F821
            print(
                f"| {name} | {sizes[0]:.1f} | {sizes[1]:.1f} | {milliseconds:,.1f} | {milliseconds / own:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
