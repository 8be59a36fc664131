"""Whatever is in conf/, at a size that tests can afford. A new file there is tested with no change here."""

from pathlib import Path

import torch

from gaevo.build import build
from gaevo.settings.catalogue import options
from gaevo.settings.compose import from_keywords

ROOT = Path(__file__).parent.parent
CPU = torch.device("cpu")
PROBLEMS = list(options("problem"))
ALGORITHMS = list(options("algorithm"))
OPERATORS = [
    (group, name) for group in ("selection", "crossover", "mutation") for name in options(f"algorithm/{group}")
]


def small(problem, algorithm=None):
    """Keywords for a short run that nothing but `generations` ends."""
    return {"problem": problem, "algorithm": algorithm, "population": 44, "stop_at": None, "validate_every": 3}


def search_for(device=CPU, **keywords):
    return build(from_keywords({"seed": 0, **keywords})[0], device)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)
