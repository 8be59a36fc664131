"""A champion as a list of its layers' names, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gaevo.core.devices import CPU
from gaevo.core.errors import GaevoError
from gaevo.models.base import unwrapped
from gaevo.models.board import BoardPlayer
from gaevo.models.copies import converted, separate, sharing, tensors_of
from gaevo.models.layers import LAYERS, linear, standard_name
from gaevo.models.recurrent import Remembering, RememberingGraph
from gaevo.models.stored_weights import fill

OWN = "own"  # Stands for a module of the user's, of which only the tensors are stored.
FRAMES: dict[str, type[nn.Sequential]] = {
    "sequential": nn.Sequential,
    "remembering": Remembering,
    "remembering graph": RememberingGraph,
    "board": BoardPlayer,
}


def layer_names(network: nn.Sequential) -> list[str]:
    """The name of the frame that holds the layers, and then theirs."""
    frame = next(name for name, kind in FRAMES.items() if type(network) is kind)
    return [frame, *(standard_name(layer) or OWN for layer in network)]


def tensors_of_layer(tensors: Mapping[str, Tensor], index: int) -> dict[str, Tensor]:
    return {key.partition(".")[2]: value for key, value in tensors.items() if key.startswith(f"{index}.")}


def make_layer(name: str, tensors: Mapping[str, Tensor]) -> nn.Module:
    return linear(**tensors) if name == "linear" else LAYERS[name](**tensors)


def own_layer(network: nn.Sequential) -> nn.Module | None:
    return next((layer for layer in network if not standard_name(layer)), None)


def own_module(model: nn.Module, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> nn.Module:
    """The user's `model` with a champion's `tensors`. It shares the frozen weights that those lack."""
    module = sharing(model).train().eval()
    stored = {id(tensor) for name, tensor in module.state_dict(keep_vars=True).items() if name in tensors}
    for tensor in tensors_of(module):
        if id(tensor) in stored:
            tensor.data = torch.empty_like(tensor, device=CPU)
        else:
            tensor.data = converted(tensor.data, CPU, metadata.get("keeps_dtypes", False))
    fill(module, tensors, metadata.get("frozen"))
    return module


def assemble(
    names: Sequence[str], tensors: Mapping[str, Tensor], model: nn.Module | None, metadata: Mapping[str, Any]
) -> nn.Sequential:
    """The network that had these `layer_names` and this `state_dict`."""
    layers = []
    for index, name in enumerate(names[1:]):
        own = tensors_of_layer(tensors, index)
        if name != OWN:
            layers.append(make_layer(name, own))
        elif model is None:
            raise GaevoError(
                "this champion is a module of your own, and a run stores no code. Pass it again as model=."
            )
        else:
            layers.append(own_module(model, own, metadata))
    return FRAMES[names[0]](*layers).eval()


def handed_over(champion: nn.Sequential | Tensor) -> nn.Module | Tensor:
    """For the user to keep. A module of theirs shares no weights, and if it is all there is, it has its own class."""
    if isinstance(champion, nn.Sequential) and (module := own_layer(champion)) is not None:
        separate(module)
    return unwrapped(champion) if isinstance(champion, nn.Sequential) else champion
