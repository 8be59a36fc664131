"""Any `nn.Module` as the model. It is never changed, and its copy always runs in eval mode."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import Individuals, LowRank
from gaevo.core.space import Segment, Space
from gaevo.core.state import Entries
from gaevo.core.tracing import is_compiling
from gaevo.models.base import Model
from gaevo.models.calls import Call
from gaevo.models.copies import NARROW, converted, sharing, tensors_of
from gaevo.models.dispatch import Dispatcher, widened
from gaevo.models.host import Host
from gaevo.models.layers import standard_name
from gaevo.models.loan import Loan
from gaevo.models.mlp import as_perceptron
from gaevo.models.probe import Inputs, Probe, describe, probe, require_same_answers, waves
from gaevo.models.stored_weights import OTHER_MODEL, checksum, fill, frozen_of, has_many_frozen, state_without
from gaevo.models.varied import placeholder
from gaevo.models.ways import Way

# Places in the state, among the names of the module's tensors.
PROBE, FROZEN, GENES = "<probe>", "<frozen>", "<genes>"


class UserModule(Model):
    """The genes are the parameters that require a gradient. Tied ones count once.

    It runs in float32, unless it `may_keep_dtypes` and has frozen weights of 16 bits.
    """

    seed = 0
    """If a class or a function made the module, this seed makes the same frozen weights again."""

    def __init__(
        self, module: nn.Module, device: torch.device, may_keep_dtypes: bool = False, compiles: bool = False
    ) -> None:
        genes = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
        if not genes or any(map(nn.parameter.is_lazy, genes.values())):
            raise GaevoError("the model has no parameters to evolve. Unfreeze some, or run a lazy module once.")
        self.space = Space(
            [Segment(n, tuple(p.shape), "weight" if p.dim() > 1 else "bias") for n, p in genes.items()], device
        )
        self.network, self.names = sharing(module).train().eval(), list(genes)  # Some empty their caches in `train`.
        self.keeps_dtypes = may_keep_dtypes and any(x.dtype in NARROW for x in frozen_of(module).values())
        shares_frozen = has_many_frozen(module)
        for tensor in tensors_of(self.network):
            if not tensor.requires_grad:
                values = converted(tensor.data, device, self.keeps_dtypes)
                tensor.data = values if shares_frozen and isinstance(tensor, nn.Parameter) else values.clone()
        self.frozen = checksum(frozen_of(self.network)) if shares_frozen else None
        """The checksum of its frozen weights, if they are not stored."""
        theirs = {x.data_ptr() for x in frozen_of(module).values()}
        self.borrowed = {name: x.data for name, x in frozen_of(self.network).items() if x.data_ptr() in theirs}
        borrows_all = shares_frozen and self.borrowed.keys() == frozen_of(self.network).keys()
        self.borrowed_checksum = self.frozen if borrows_all else checksum(self.borrowed)
        self.host = Host(self.network, self.space)
        self.dispatch, self.stores_first_weights = Dispatcher(self.host), not self.space.is_large
        self._set_aside_genes([x.data if self.space.is_large else x.data.clone() for x in genes.values()])
        self.plain = None if self.keeps_dtypes else as_perceptron(self.network, self.space)
        self.shared_weights = sum(parameter.numel() for parameter in self.network.parameters())
        self.takes_low_rank = not (compiles and self.can_compile) or self.plain is not None
        others = [x.numel() for name, x in genes.items() if x.dim() != 2 or not name.endswith("weight")]
        self.largest_written_out = max(others, default=0)
        self.width, self.example, self.is_flat = 1, torch.empty(0), False
        self.probe = torch.empty(0, dtype=torch.uint8)
        """Its answers when the run began, as JSON."""

    @property
    def notices(self) -> list[str]:
        size = 0 if self.frozen is None else sum(x.nbytes for x in frozen_of(self.network).values()) / 1e6
        frozen = [f"The frozen weights ({size:,.0f} MB) are not stored, so keep them to resume or load with."]
        return [*(frozen if size else []), *self.dispatch.notices]

    @property
    def can_compile(self) -> bool:
        return not (self.space.is_large or self.frozen is not None or self.dispatch.notices or self.host.caches)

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
            with self.host.finding_caches(), self.host.holding(genome):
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
        if not is_compiling():
            outputs = self._eagerly(genomes, call)
        elif self.plain and _is_one_matrix(call):
            outputs = self.plain.apply(genomes, call)
        elif call.method or call.keywords or not all(map(torch.is_tensor, call.arguments)):
            outputs = torch.compiler.disable(self._eagerly)(genomes, call)
        else:
            outputs = self.dispatch.for_the_compiler(genomes, call)
        return widened(outputs) if self.keeps_dtypes or genomes.dtype in NARROW else outputs

    def module(self, genome: Tensor) -> nn.Sequential:
        """It shares the memory of a large `genome`, and of frozen weights that are not stored."""
        network, genes = sharing(self.network), dict(zip(self.names, self.host.weights(genome)))
        for name, parameter in network.named_parameters():
            is_shared = not self.host.changes_weights if name in genes else self.frozen is not None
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
        self.frozen, self.stores_first_weights = None if frozen is None else int(frozen), self.names[0] in own
        fill(self.network, own, self.frozen, spared=self.names)
        self.keeps_dtypes = any(x.dtype in NARROW for x in self.network.parameters())
        self._set_aside_genes([x.data for x in self.host.genes] if self.stores_first_weights else self.first_weights)
        if stored := self._stored_probe():
            self.probe_inputs = stored["inputs"]

    def own_genome(self) -> Tensor:
        genome = torch.empty(self.space.size, device=self.space.device)
        for genes, values in zip(self.host.weights(genome), self.first_weights, strict=True):
            genes.copy_(values)
        return genome

    def begin(self) -> None:
        """Its first weights have become the start. If a function made a large module, dropping them frees it."""
        if not self.stores_first_weights:
            self.first_weights: list[Tensor] = []
        if self.dispatch.ways and checksum(self.borrowed) != self.borrowed_checksum:
            raise GaevoError(
                "the model writes into its own frozen weights. gaevo shares those with your module, which now has the "
                "change too. Load it again, and keep the model from doing that, or set problem.batched=false."
            )

    def require_same_code(self) -> None:
        if stored := self._stored_probe():
            with self.host.finding_caches(), self.host.holding(self._probed_genome()):
                require_same_answers(self.network, stored)

    def learn_inputs(self, inputs: Inputs) -> None:
        """Note what the module is called with, and what it answers to the like."""
        if len(self.probe):
            return
        if not self.stores_first_weights:  # The champion's scores have to do.
            self.probe_inputs, answers = inputs, None
        else:
            with self.host.finding_caches(), self.host.holding(self._probed_genome()):
                answers = probe(self.network, inputs)
            self.probe_inputs = answers["inputs"] if answers else ()
        self.probe = torch.tensor(list(json.dumps(answers).encode()), dtype=torch.uint8)

    def _set_aside_genes(self, first_weights: list[Tensor]) -> None:
        """Keep their `first_weights` apart from the working copy, and list what a checkpoint holds."""
        genes, self.first_weights = self.host.genes, first_weights
        frozen = [] if self.frozen is None else [*frozen_of(self.network).values()]
        self.entries: Entries = {**state_without(self.network, [*frozen, *genes]), GENES: self._layout}
        self.entries |= {} if self.frozen is None else {FROZEN: self.frozen}
        for number, (name, parameter) in enumerate(zip(self.names, genes)):
            dtype = parameter.dtype if self.keeps_dtypes and parameter.dtype in NARROW else torch.float32
            parameter.data = placeholder(parameter.shape, dtype, self.space.device)
            self.entries |= {name: first_weights[number].to(dtype)} if self.stores_first_weights else {}

    @property
    def _layout(self) -> int:
        return checksum({segment.name: torch.tensor(segment.shape) for segment in self.space.segments})

    @cached_property
    def _loan(self) -> Loan:
        return Loan(self.host)

    def _stored_probe(self) -> Probe | None:
        return json.loads(self.probe.numpy().tobytes() or "null")

    def _probed_genome(self) -> Tensor:
        """Near its own, and with no layer all zeros."""
        own = self.own_genome()
        return own + 0.3 * self.space.weight_scales * waves(len(own), own.device)

    def _trial_centre(self, individuals: Individuals) -> Tensor:
        if not self.space.is_large:
            return self.own_genome()
        return (individuals.centre if isinstance(individuals, LowRank) else individuals[0]).float()

    def _way(self, individuals: Individuals, call: Call) -> Way:
        """The first call of each form is tried out."""
        if (form := call.form) not in self.dispatch.ways:
            self.dispatch.try_out(self._trial_centre(individuals), call)
            self.width = self.dispatch.width
            if not call.method:
                one = call.of_individual(0)
                self.learn_inputs(describe(one.arguments, one.keywords))
        return self.dispatch.ways[form]

    def _eagerly(self, individuals: Individuals, call: Call) -> Any:
        way = self._way(individuals, call)
        if self.plain and _is_one_matrix(call):
            return self.plain.apply(individuals, call)
        return self.dispatch(individuals, call, way, partial(self._trial_centre, individuals))


def _is_one_matrix(call: Call) -> bool:
    """Whether its only argument is `[rows, inputs]` for each individual."""
    if call.method or call.keywords or len(call.arguments) != 1 or not torch.is_tensor(call.arguments[0]):
        return False
    return call.arguments[0].dim() == (2 if call.shared else 3)
