"""What it costs to evolve a pretrained model, or a network of one's own, with `low_rank_es`.

    pip install -e ".[transformers,peers]"
    python scripts/benchmark_fine_tuning.py [memory generate frozen perceptron] [--device cuda] [--model NAME]

generate    All of a language model's weights evolve: 32 individuals continue 2 prompts by 6 tokens.
memory      The peak of such a run, in a process of its own, from a module and from a function that loads it.
frozen      Only SmolLM2's norms evolve: the size of the run folder, and whether resuming is exact.
perceptron  784-64-10 on 128 rows: as a table, with a fitness function, as a class of one's own, and in EvoX.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from statistics import median

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import gaevo

PROMPTS, TOKENS = 2, 6
RUN = {"maximise": True, "seed": 0, "quiet": True}


def language_model(name: str) -> nn.Module:
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(name)


def variety(model, rows: int = PROMPTS, device: str = "cpu") -> torch.Tensor:
    """How often a token differs from the one before, after prompts of four random tokens."""
    prompts = torch.randint(1000, (rows, 4), device=device)
    options = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS, "do_sample": False, "pad_token_id": 0}
    tokens = model.generate(prompts, attention_mask=torch.ones_like(prompts), **options)
    return (tokens.diff() != 0).float().mean((-2, -1)).cpu()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@torch.no_grad()
def generate(options: argparse.Namespace) -> None:
    """Scoring and plain inference take turns."""
    model, count, device = language_model(options.model).float().to(options.device), options.population, options.device
    scoring, plain = [], []

    def timed(networks) -> torch.Tensor:
        start, scores = time.perf_counter(), variety(networks)
        if len(networks) > 1:
            scoring.append((time.perf_counter() - start) * count / len(networks))
            plain.append(seconds(partial(variety, model, len(networks) * PROMPTS, device)) * count / len(networks))
        return scores

    run = partial(gaevo.evolve, model=model, population=count, device=device, run_dir=False, repeats=2, **RUN)
    run(timed, generations=10)
    generation = median(np.diff(run(variety, generations=10).history["seconds"]))

    def change_score_and_restore(seed: int) -> None:
        for sign in (1, -1):
            generator = torch.Generator(device).manual_seed(seed)
            for weights in model.parameters():
                weights.add_(torch.randn(weights.shape, generator=generator, device=device), alpha=sign * 1e-3)
            if sign > 0:
                variety(model, device=device)

    singly = count * median(seconds(partial(change_score_and_restore, seed)) for seed in range(5))
    share = median(alone / ours for alone, ours in zip(plain, scoring))
    print(f"Scoring takes {median(scoring):.3g} s, and plain inference {median(plain):.3g} s: {share:.0%}.")
    print(f"A generation takes {generation:.3g} s, and one by one {singly:.3g} s: {singly / generation:.1f} times.")


def peak(name: str, way: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        if way == "plain inference":
            variety(language_model(name), 32 * PROMPTS)
        else:
            model = language_model(name) if way == "a module" else partial(language_model, name)
            gaevo.evolve(variety, model=model, population=32, generations=25, repeats=2, run_dir=folder, **RUN)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def memory(options: argparse.Namespace) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for way in ("plain inference", "a module", "a function"):
            print(f"Peak memory with {way}: {pool.submit(peak, options.model, way).result():.2f} GB.", flush=True)


def frozen(options: argparse.Namespace) -> None:
    def norms_only() -> nn.Module:
        model = language_model("HuggingFaceTB/SmolLM2-135M-Instruct")
        for name, weights in model.named_parameters():
            weights.requires_grad = "norm" in name
        return model

    run = partial(gaevo.evolve, variety, population=8, repeats=2, validate_every=2, device=options.device, **RUN)
    with tempfile.TemporaryDirectory() as folder:
        straight = run(model=norms_only(), generations=4, run_dir=f"{folder}/straight")
        stopped = run(model=norms_only(), generations=2, run_dir=f"{folder}/stopped")
        resumed = gaevo.resume(stopped, variety, model=norms_only(), generations=4)
        size = sum(path.stat().st_size for path in resumed.run_dir.iterdir())
    is_exact = resumed.genome.equal(straight.genome) and (resumed.history["mean"] == straight.history["mean"]).all()
    print(
        f"{resumed.genes:,} weights of a {resumed.model.dtype} model: {size / 1e6:.2f} MB. Resumed exactly: {is_exact}."
    )


class Perceptron(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(784, 64), nn.Linear(64, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.output(self.hidden(x).relu())


def perceptron(options: argparse.Namespace) -> None:
    inputs = torch.randn(6000, 784, generator=torch.Generator().manual_seed(0))
    labels, device = inputs[:, :10].argmax(1), options.device
    x, y = inputs.to(device), labels.to(device)

    def likelihood(networks, is_fixed: bool = False) -> torch.Tensor:
        rows = slice(128) if is_fixed else torch.randint(len(x), (128,), device=device)
        return networks(x[rows]).mT.log_softmax(1).take_along_dim(y[None, None, rows], 1).mean((1, 2))

    def ours(problem, **settings) -> Callable[[int], float]:
        def timed(count: int) -> float:
            common = {"algorithm": "low_rank_es", "time_limit": 1.5, "run_dir": False, "device": device}
            clock = gaevo.evolve(problem, population=count, seed=0, quiet=True, **common, **settings).history["seconds"]
            return (clock[-1] - clock[1]) / (len(clock) - 2)

        return timed

    def evox(count: int) -> float:
        from evox.algorithms.so.es_variants.virtual_lora_es import VirtualLoRAES
        from evox.problems.neuroevolution.virtual_lora_problem import VirtualLoRAProblem
        from evox.workflows import StdWorkflow

        network = nn.Sequential(nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10)).to(device).requires_grad_(False)
        shapes, centre = (
            [tuple(x.shape) for x in network.parameters()],
            nn.utils.parameters_to_vector(network.parameters()),
        )
        loss, where = partial(F.cross_entropy, reduction="none"), torch.device(device)
        problem = VirtualLoRAProblem(network, [(x[:128], y[:128])], loss, lora_rank=1, device=where)
        workflow = StdWorkflow(
            VirtualLoRAES(shapes, 1, count, centre, 0.01, 0.01, "adam", where), problem, device=where
        )
        return median(seconds(lambda: (workflow.step(), workflow.algorithm.center[0].item())) for _ in range(9))

    mlp = {"model": {"name": "mlp", "hidden": [64]}}
    custom = mlp | {"inputs": 784, "outputs": 10, "maximise": True}
    timers = {
        "table": ours({"name": "table", "data": (inputs, labels), "batch": 128, "penalty": 0, "tame": False}, **mlp),
        "custom, fixed rows": ours(partial(likelihood, is_fixed=True), **custom),
        "custom, rows drawn": ours(likelihood, **custom),
        "own class, rows drawn": ours(likelihood, model=Perceptron, maximise=True),
    } | ({"EvoX": evox} if find_spec("evox") else {})
    print("| population |", " | ".join(timers), "|\n|--:|" + "--:|" * len(timers))
    for count in (128, 1024):
        rounds = [[timer(count) for timer in timers.values()] for _ in range(3)]
        print(f"| {count:,} |", " | ".join(f"{1e3 * median(times):.3g}" for times in zip(*rounds)), "|", flush=True)


def main() -> None:
    parts = {
        part.__name__: part for part in (memory, generate, frozen, perceptron)
    }  # A child's peak starts at its parent's.
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on Hugging Face's hub, or a folder")
    parser.add_argument("--population", type=int, default=32, help="for generate")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
