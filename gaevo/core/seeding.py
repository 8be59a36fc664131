"""The global generators that need no PyTorch."""

import random

import numpy as np


def seed_python_and_numpy(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
