"""Compiles every algorithm, operator and problem that can be, and checks each against eager code and on resuming.

    python scripts/check_compiled.py [WORD ...]

With words, only the cases whose names hold one of them. Each takes some 20 s the first time.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import gaevo
from gaevo.settings.registry import options


class Sorting(gaevo.Problem):
    fitness = gaevo.Measure("displacement", maximise=False)

    def __init__(self, device: torch.device) -> None:
        self.space, self.places = gaevo.space_of_genes(30, device, "permutation"), torch.arange(30, device=device)

    def score(self, genomes: torch.Tensor, cases: tuple[()]) -> torch.Tensor:
        return (genomes - self.places).abs().sum(1)


class Placing(gaevo.Problem):
    fitness = gaevo.Measure("size", maximise=False)

    def __init__(self, device: torch.device) -> None:
        self.space = gaevo.space_of_genes(6, device)

    def score(self, genomes: torch.Tensor, cases: tuple[()]) -> gaevo.Evaluation:
        return gaevo.Evaluation(genomes.square().sum(1), descriptors=genomes[:, :2])


IRIS = {"name": "table", "path": Path(__file__).parent.parent / "examples/iris.csv", "target": "species"}
FEW_EPISODES = {"validation_episodes": 8, "test_episodes": 8}
ORDERS = {"name": Sorting}
GROUPS = ("selection", "crossover", "mutation")
CASES = {
    **{f"algorithm={name}": {"problem": "xor", "algorithm": name} for name in options("algorithm")},
    **{
        f"algorithm={name}": {"problem": {"name": Placing}, "algorithm": {"name": name, "grid": [[-2, 2, 8]] * 2}}
        for name in ("map_elites", "cma_mae")
    },
    "algorithm=neat": {"problem": "xor", "algorithm": {"name": "neat", "nodes": 4}},
    "problem=maze": {"problem": "maze"},
    **{
        f"{group}={name}": {
            "problem": ORDERS if name in ("order", "inversion", "rearrange") else "function",
            "algorithm": {"name": "ga", group: name, "crossover_rate": 0.5},
        }
        for group in GROUPS
        for name in options(f"algorithm/{group}")
    },
    **{f"problem={name}": {"problem": name} for name in ("adder", "phrase", "perceptron", "tictactoe")},
    "problem=table": {"problem": IRIS},
    "problem=function, noisy": {"problem": {"name": "function", "noise": 0.1}, "algorithm": "de"},
    "problem=cartpole": {"problem": {"name": "cartpole", **FEW_EPISODES}},
    "problem=cartpole, recurrent": {"problem": {"name": "cartpole", **FEW_EPISODES}, "model": "recurrent"},
    "problem=swingup": {"problem": {"name": "swingup", **FEW_EPISODES}},
    "problem=adder, in blocks": {"problem": "adder", "block": 12},
    "problem=adder, in bfloat16": {"problem": "adder", "precision": "bfloat16"},
}


def faults(keywords: dict[str, object], folder: Path) -> list[str]:
    def evolve(name: str, generations: int, compile: bool) -> gaevo.Result:
        settings = {"population": 44, "seed": 0, "stop_at": None, "quiet": True, **keywords}
        return gaevo.evolve(**settings, generations=generations, compile=compile, run_dir=folder / name)

    straight, eager = evolve("straight", 45, True), evolve("eager", 2, False)
    kind = keywords["problem"].get("name") if isinstance(keywords["problem"], dict) else None
    own = {"problem": kind} if callable(kind) else {}
    resumed = gaevo.resume(evolve("half", 17, True), generations=45, **own)
    tolerance = 0.1 if "precision" in keywords else 0.01
    checks = {
        "it is not compiled": straight.compile_seconds > 0,
        "it differs from eager code": np.allclose(straight.history["median"][:2], eager.history["median"], tolerance),
        "it resumes otherwise": torch.equal(straight.population, resumed.population),
    }
    failures = [notice for notice in straight.notices if "cannot compile" in notice]
    return failures + [fault for fault, holds in checks.items() if not holds]


def main() -> None:
    failed = False
    for name, keywords in CASES.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as folder:
                found = faults(keywords, Path(folder))
            print(f"{name}: {'; '.join(found) or 'right'}", flush=True)
            failed |= bool(found)
    sys.exit(failed)


if __name__ == "__main__":
    main()
