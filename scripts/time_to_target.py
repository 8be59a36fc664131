"""Seconds to a target: gaevo's default beside several tunings of evosax. Compiling is left out on both sides.

    pip install -e ".[peers]"
    python scripts/time_to_target.py adder
    python scripts/time_to_target.py mnist --path /usr/share/datasets/fashion-mnist --seeds 1 --seconds 60

Both sides get the same network, starting weights, inputs, cases a generation and validation rows. The targets
are all 10,000 sums right, and 82% of the validation images.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import jax
import numpy as np
import optax
import torch
from evosax import algorithms

import gaevo
from gaevo.runs.build import build
from gaevo.settings.compose import from_keywords

TARGETS = {"adder": 1.0, "mnist": 0.82}
VALIDATE_EVERY = 20


def tunings(problem: str, genes: int) -> Iterator[tuple[str, Any, dict[str, float]]]:
    origin = np.zeros(genes, np.float32)
    if problem == "adder":
        for name, size, sigma in [("CMA_ES", 16, 0.1), ("CMA_ES", 64, 0.1), ("CMA_ES", 64, 0.03), ("CMA_ES", 128, 0.1)]:
            yield f"{name}, {size}, σ {sigma}", getattr(algorithms, name)(size, origin), {"std_init": sigma}
        for name, size, sigma in [("Sep_CMA_ES", 64, 0.1), ("SNES", 64, 0.05), ("CR_FM_NES", 32, 0.1)]:
            yield f"{name}, {size}, σ {sigma}", getattr(algorithms, name)(size, origin), {"std_init": sigma}
    else:
        for size, sigma, rate in [(64, 0.01, 0.002), (128, 0.01, 0.004), (256, 0.01, 0.006)]:
            optimiser = optax.adamw(lambda step, rate=rate: rate / (1 + step / 1000), weight_decay=0.15)
            strategy = algorithms.Open_ES(
                size, origin, optimizer=optimiser, std_schedule=optax.constant_schedule(sigma)
            )
            yield f"Open_ES, {size}, σ {sigma}, AdamW {rate}", strategy, {}


def in_jax(name: str, problem: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The costs of a population on fresh cases, and the validation accuracy of one genome."""
    shapes = [segment.shape for segment in problem.space.segments]
    held_inputs, held_targets = (tensor.numpy() for tensor in problem.validation)

    def forward(genome: jax.Array, values: jax.Array) -> jax.Array:
        pieces = jax.numpy.split(genome, np.cumsum(problem.space.sizes)[:-1])
        for depth, (weight, shape, bias) in enumerate(zip(pieces[::2], shapes[::2], pieces[1::2])):
            values = (jax.nn.relu(values) if depth else values) @ weight.reshape(shape).T + bias
        return values

    def costs(key: jax.Array, genomes: jax.Array, data: Any) -> jax.Array:
        if name == "adder":
            draws = (jax.random.uniform(key, (problem.batch, 2)) - problem.edges / 2) * 100 / (1 - problem.edges)
            pairs = jax.numpy.floor(draws).clip(0, 99) / 99
            return jax.vmap(lambda genome: ((forward(genome, pairs)[:, 0] - pairs.sum(1)) ** 2).mean())(genomes)
        rows = jax.random.randint(key, (problem.batch,), 0, len(data[0]))
        loss = optax.softmax_cross_entropy_with_integer_labels
        return jax.vmap(lambda genome: loss(forward(genome, data[0][rows]), data[1][rows]).mean())(genomes)

    def accuracy(genome: jax.Array) -> jax.Array:
        outputs = forward(genome, held_inputs.T)
        return ((jax.numpy.round(99 * outputs[:, 0]) if name == "adder" else outputs.argmax(1)) == held_targets).sum()

    return costs, accuracy


def time_evosax(name: str, search: Any, strategy: Any, changes: Any, options: argparse.Namespace) -> list[float]:
    problem = search.problem
    costs, right = in_jax(name, problem)
    settings = strategy.default_params.replace(**changes)
    data = [jax.numpy.asarray(tensor.numpy()) for tensor in getattr(problem, "training", ())]

    @jax.jit
    def advance(state: Any, key: jax.Array, data: Any) -> Any:
        def step(state: Any, keys: jax.Array) -> tuple[Any, None]:
            genomes, state = strategy.ask(keys[0], state, settings)
            return strategy.tell(keys[0], genomes, costs(keys[1], genomes, data), state, settings)[0], None

        state = jax.lax.scan(step, state, jax.random.split(key, (VALIDATE_EVERY, 2)))[0]
        return state, jax.random.fold_in(key, 1), right(strategy.get_mean(state))

    def run(seed: int) -> float:
        key = jax.random.key(seed)
        state = strategy.init(key, search.restarts.initial(seed)(1)[0].numpy(), settings)
        jax.block_until_ready(advance(*advance(state, key, data)[:2], data))
        start = time.perf_counter()
        while time.perf_counter() < start + options.seconds:
            state, key, count = advance(state, key, data)
            if int(count) >= TARGETS[name] * len(problem.validation[1]):
                return time.perf_counter() - start
        return math.inf

    return [run(seed) for seed in range(options.seeds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problem", choices=TARGETS)
    parser.add_argument("--path", help="of the images")
    parser.add_argument("--seeds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=1.5, help="after which a run has failed")
    options = parser.parse_args()
    name = options.problem
    problem = {"name": name, **({"path": options.path} if options.path else {})}

    def show(label: str, seconds: list[float]) -> None:
        print(f"| {label} | {sum(map(math.isfinite, seconds))}/{len(seconds)} | {median(seconds):.3g} |", flush=True)

    print("| algorithm, population, settings | reached | median seconds |\n|---|--:|--:|")
    limits = {"stop_at": TARGETS[name], "time_limit": options.seconds, "validate_every": VALIDATE_EVERY, "quiet": True}
    for label, manner in [("gaevo's default", {}), ("gaevo, compile=true", {"compile": True})]:
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                gaevo.evolve(problem, seed=n, run_dir=f"{folder}/{n}", **limits, **manner) for n in range(options.seeds)
            ]
        show(label, [run.seconds if run.stop_reason == "stop_at" else math.inf for run in runs])
    built = build(from_keywords({"problem": problem, "seed": 0})[0], torch.device("cpu"))
    for label, strategy, changes in tunings(name, built.problem.space.size):
        show(f"evosax {label}", time_evosax(name, built, strategy, changes, options))


if __name__ == "__main__":
    main()
