"""Milliseconds a generation: gaevo's real loop, logging on, beside its peers and the machine's limit.

    pip install -e ".[peers]"
    python scripts/benchmark.py [adder digits 500:20-40-3:100 ...] [--peers evosax] [--device cuda]

A workload is a name in workloads.py, or POPULATION:LAYER-LAYER-...:ROWS. In each generation parents come
from the better half, everyone is replaced by uniform crossover and Gaussian mutation, and every network is
scored on the same rows. Each timing has a process of its own, and the libraries take turns. A cell is the
median round, and then the process's peak memory and the first round's time to compile.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from statistics import median

from peers import PEERS
from workloads import SIGMA, WORKLOADS, Timing, parse, timed


def time_gaevo(workload: str, seconds: float, device: str, **manner: object) -> Timing:
    import torch

    import gaevo
    from gaevo.core.evaluation import Measure
    from gaevo.models.base import ModelFactory
    from gaevo.problems.base import Cases, Report
    from gaevo.problems.metrics import cross_entropy, mse
    from gaevo.problems.supervised import Supervised

    population, layers, inputs, targets = parse(workload)

    class Rows(Supervised):
        fitness = objective = Measure("loss", maximise=False)

        def __init__(self, model: ModelFactory) -> None:
            cases = torch.tensor(inputs).T.contiguous(), torch.tensor(targets)
            super().__init__(model(layers[0], layers[-1]), len(inputs), cases)

        def draw_cases(self, count: int, draws: gaevo.Draws) -> Cases:
            return self.validation

        def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
            return (mse if layers[-1] == 1 else cross_entropy)(outputs, targets)

        def test(self, champion: torch.nn.Module) -> Report:
            return Report(self.loss(champion(torch.tensor(inputs)).T[None], torch.tensor(targets)).item(), 0, {})

        def sample(self, genome: torch.Tensor, turn: int) -> str:
            return str(self.model(genome[None], self.validation[0][:, :1]).flatten().tolist())

    with tempfile.TemporaryDirectory() as folder:
        evolve = partial(
            gaevo.evolve,
            Rows,
            model={"name": "mlp", "hidden": layers[1:-1]},
            algorithm={"name": "simple_ga", "mutation": {"sigma": SIGMA}},
            init={"name": "normal", "sigma": 0.1},
            population=population,
            seed=0,
            device=device,
            quiet=True,
        )
        if device != "cpu":  # A GPU loads each kernel when it is first used.
            evolve(**manner | {"compile": False}, generations=2, run_dir=f"{folder}/first")
        result = evolve(**manner, generations=None, time_limit=seconds, run_dir=f"{folder}/timed")
    clock = result.history["seconds"][2:]  # The first generations draw the population and claim its memory.
    return Timing(1e3 * (clock[-1] - clock[0]) / (len(clock) - 1), result.compile_seconds)


def machine(device: str) -> tuple[float, float]:
    """The best rates that PyTorch reaches here, in float32 operations and in bytes a second."""
    import torch

    square, long = torch.rand(2048, 2048, device=device), torch.rand(2, 2**26, device=device)
    image = square.view(1, 2048, 2048, 1).contiguous(memory_format=torch.channels_last)
    products = [lambda: square @ square, lambda: torch.conv2d(image, square[:, :, None, None])]
    product = min(timed(lambda work=work: work().flatten()[0].item(), 0.5).milliseconds for work in products)
    return 2e3 * 2048**3 / product, 1e3 * long.nbytes / timed(
        lambda: long[0].copy_(long[1])[0].item(), 0.5
    ).milliseconds


def limit(workload: str, operations: float, bandwidth: float) -> tuple[float, str]:
    """Milliseconds for the products alone, or for reading two parents and writing a child."""
    population, layers, inputs, _ = parse(workload)
    weights = sum(n * m for n, m in pairwise(layers))
    arithmetic, memory = 2 * weights * len(inputs) / operations, 12 * (weights + sum(layers[1:])) / bandwidth
    return 1e3 * population * max(arithmetic, memory), "arithmetic" if arithmetic > memory else "memory"


def with_memory(timer: Callable[..., Timing], *arguments: object) -> tuple[float, float, float]:
    timing = timer(*arguments)
    return *timing, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=2.0, help="for each timing")
    parser.add_argument("--rounds", type=int, default=3, help="timings of gaevo and evosax; the others get one")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[name for name in PEERS if find_spec(name)])
    parser.add_argument("--precision", default="float32", help="gaevo's")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    own = partial(time_gaevo, precision=options.precision)
    timers = {"eager": partial(own, compile=False), "compiled": partial(own, compile=True)} | {
        name: PEERS[name] for name in options.peers
    }

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        operations, bandwidth = pool.submit(machine, options.device).result()
        print(f"{operations / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s\n")
        print(
            "| workload |",
            " | ".join(timers),
            "| lead over the fastest peer | limit |\n|---|" + "--:|" * (len(timers) + 2),
        )
        for workload in options.workloads:
            rounds: dict[str, list[tuple[float, float, float]]] = {name: [] for name in timers}
            for turn in range(options.rounds):
                for name in [name for name in timers if not turn or name in ("eager", "compiled", "evosax")]:
                    rounds[name].append(
                        pool.submit(with_memory, timers[name], workload, options.seconds, options.device).result()
                    )
            times = {name: median(turn[0] for turn in turns) for name, turns in rounds.items()}
            cells = [
                f"{times[name]:.3g} ({mb:,.0f} MB{f', {s:.1f} s' if s else ''})"
                for name, ((_, s, mb), *_) in rounds.items()
            ]
            best, (least, bound) = min(times["eager"], times["compiled"]), limit(workload, operations, bandwidth)
            lead = f"{min(times[name] for name in options.peers) / best:.1f}×" if options.peers else ""
            print(
                f"| {workload} |",
                " | ".join(cells),
                f"| {lead} | {least:.2g}, {bound} ({least / best:.0%}) |",
                flush=True,
            )


if __name__ == "__main__":
    main()
