"""The global generators that need no PyTorch."""

import random
import sys

import numpy as np


def seed_python_and_numpy(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)


def seed_loaded_generators(seed: int) -> None:
    """PyTorch's too, if something has loaded it."""
    seed_python_and_numpy(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
