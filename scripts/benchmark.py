"""Milliseconds a generation: gaevo's real loop, logging on, beside evosax.

    pip install -e ".[peers]"
    python scripts/benchmark.py [adder digits 500:20-40-3:100 ...] [--compile] [--device cuda]

A workload is a name below, or POPULATION:LAYER-LAYER-...:ROWS. In each generation parents come from
the better half, everyone is replaced by uniform crossover and Gaussian mutation, and every network is
scored on the same rows. Each timing has a process of its own, and the libraries take turns.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np

WORKLOADS = {
    "perceptron": "100:2-1:4",
    "adder": "4000:2-8-8-1:5",
    "adder64": "4000:2-8-8-1:64",
    "digits": "1000:64-32-10:256",
    "wide": "256:784-128-10:128",
}
SIGMA = 0.02


def parse(workload: str) -> tuple[int, list[int], np.ndarray, np.ndarray]:
    """The population, the layers' sizes, inputs `[rows, inputs]` and targets `[rows]`."""
    population, sizes, rows = WORKLOADS.get(workload, workload).split(":")
    layers = [int(size) for size in sizes.split("-")]
    random = np.random.default_rng(0)
    inputs = random.random((int(rows), layers[0]), dtype=np.float32)
    targets = inputs.sum(1) if layers[-1] == 1 else random.integers(layers[-1], size=len(inputs))
    return int(population), layers, inputs, targets


def time_gaevo(workload: str, seconds: float, device: str, compile: bool) -> float:
    import torch

    import gaevo
    from gaevo.models.base import ModelFactory
    from gaevo.problems.base import Cases, Measure, Report
    from gaevo.problems.metrics import cross_entropy, mse
    from gaevo.problems.supervised import Supervised

    population, layers, inputs, targets = parse(workload)

    class Rows(Supervised):
        fitness = objective = Measure("loss", maximise=False)

        def __init__(self, model: ModelFactory) -> None:
            cases = torch.tensor(inputs).T.contiguous(), torch.tensor(targets)
            super().__init__(model(layers[0], layers[-1]), len(inputs), cases)

        def draw_cases(self, count: int, generator: torch.Generator) -> Cases:
            return self.validation

        def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
            return (mse if layers[-1] == 1 else cross_entropy)(outputs, targets)

        def test(self, champion: torch.nn.Module) -> Report:
            return Report(self.loss(champion(torch.tensor(inputs)).T[None], torch.tensor(targets)).item(), 0, {})

        def sample(self, genome: torch.Tensor, turn: int) -> str:
            return str(self.model(genome[None], self.validation[0][:, :1]).flatten().tolist())

    with tempfile.TemporaryDirectory() as folder:
        result = gaevo.evolve(
            Rows,
            model={"name": "mlp", "hidden": layers[1:-1]},
            algorithm={"name": "simple_ga", "mutation": {"sigma": SIGMA}},
            init={"name": "normal", "sigma": 0.1},
            population=population,
            generations=None,
            time_limit=seconds,
            seed=0,
            device=device,
            compile=compile,
            quiet=True,
            run_dir=folder,
        )
    clock = result.history["seconds"][2:]  # The first generations draw the population and claim its memory.
    return 1e3 * (clock[-1] - clock[0]) / (len(clock) - 1)


def time_evosax(workload: str, seconds: float, device: str, compile: bool) -> float:
    """SimpleGA with many generations inside one compiled scan, which is evosax at its fastest."""
    import jax
    import optax
    from evosax.algorithms import SimpleGA

    jax.config.update("jax_platforms", device.partition(":")[0])
    population, layers, inputs, targets = parse(workload)
    sizes = [size for fan_in, fan_out in pairwise(layers) for size in (fan_in * fan_out, fan_out)]

    def loss(genome: jax.Array) -> jax.Array:
        pieces, values = jax.numpy.split(genome, np.cumsum(sizes)[:-1]), inputs
        for depth, (weight, bias) in enumerate(zip(pieces[::2], pieces[1::2])):
            values = (jax.nn.relu(values) if depth else values) @ weight.reshape(-1, len(bias)) + bias
        if layers[-1] == 1:
            return optax.squared_error(values[:, 0], targets).mean()
        return optax.softmax_cross_entropy_with_integer_labels(values, targets).mean()

    genomes = 0.1 * jax.random.normal(jax.random.key(0), (population, sum(sizes)))
    algorithm = SimpleGA(population, genomes[0], optax.constant_schedule(SIGMA))
    settings = algorithm.default_params.replace(crossover_rate=0.5)
    start = algorithm.init(jax.random.key(1), genomes, jax.vmap(loss)(genomes), settings)

    def step(state: Any, key: jax.Array) -> tuple[Any, None]:
        children, state = algorithm.ask(key, state, settings)
        return algorithm.tell(key, children, jax.vmap(loss)(children), state, settings)[0], None

    keys = jax.random.split(jax.random.key(2), np.clip(10**7 // genomes.size, 2, 200))
    scan = jax.jit(lambda state: jax.lax.scan(step, state, keys)[0])
    jax.block_until_ready(scan(start))
    clock = [time.perf_counter()]
    while clock[-1] < clock[0] + seconds:
        jax.block_until_ready(scan(start))
        clock.append(time.perf_counter())
    return 1e3 * float(np.median(np.diff(clock))) / len(keys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=3.0, help="for each timing")
    parser.add_argument("--rounds", type=int, default=3, help="timings of each library; the median is shown")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--compile", action="store_true", help="run gaevo with compile=true")
    options = parser.parse_args()
    timers = [time_gaevo, time_evosax] if find_spec("evosax") else [time_gaevo]

    print("| workload | population:layers:rows | gaevo, ms | evosax, ms | ratio |\n|---|---|--:|--:|--:|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for workload in options.workloads:
            arguments = workload, options.seconds, options.device, options.compile
            rounds = [[pool.submit(timer, *arguments).result() for timer in timers] for _ in range(options.rounds)]
            ours, *theirs = map(statistics.median, zip(*rounds))
            peer = f"{theirs[0]:.3g} | {theirs[0] / ours:.1f}×" if theirs else "not installed | "
            print(f"| {workload} | {WORKLOADS.get(workload, workload)} | {ours:.3g} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
