"""A small convolutional network for 28 by 28 images.

gaevo problem=mnist problem.path=FOLDER model=examples.convolutional.network time_limit=60
"""

from torch import nn


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 8, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(400, 10),
    )
