"""A champion as a list of its layers' names, and back."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.models.board import BoardPlayer
from gaevo.models.layers import LAYERS, linear, standard_name
from gaevo.models.recurrent import Remembering
from gaevo.models.user_module import fill

OWN = "own"  # Stands for a module of the user's, of which only the tensors are stored.
FRAMES: dict[str, type[nn.Sequential]] = {"sequential": nn.Sequential, "remembering": Remembering, "board": BoardPlayer}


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


def assemble(names: Sequence[str], tensors: Mapping[str, Tensor], model: nn.Module | None) -> nn.Sequential:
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
            layers.append(fill(deepcopy(model).float().cpu(), own))
    return FRAMES[names[0]](*layers).eval()


def unwrapped(champion: nn.Sequential | Tensor) -> nn.Module | Tensor:
    """A module that needs no layers around it is handed back as the class that it came as."""
    return champion[0] if type(champion) is nn.Sequential and len(champion) == 1 else champion
