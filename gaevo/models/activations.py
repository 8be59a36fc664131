"""The activation functions, by the names that settings and champions give them."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gaevo.core.tracing import is_compiling


def quick_tanh(x: Tensor) -> Tensor:
    """PyTorch's own takes twice as long on many numbers, compiled or not. This leaves `x` as it is."""
    return 2 * (2 * x).sigmoid() - 1


def _tanh(x: Tensor) -> Tensor:
    return quick_tanh(x) if is_compiling() else x.tanh_()


# Each as a module for the champion, and as a function that may overwrite its input for the population.
ACTIVATIONS: dict[str, tuple[type[nn.Module], Callable[[Tensor], Tensor]]] = {
    "identity": (nn.Identity, lambda x: x),
    "relu": (nn.ReLU, torch.relu_),
    "leaky_relu": (nn.LeakyReLU, F.leaky_relu_),
    "elu": (nn.ELU, F.elu_),
    "gelu": (nn.GELU, F.gelu),
    "silu": (nn.SiLU, F.silu),
    "tanh": (nn.Tanh, _tanh),
    "sigmoid": (nn.Sigmoid, torch.sigmoid_),
}
