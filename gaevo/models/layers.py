"""The layers that champions are made of, by the names under which they are stored."""

import torch
from torch import Tensor, nn

from gaevo.models.activations import ACTIVATIONS
from gaevo.models.graph_layer import GraphLayer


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


class Clamp(nn.Module):
    """Keeps each column between its `low` and its `high`, either of which may be infinite."""

    low: Tensor
    high: Tensor

    def __init__(self, low: Tensor, high: Tensor) -> None:
        super().__init__()
        self.register_buffer("low", low.to("cpu", torch.float32))
        self.register_buffer("high", high.to("cpu", torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.clamp(self.low, self.high)


class Centre(nn.Module):
    """`inputs - offset`, for float64 inputs that vary too little for their size to become float32 first."""

    offset: Tensor

    def __init__(self, offset: Tensor) -> None:
        super().__init__()
        self.register_buffer("offset", offset.to("cpu", torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs.double() - self.offset).to(self.offset.dtype)


class Standardise(nn.Module):
    """`(inputs - mean) * scale`, with the mean in place of a NaN."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.to("cpu", torch.float32))
        self.register_buffer("scale", scale.to("cpu", torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.where(inputs.isnan(), 0, (inputs - self.mean) * self.scale)


class Tame(nn.Module):
    """Keeps the standardised inputs that `is_wild` marks within ±3, so that no far-out cell decides an answer."""

    is_wild: Tensor

    def __init__(self, is_wild: Tensor) -> None:
        super().__init__()
        self.register_buffer("is_wild", is_wild)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.where(self.is_wild, 3 * (inputs / 3).tanh(), inputs)


class LogitAdjustment(nn.Module):
    """Adds `offsets` to calibrated logits, so that the highest is the best guess for the run's metric."""

    offsets: Tensor

    def __init__(self, offsets: Tensor) -> None:
        super().__init__()
        self.register_buffer("offsets", offsets.to("cpu", torch.float32, copy=True))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.offsets


def adjustment_of(champion: nn.Module | Tensor) -> Tensor:
    """What to subtract from a classifier's outputs `[rows, classes]` before a softmax."""
    last = champion[-1] if isinstance(champion, nn.Sequential) else None
    return last.offsets if isinstance(last, LogitAdjustment) else torch.zeros(1)


class Select(nn.Module):
    """Keeps these columns."""

    columns: Tensor

    def __init__(self, columns: Tensor) -> None:
        super().__init__()
        self.register_buffer("columns", columns)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.index_select(-1, self.columns)


class Reshape(nn.Module):
    """Gives each row this shape."""

    def __init__(self, shape: Tensor) -> None:
        super().__init__()
        self.register_buffer("shape", shape)
        self.sizes = shape.tolist()

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.reshape(-1, *self.sizes)


def linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    """A layer on the CPU with copies of these values."""
    # Initialising it draws from the user's global generator; on the meta device, it would import SymPy.
    with torch.random.fork_rng(devices=[]):
        layer = nn.Linear(1, 1, bias is not None, device="cpu")
    layer.out_features, layer.in_features = weight.shape
    layer.weight = nn.Parameter(weight.to("cpu", copy=True))
    if bias is not None:
        layer.bias = nn.Parameter(bias.to("cpu", copy=True))
    return layer


PLAIN: dict[str, type[nn.Module]] = {"flatten": nn.Flatten} | {name: pair[0] for name, pair in ACTIVATIONS.items()}
LAYERS: dict[str, type[nn.Module]] = {
    "linear": nn.Linear,
    "rescale": Rescale,
    "clamp": Clamp,
    "centre": Centre,
    "standardise": Standardise,
    "tame": Tame,
    "logit_adjustment": LogitAdjustment,
    "select": Select,
    "reshape": Reshape,
    "graph": GraphLayer,
    **PLAIN,
}


def standard_name(layer: nn.Module) -> str | None:
    """The layer's name in `LAYERS`, if that and its tensors are all that it takes to make it again."""
    name = next((name for name, kind in LAYERS.items() if type(layer) is kind), None)
    return None if name in PLAIN and _options(layer) != _options(PLAIN[name]()) else name


def _options(layer: nn.Module) -> dict[str, object]:
    return {name: getattr(layer, name) for name in getattr(layer, "__constants__", ()) if name != "inplace"}
