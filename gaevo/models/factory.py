"""From the model's settings to a model, once the problem knows its inputs and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.core.users_code import as_alone
from gaevo.core.wiring import Wiring
from gaevo.models.base import Model
from gaevo.models.board import BoardPlayer
from gaevo.models.graph import Graph
from gaevo.models.layers import Rescale, Standardise
from gaevo.models.recurrent import Recurrent
from gaevo.models.source import Source
from gaevo.models.user_module import UserModule
from gaevo.settings.kinds import Part
from gaevo.settings.parts import supply, wants

SCALING = (BoardPlayer, Rescale, Standardise)


@dataclass
class Factory:
    part: Part
    own: bool
    device: torch.device
    seed: int
    source: Source | None = None
    compiles: bool = False
    nodes: int | None = None
    """The most hidden nodes, if the wiring is to evolve."""

    def __call__(
        self,
        inputs: int | None,
        outputs: int | None,
        example: Tensor | None = None,
        raw: bool = False,
        hidden: Sequence[int] = (32,),
        alone: bool = False,
    ) -> Model:
        if wants(self.part, "inputs") and not (inputs and outputs):
            raise GaevoError("this model needs to know its size. Set problem.inputs and problem.outputs.")
        if self.nodes:
            return self._graph(inputs, outputs, self.nodes)
        if not self.own:
            widths = self.source.hidden if self.source else hidden
            sized = {"hidden": widths} if self.part.keywords.get("hidden") == "auto" else {}
            return self.part(inputs, outputs, self.device, **sized)
        seed = self.source.metadata.get("seed", self.seed) if self.source else self.seed
        module = make_module(self.part, inputs, outputs, seed)
        if not raw and any(isinstance(layer, SCALING) for layer in module.modules()):
            raise GaevoError(
                "model is a champion that already scales its inputs or outputs, and this problem would scale them "
                "again. To go on from it, give its run folder or Result as start, with the model that it had."
            )
        model = UserModule(self.source.filled(module) if self.source else module, self.device, alone, self.compiles)
        model.sizes, model.seed = (inputs, outputs), seed
        if inputs and outputs:
            model.expect(torch.linspace(-1, 1, 3 * inputs).view(3, inputs) if example is None else example, outputs)
        return model

    def _graph(self, inputs: int | None, outputs: int | None, nodes: int) -> Graph:
        if self.own or not (inputs and outputs):
            raise GaevoError("algorithm=neat finds a network's wiring itself, so it takes no module of your own.")
        settings = self.part.keywords
        space = Wiring(inputs, outputs, nodes, self.part.func is Recurrent, settings["bias"], self.device)
        return Graph(space, settings["activation"], settings.get("output_activation", "identity"))


def make_module(part: Part, inputs: int | None, outputs: int | None, seed: int = 0) -> nn.Module:
    """The user's module, from itself, its class, or a function that makes it."""
    if isinstance(part.func, nn.Module):
        if part.keywords:
            raise GaevoError(f"model is a finished module, so model.{next(iter(part.keywords))} cannot be set.")
        return part.func
    with torch.random.fork_rng(devices=[]):  # Layers initialise themselves from the global generator.
        torch.default_generator.manual_seed(seed)
        module = as_alone(supply(part, {"inputs": inputs, "outputs": outputs}))()
    if not isinstance(module, nn.Module):
        raise GaevoError(f"model must give a torch.nn.Module, but it gave {type(module).__name__}.")
    return module
