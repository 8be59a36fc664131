"""Any `nn.Module` as the model. It is copied, and always runs in eval mode."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.utils._pytree import tree_leaves, tree_map

from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import LowRank
from gaevo.core.space import Segment, Space
from gaevo.core.state import Entries
from gaevo.models.base import Model
from gaevo.models.layers import ACTIVATIONS, standard_name
from gaevo.models.mlp import MLP, Layer
from gaevo.models.probe import Inputs, Probe, describe, probe, require_same_answers, waves

PROBE = "<probe>"  # Its place in the state, among the names of the module's tensors.


class UserModule(Model):
    """The genes are the parameters that require a gradient. Tied ones count once."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        genes = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
        if not genes or any(map(nn.parameter.is_lazy, genes.values())):
            raise GaevoError("the model has no parameters to evolve. Unfreeze some, or run a lazy module once.")
        self.network = deepcopy(module).to(device, torch.float32).eval()
        self.scratch = deepcopy(self.network)  # Takes one genome after another.
        self.space = Space(
            [Segment(n, tuple(p.shape), "weight" if p.dim() > 1 else "bias") for n, p in genes.items()], device
        )
        self.names, self.plain = list(genes), _as_perceptron(self.network, self.space)
        self.width = 1
        self.batches: bool | None = None  # Unknown until it has seen inputs.
        self.example = torch.empty(0)
        self.probe = torch.empty(0, dtype=torch.uint8)
        """Its answers when the run began, as JSON."""

    def expect(self, example: Tensor, outputs: int) -> None:
        """Check that rows like these give that many outputs. `__call__` gives its rows their shape."""
        self.example, shape = example.to(self.space.device), ["rows", *example.shape[1:]]
        try:
            result = self.scratch(self.example.clone())
        except (RuntimeError, IndexError, ValueError) as error:
            raise GaevoError(f"the model fails on {example.dtype} inputs of shape {shape}: {error}") from error
        if not torch.is_tensor(result) or result.shape[:1] != example.shape[:1] or result[0].numel() != outputs:
            came = f"shape {list(result.shape)}" if torch.is_tensor(result) else f"a {type(result).__name__}"
            raise GaevoError(
                f"for {len(example)} rows the model must give shape {[len(example), outputs]}, not {came}."
            )
        self.gives_probabilities = outputs > 1 and bool(
            ((result.flatten(1).sum(1) - 1).abs() < 1e-6).all() and result.min() >= 0
        )
        self._try_out(self.example)
        flat = example.dim() == 2 or isinstance(next(self.network.children(), None), nn.Flatten)
        self.takes_low_rank = flat and self.plain is not None

    def __call__(self, genomes: Tensor | LowRank, inputs: Tensor) -> Tensor:
        if self.plain and self.takes_low_rank:
            return self.plain(genomes, inputs)
        rows = inputs.mT.unflatten(-1, self.example.shape[1:] or (1,)).to(self.example.dtype)
        rows = rows.squeeze(-1) if self.example.dim() == 1 else rows
        outputs = self.apply(genomes, rows.contiguous(), shared=inputs.dim() == 2)
        return outputs.reshape(len(genomes), inputs.shape[-1], -1).mT.clone()

    def apply(self, genomes: Any, *inputs: Tensor, shared: bool = True) -> Any:
        if self.batches is None:
            self._try_out(*(tensor if shared else tensor[0] for tensor in inputs))
        if self.plain and inputs[0].dim() == (2 if shared else 3):
            return self.plain.apply(genomes, *inputs)
        forward = self._all_at_once if self.batches else self._one_by_one
        if genomes.dtype == torch.float32:
            return forward(genomes, inputs, shared)
        with torch.autocast(genomes.device.type, genomes.dtype, cache_enabled=False):
            return tree_map(Tensor.float, forward(genomes.float(), inputs, shared))

    def module(self, genome: Tensor) -> nn.Sequential:
        network = self._holding(deepcopy(self.network), genome).cpu()
        layers = dict(network.named_children())
        if self.plain and "0" in layers and all(map(standard_name, layers.values())):
            return cast(nn.Sequential, network)  # It can be stored whole, and opened with no code of the user's.
        return nn.Sequential(network)

    def state_dict(self, prefix: str = "") -> Entries:
        """Frozen parameters and buffers too, so that a fresh instance of the module resumes the same run."""
        return self.network.state_dict(prefix=prefix) | {prefix + PROBE: self.probe}

    def load_state_dict(self, entries: Mapping[str, Tensor | float], device: torch.device, prefix: str = "") -> None:
        own = {name.removeprefix(prefix): value for name, value in entries.items() if name.startswith(prefix)}
        self.probe = cast(Tensor, own.pop(PROBE, self.probe[:0]))
        for network in (self.network, self.scratch):
            fill(network, own)
        if stored := self._stored_probe():
            self.probe_inputs = stored["inputs"]

    def own_genome(self) -> Tensor:
        return torch.cat([self.network.get_parameter(name).detach().flatten() for name in self.names])

    def require_same_code(self) -> None:
        require_same_answers(self._holding(self.scratch, self._trial_genomes()[1]), self._stored_probe())

    def learn_inputs(self, inputs: Inputs) -> None:
        """Note what the module is called with, and what it answers to the like."""
        if len(self.probe):
            return
        answers = probe(self._holding(self.scratch, self._trial_genomes()[1]), inputs)
        self.probe = torch.tensor(list(json.dumps(answers).encode()), dtype=torch.uint8)
        self.probe_inputs = answers["inputs"] if answers else ()

    def _stored_probe(self) -> Probe | None:
        return json.loads(self.probe.numpy().tobytes() or "null")

    def _all_at_once(self, genomes: Tensor, inputs: tuple[Tensor, ...], shared: bool) -> Any:
        def forward(genes: list[Tensor], own: tuple[Tensor, ...]) -> Any:
            return functional_call(self.scratch, dict(zip(self.names, genes)), own)

        return vmap(forward, (0, None if shared else 0))(self.space.views(genomes), tuple(x.clone() for x in inputs))

    def _one_by_one(self, genomes: Tensor, inputs: tuple[Tensor, ...], shared: bool) -> Any:
        outputs = [
            tree_map(
                torch.clone, self._holding(self.scratch, genome)(*((x if shared else x[row]).clone() for x in inputs))
            )
            for row, genome in enumerate(genomes)
        ]
        return tree_map(lambda *pieces: torch.stack(pieces), *outputs)

    @torch.no_grad()
    def _holding(self, network: nn.Module, genome: Tensor) -> nn.Module:
        for name, genes in zip(self.names, self.space.views(genome[None])):
            network.get_parameter(name).copy_(genes[0])
        return network

    def _trial_genomes(self) -> Tensor:
        """Its own weights, and others nearby, in which no layer is all zeros."""
        own = self.own_genome()
        return torch.stack([own, own + 0.3 * self.space.weight_scales * waves(len(own), own.device)])

    @torch.no_grad()
    def _try_out(self, *inputs: Tensor) -> None:
        """Measure the width, and keep only those faster ways that agree with the module itself."""
        genomes, sizes = self._trial_genomes(), [1]

        def measure(layer: nn.Module, given: Any, result: Any) -> None:
            sizes.extend(leaf.numel() for leaf in tree_leaves(result) if torch.is_tensor(leaf))

        def agrees(outputs: Any) -> bool:
            pairs = zip(tree_leaves(outputs), tree_leaves(truth), strict=True)
            return all(torch.allclose(one, other, 1e-3, 1e-3 * other.abs().max().item(), True) for one, other in pairs)

        hooks = [layer.register_forward_hook(measure) for layer in self.scratch.modules()]
        truth = self._one_by_one(genomes, inputs, True)
        for hook in hooks:
            hook.remove()
        self.width, self.batches = math.ceil(max(sizes) / len(inputs[0])), False
        if not agrees(self._one_by_one(genomes, inputs, True)):
            raise GaevoError("in eval mode the model gives other outputs each time. Is F.dropout missing training=?")
        self.learn_inputs(describe(inputs))
        with suppress(RuntimeError, ValueError):
            self.batches = agrees(self._all_at_once(genomes, inputs, True))
        if not self.batches:
            self.notices = ["PyTorch cannot batch this module, so its networks are scored one by one, which is slower."]


def fill(network: nn.Module, tensors: Mapping[str, Any]) -> nn.Module:
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise GaevoError(f"this model is not the one that the run evolved: {' '.join(str(error).split())}") from None
    return network


def _as_perceptron(network: nn.Module, space: Space) -> MLP | None:
    """The same network on the fast path, if it is linear layers and usual activations, all of them evolving."""
    if type(network) is not nn.Sequential or any(m._forward_hooks or m._forward_pre_hooks for m in network.modules()):
        return None
    layers: list[Layer] = []
    for child in network:
        name = standard_name(child)
        if type(child) is nn.Linear:
            layers.append(Layer(child.in_features, child.out_features, child.bias is not None, "identity"))
        elif name in ACTIVATIONS and layers and layers[-1].activation == "identity":
            layers[-1] = layers[-1]._replace(activation=name)
        elif type(child) is not nn.Dropout and not (name == "flatten" and not layers):
            return None
    perceptron = MLP(layers, space.device)
    return perceptron if perceptron.space.sizes == space.sizes else None
