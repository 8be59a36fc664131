"""Any `nn.Module` as the model. It is never changed, and its copy always runs in eval mode."""

import json
import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import Individuals, LowRank, as_genomes
from gaevo.core.space import Segment, Space
from gaevo.core.state import Entries
from gaevo.core.tracing import is_compiling
from gaevo.models.base import Model
from gaevo.models.calls import Call, map_tensors
from gaevo.models.copies import NARROW, Loan, convert, sharing, tensors_of
from gaevo.models.layers import standard_name
from gaevo.models.mlp import as_perceptron
from gaevo.models.probe import Inputs, Probe, describe, probe, require_same_answers, waves
from gaevo.models.stored_weights import OTHER_MODEL, checksum, fill, frozen_of, has_many_frozen, state_without
from gaevo.models.trial import try_ways
from gaevo.models.varied import placeholder
from gaevo.models.ways import Host, Way, one_by_one

# Places in the state, among the names of the module's tensors.
PROBE, FROZEN, GENES = "<probe>", "<frozen>", "<genes>"
SLOW = "PyTorch cannot batch this module{}, so its networks are scored one by one, which is slower."


class UserModule(Model):
    """The genes are the parameters that require a gradient. Tied ones count once.

    It runs in float32, unless it `may_keep_dtypes` and has frozen weights of 16 bits.
    """

    seed = 0
    """That with which a class or a function made it, and would make the same frozen weights again."""

    def __init__(
        self, module: nn.Module, device: torch.device, may_keep_dtypes: bool = False, compiles: bool = False
    ) -> None:
        genes = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
        if not genes or any(map(nn.parameter.is_lazy, genes.values())):
            raise GaevoError("the model has no parameters to evolve. Unfreeze some, or run a lazy module once.")
        self.space = Space(
            [Segment(n, tuple(p.shape), "weight" if p.dim() > 1 else "bias") for n, p in genes.items()], device
        )
        self.network, self.names = sharing(module).eval(), list(genes)
        self.keeps_dtypes = may_keep_dtypes and any(x.dtype in NARROW for x in frozen_of(module).values())
        shares_frozen = has_many_frozen(module)
        for tensor in tensors_of(self.network):
            if not tensor.requires_grad:
                convert(tensor, device, self.keeps_dtypes)
                tensor.data = tensor.data if shares_frozen and isinstance(tensor, nn.Parameter) else tensor.data.clone()
        self.frozen = checksum(frozen_of(self.network)) if shares_frozen else None
        """That of its frozen weights, if they are not stored."""
        self.host = Host(self.network, self.space)
        self._set_aside_genes([x.data if self.space.is_large else x.data.clone() for x in genes.values()])
        self.plain = None if self.keeps_dtypes else as_perceptron(self.network, self.space)
        self.shared_weights = sum(parameter.numel() for parameter in self.network.parameters())
        self.can_compile = not (self.space.is_large or shares_frozen)
        self.takes_low_rank = not (compiles and self.can_compile) or self.plain is not None
        self.written_out = max((x.numel() for n, x in genes.items() if x.dim() != 2 or n[-7:] != ".weight"), default=0)
        self.width, self.example, self.is_flat = 1, torch.empty(0), False
        self.ways: dict[Hashable, Way] = {}
        """For each form of call that it has seen."""
        self.probe = torch.empty(0, dtype=torch.uint8)
        """Its answers when the run began, as JSON."""
        if shares_frozen:
            size = sum(x.nbytes for x in frozen_of(self.network).values()) / 1e6
            self.notices = [f"The frozen weights ({size:,.0f} MB) are not stored, so keep them to resume or load with."]

    @property
    def metadata(self) -> dict[str, Any]:
        frozen = {} if self.frozen is None else {"frozen": self.frozen, "seed": self.seed}
        return frozen | ({"keeps_dtypes": True} if self.keeps_dtypes else {})

    def expect(self, example: Tensor, outputs: int) -> None:
        """Check that rows like these give that many outputs. `__call__` gives its rows their shape."""
        self.example, shape = example.to(self.space.device), ["rows", *example.shape[1:]]
        if self.keeps_dtypes:
            self.example = self.example.to(next(x.dtype for x in self.network.parameters() if x.dtype in NARROW))
        call, genome = Call((self.example,), {}), self.own_genome()
        try:
            with self.host.slots.holding(self.host.weights(genome)):
                result = self.host.run(call.of_individual(0))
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
        self._way(genome[None], call)
        self.is_flat = example.dim() == 2 or isinstance(next(self.network.children(), None), nn.Flatten)

    def __call__(self, genomes: Individuals, inputs: Tensor) -> Tensor:
        if self.plain and self.is_flat:
            return self.plain(genomes, inputs)
        rows = inputs.mT.unflatten(-1, self.example.shape[1:] or (1,)).to(self.example.dtype)
        rows = rows.squeeze(-1) if self.example.dim() == 1 else rows
        outputs = self.apply(genomes, Call((rows.contiguous(),), {}, shared=inputs.dim() == 2))
        return outputs.reshape(len(genomes), inputs.shape[-1], -1).mT.clone()

    def apply(self, genomes: Individuals, call: Call) -> Any:
        return self._for_the_compiler(genomes, call) if is_compiling() else self._eagerly(genomes, call)

    def module(self, genome: Tensor) -> nn.Sequential:
        """Where they are many, its weights are those of the `genome` and the frozen ones themselves, and no copies."""
        network, genes = sharing(self.network), dict(zip(self.names, self.host.weights(genome)))
        for name, parameter in network.named_parameters():
            is_shared = self.space.is_large if name in genes else self.frozen is not None
            parameter.data = genes.get(name, parameter.data).to("cpu", parameter.dtype, copy=not is_shared)
        for buffer in network.buffers():
            buffer.data = buffer.data.to("cpu", copy=True)
        layers = dict(network.named_children())
        if self.plain and "0" in layers and all(map(standard_name, layers.values())):
            return cast(nn.Sequential, network)  # It can be stored whole, and opened with no code of the user's.
        return nn.Sequential(network)

    @contextmanager
    def lent(self, genome: Tensor) -> Iterator[nn.Module]:
        with self._loan.of(self.host.weights(genome)) as module:
            yield module

    def state_dict(self, prefix: str = "") -> Entries:
        """Its buffers; and its first weights and frozen ones, where they are few."""
        return {prefix + name: value for name, value in (self.entries | {PROBE: self.probe}).items()}

    def load_state_dict(self, entries: Mapping[str, Tensor | float], device: torch.device, prefix: str = "") -> None:
        own = {name.removeprefix(prefix): value for name, value in entries.items() if name.startswith(prefix)}
        self.probe, frozen = cast(Tensor, own.pop(PROBE, self.probe[:0])), own.pop(FROZEN, None)
        if own.pop(GENES, self._layout) != self._layout:
            raise GaevoError(f"{OTHER_MODEL}: its weights have other names or shapes, or other ones are frozen.")
        self.frozen = None if frozen is None else int(frozen)
        fill(self.network, own, self.frozen, spared=self.names)
        self.keeps_dtypes = any(x.dtype in NARROW for x in self.network.parameters())
        genes = zip(self.names, self.host.slots.parameters, self.first_weights)
        self._set_aside_genes([parameter.data if name in own else first for name, parameter, first in genes])
        if stored := self._stored_probe():
            self.probe_inputs = stored["inputs"]

    def own_genome(self) -> Tensor:
        genome = torch.empty(self.space.size, device=self.space.device)
        for genes, values in zip(self.host.weights(genome), self.first_weights):
            genes.copy_(values)
        return genome

    def forget_own_genome(self) -> None:
        """Where it is large. If a function made the module, that frees its weights."""
        if self.space.is_large:
            self.first_weights = [parameter.data for parameter in self.host.slots.parameters]

    def require_same_code(self) -> None:
        if stored := self._stored_probe():
            with self.host.slots.holding(self._probed_weights()):
                require_same_answers(self.network, stored)

    def learn_inputs(self, inputs: Inputs) -> None:
        """Note what the module is called with, and what it answers to the like."""
        if len(self.probe):
            return
        if self.space.is_large:  # Its first weights are not stored, so the champion's scores have to do.
            self.probe_inputs, answers = inputs, None
        else:
            with self.host.slots.holding(self._probed_weights()):
                answers = probe(self.network, inputs)
            self.probe_inputs = answers["inputs"] if answers else ()
        self.probe = torch.tensor(list(json.dumps(answers).encode()), dtype=torch.uint8)

    def _set_aside_genes(self, first_weights: list[Tensor]) -> None:
        """Keep their `first_weights` apart from the working copy, and list what a checkpoint holds."""
        genes, self.first_weights = self.host.slots.parameters, first_weights
        frozen = [] if self.frozen is None else [*frozen_of(self.network).values()]
        self.entries: Entries = {**state_without(self.network, [*frozen, *genes]), GENES: self._layout}
        self.entries |= {} if self.frozen is None else {FROZEN: self.frozen}
        for name, parameter, values in zip(self.names, genes, first_weights):
            dtype = parameter.dtype if self.keeps_dtypes and parameter.dtype in NARROW else torch.float32
            parameter.data = placeholder(parameter.shape, dtype, self.space.device)
            self.entries |= {} if self.space.is_large else {name: values.to(dtype)}

    @property
    def _layout(self) -> int:
        return checksum({segment.name: torch.tensor(segment.shape) for segment in self.space.segments})

    @cached_property
    def _loan(self) -> Loan:
        return Loan(self.network, self.names, shares_frozen=self.frozen is not None)

    def _stored_probe(self) -> Probe | None:
        return json.loads(self.probe.numpy().tobytes() or "null")

    def _probed_weights(self) -> list[Tensor]:
        """Near its own, and with no layer all zeros."""
        own = self.own_genome()
        return self.host.weights(own + 0.3 * self.space.weight_scales * waves(len(own), own.device))

    def _suits_perceptron(self, call: Call) -> bool:
        is_one_tensor = len(call.arguments) == 1 and torch.is_tensor(call.arguments[0]) and not call.keywords
        return bool(self.plain and is_one_tensor and not call.method and call.arguments[0].dim() == 3 - call.shared)

    def _eagerly(self, individuals: Individuals, call: Call) -> Any:
        way = self._way(individuals, call)
        if self._suits_perceptron(call):
            return cast(Model, self.plain).apply(individuals, call)
        with self._autocast(individuals.dtype):
            outputs = self._in_that_way(one_by_one if len(individuals) == 1 else way, individuals, call)
        return map_tensors(_widened, outputs) if self.keeps_dtypes or individuals.dtype in NARROW else outputs

    def _way(self, individuals: Individuals, call: Call) -> Way:
        """The first call of each form is tried out."""
        if (form := call.form) not in self.ways:
            if not self.space.is_large:
                centre = self.own_genome()
            else:
                centre = (individuals.centre if isinstance(individuals, LowRank) else individuals[0]).float()
            self.ways[form], width = try_ways(self.host, centre, call)
            self.width = max(self.width, width)
            if not call.method:
                one = call.of_individual(0)
                self.learn_inputs(describe(one.arguments, one.keywords))
            if self.ways[form] is one_by_one:
                self._note_slow(call)
        return self.ways[form]

    def _in_that_way(self, way: Way, individuals: Individuals, call: Call) -> Any:
        if way is not one_by_one:
            # Other values may lead where the trial did not go. If they are at fault, the module itself will say so.
            with suppress(Exception), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                return way(self.host, individuals, call, self.host.run)
        outputs = one_by_one(self.host, individuals, call, self.host.run)
        if way is not one_by_one:
            self._note_slow(call)
        return outputs

    def _note_slow(self, call: Call) -> None:
        self.can_compile = False
        if (notice := SLOW.format(f"'s {call.method}" if call.method else "")) not in self.notices:
            self.notices = [*self.notices, notice]

    def _autocast(self, dtype: torch.dtype) -> AbstractContextManager[Any]:
        return torch.autocast(self.space.device.type, dtype, cache_enabled=False) if dtype in NARROW else nullcontext()

    def _for_the_compiler(self, individuals: Individuals, call: Call) -> Any:
        """With the weights written out, since a compiler sees through neither `Varied` nor the trial."""
        if self._suits_perceptron(call):
            return cast(Model, self.plain).apply(individuals, call)
        if call.method or call.keywords or not all(map(torch.is_tensor, call.arguments)):
            return torch.compiler.disable(self._eagerly)(individuals, call)

        def forward(genes: list[Tensor], inputs: tuple[Tensor, ...]) -> Any:
            return functional_call(self.network, dict(zip(self.names, genes)), inputs)

        genes, inputs = self.space.views(as_genomes(individuals).float()), tuple(x.clone() for x in call.arguments)
        with self._autocast(individuals.dtype):
            outputs = vmap(forward, (0, None if call.shared else 0))(genes, inputs)
        return map_tensors(_widened, outputs) if individuals.dtype in NARROW else outputs


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in NARROW else tensor
