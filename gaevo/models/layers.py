"""The layers that champions are made of, by the names under which they are stored."""

from collections.abc import Callable, Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Each as a module for the champion, and as a function that may overwrite its input for the population.
ACTIVATIONS: dict[str, tuple[type[nn.Module], Callable[[Tensor], Tensor]]] = {
    "identity": (nn.Identity, lambda x: x),
    "relu": (nn.ReLU, torch.relu_),
    "leaky_relu": (nn.LeakyReLU, F.leaky_relu_),
    "elu": (nn.ELU, F.elu_),
    "gelu": (nn.GELU, F.gelu),
    "silu": (nn.SiLU, F.silu),
    "tanh": (nn.Tanh, torch.tanh_),
    "sigmoid": (nn.Sigmoid, torch.sigmoid_),
}


class Rescale(nn.Module):
    """`inputs * scale + shift`: what lets a champion take raw inputs and give raw outputs."""

    scale: Tensor
    shift: Tensor

    def __init__(self, scale: Tensor | float, shift: Tensor | float = 0.0) -> None:
        super().__init__()
        self.register_buffer("scale", torch.as_tensor(scale, dtype=torch.float32, device="cpu"))
        self.register_buffer("shift", torch.as_tensor(shift, dtype=torch.float32, device="cpu"))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * self.scale + self.shift


def linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    """A layer on the CPU with copies of these values."""
    # Made on `meta`, since initialising it would draw from the user's global generator.
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias is not None, device="meta")
    layer.weight = nn.Parameter(weight.to("cpu", copy=True))
    if bias is not None:
        layer.bias = nn.Parameter(bias.to("cpu", copy=True))
    return layer


LAYERS: dict[str, type[nn.Module]] = {
    "linear": nn.Linear,
    "rescale": Rescale,
    "flatten": nn.Flatten,
    **{name: module for name, (module, _) in ACTIVATIONS.items()},
}


def layer_names(network: nn.Sequential) -> list[str]:
    names = {module: name for name, module in LAYERS.items()}
    return [names[type(layer)] for layer in network]


def assemble(names: Sequence[str], tensors: Mapping[str, Tensor]) -> nn.Sequential:
    """The network that had these `layer_names` and this `state_dict`."""
    network = nn.Sequential()
    for index, name in enumerate(names):
        own = {key.split(".")[1]: value for key, value in tensors.items() if key.startswith(f"{index}.")}
        network.append(linear(**own) if name == "linear" else LAYERS[name](**own))
    return network.eval()
