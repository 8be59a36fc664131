"""A workload in each peer library, used as well as its docs allow."""

import logging
import time
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np
from workloads import SIGMA, Timing, parse, timed


def time_evosax(workload: str, seconds: float, device: str, runs: int = 1) -> Timing:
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

    def run(state: Any, key: jax.Array) -> Any:
        return jax.lax.scan(step, state, jax.random.split(key, generations))[0]

    generations, keys = int(np.clip(10**7 // genomes.size, 2, 200)), jax.random.split(jax.random.key(2), runs)
    scan, keys = (jax.jit(jax.vmap(run, (None, 0))), keys) if runs > 1 else (jax.jit(run), keys[0])
    return timed(lambda: jax.block_until_ready(scan(start, keys)), seconds, generations * runs, compiles=True)


def _torch_losses(workload: str, device: str) -> tuple[int, int, Any]:
    """The population, the genes, and a function from all the genomes to their losses."""
    import torch

    population, layers, *data = parse(workload)
    inputs, targets = (torch.tensor(array, device=device) for array in data)
    sizes = [size for fan_in, fan_out in pairwise(layers) for size in (fan_in * fan_out, fan_out)]

    def loss(genome: torch.Tensor) -> torch.Tensor:
        pieces, values = genome.split(sizes), inputs
        for depth, (weight, bias) in enumerate(zip(pieces[::2], pieces[1::2])):
            values = (values.relu() if depth else values) @ weight.view(-1, len(bias)) + bias
        return (
            (values[:, 0] - targets).square().mean()
            if layers[-1] == 1
            else torch.nn.functional.cross_entropy(values, targets)
        )

    return population, sum(sizes), torch.vmap(loss)


def time_evox(workload: str, seconds: float, device: str) -> Timing:
    """EvoX has no single-objective GA, so this is a custom algorithm in its workflow, compiled."""
    import evox.core
    import evox.workflows
    import torch

    population, genes, losses = _torch_losses(workload, device)

    class Genetic(evox.core.Algorithm):
        def __init__(self) -> None:
            super().__init__()
            self.pop = evox.core.Mutable(0.1 * torch.randn(population, genes))
            self.fit = evox.core.Mutable(torch.rand(population))

        def step(self) -> None:
            parents = self.pop[self.fit.argsort()[torch.randint(population // 2, (2, population), device=device)]]
            self.pop = torch.where(torch.rand_like(self.pop) < 0.5, *parents) + SIGMA * torch.randn_like(self.pop)
            self.fit = self.evaluate(self.pop)

    class Losses(evox.core.Problem):
        def evaluate(self, genomes: torch.Tensor) -> torch.Tensor:
            return losses(genomes)

    workflow = evox.workflows.StdWorkflow(Genetic(), Losses(), device=device)
    step = evox.core.compile(workflow.step)
    return timed(lambda: (step(), workflow.algorithm.fit[0].item()), seconds, compiles=True)


def import_evotorch() -> Any:
    """Version 0.6.1 marks two helpers with `torch.jit.script`, which PyTorch no longer has."""
    import torch

    vars(torch.jit).setdefault("script", lambda function: function)
    return import_module("evotorch")


def time_evotorch(workload: str, seconds: float, device: str) -> Timing:
    """A vectorised problem. EvoTorch has no uniform crossover, and its one-point crossover is less work."""
    evotorch = import_evotorch()
    from evotorch.algorithms import GeneticAlgorithm
    from evotorch.operators import GaussianMutation, OnePointCrossOver

    logging.getLogger("evotorch").setLevel(logging.ERROR)
    population, genes, losses = _torch_losses(workload, device)
    problem = evotorch.Problem(
        "min", losses, solution_length=genes, initial_bounds=(-0.17, 0.17), vectorized=True, device=device
    )
    operators = [OnePointCrossOver(problem, tournament_size=2), GaussianMutation(problem, stdev=SIGMA)]
    return timed(GeneticAlgorithm(problem, operators=operators, popsize=population, re_evaluate=False).step, seconds)


def time_pygad(workload: str, seconds: float, device: str) -> Timing:
    """With batched fitness, and NumPy functions in place of its operators' loops. It runs on the CPU."""
    import pygad

    population, layers, inputs, targets = parse(workload)
    sizes = [size for fan_in, fan_out in pairwise(layers) for size in (fan_in * fan_out, fan_out)]
    random = np.random.default_rng(0)

    def fitness(algorithm: Any, genomes: np.ndarray, indices: Any) -> np.ndarray:
        pieces, values = np.split(np.float32(genomes), np.cumsum(sizes)[:-1], 1), inputs
        for depth, (weight, bias) in enumerate(zip(pieces[::2], pieces[1::2])):
            values = (np.maximum(values, 0) if depth else values) @ weight.reshape(
                len(genomes), -1, bias.shape[1]
            ) + bias[:, None]
        if layers[-1] == 1:
            return -np.square(values[..., 0] - targets).mean(1)
        values -= values.max(2, keepdims=True)
        return (values[:, np.arange(len(targets)), targets] - np.log(np.exp(values).sum(2))).mean(1)

    def cross(parents: np.ndarray, shape: tuple[int, int], algorithm: Any) -> np.ndarray:
        return np.where(
            random.random(shape, np.float32) < 0.5, *parents[random.integers(len(parents), size=(2, shape[0]))]
        )

    def mutate(children: np.ndarray, algorithm: Any) -> np.ndarray:
        return children + SIGMA * random.standard_normal(children.shape, np.float32)

    clock: list[float] = []

    def on_generation(algorithm: Any) -> str | None:
        clock.append(time.perf_counter())
        return "stop" if len(clock) > 1 and clock[-1] > clock[0] + seconds else None

    pygad.GA(
        num_generations=10**9,
        num_parents_mating=population // 2,
        initial_population=0.1 * random.standard_normal((population, sum(sizes)), np.float32),
        gene_type=np.float32,
        fitness_func=fitness,
        fitness_batch_size=population,
        crossover_type=cross,
        mutation_type=mutate,
        keep_elitism=0,
        keep_parents=0,
        on_generation=on_generation,
        suppress_warnings=True,
    ).run()
    return Timing(1e3 * float(np.median(np.diff(clock))))


PEERS = {"evosax": time_evosax, "evox": time_evox, "evotorch": time_evotorch, "pygad": time_pygad}
