"""Makes each call of a user's module in the way that its trial chose."""

import warnings
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call, vmap

from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import Individuals, as_genomes
from gaevo.models.calls import Call, map_tensors
from gaevo.models.copies import NARROW
from gaevo.models.host import Host
from gaevo.models.trial import try_ways
from gaevo.models.ways import AlongBatchAxis, Way, one_by_one, saved_draws

FAILED = object()
SLOW = "PyTorch cannot batch this module{}, so its networks are scored one by one, which is slower."


class Dispatcher:
    def __init__(self, host: Host) -> None:
        self.host, self.width = host, 1
        self.ways: dict[Hashable, Way] = {}
        """For each form of call that has been tried."""
        self.notices: dict[str, None] = {}

    def try_out(self, centre: Tensor, call: Call) -> Way:
        way, width = try_ways(self.host, centre, call, self.ways.get(call.form))
        self.width = max(self.width, width)
        self._choose(way, call)
        return way

    def __call__(self, individuals: Individuals, call: Call, way: Way, centre: Callable[[], Tensor]) -> Any:
        """Other values may lead where the trial did not go, as prompts with no padding do. Those get a trial too."""
        if (outputs := self._attempt(way, individuals, call)) is not FAILED:
            return outputs
        if (outputs := self._attempt(self.try_out(centre(), call), individuals, call)) is not FAILED:
            return outputs
        self._choose(one_by_one, call)
        return self._attempt(one_by_one, individuals, call)

    def _attempt(self, way: Way, individuals: Individuals, call: Call) -> Any:
        """A lone individual is run as the module itself would be. Only then is an error the module's own."""
        host = self.host
        with self._autocast(individuals.dtype):
            if way is one_by_one or len(individuals) == 1:
                return one_by_one(host, individuals, call, host.run)
            # A method may have drawn numbers before it fails. Under `vmap` none can.
            restore = saved_draws(host.space.device, call) if isinstance(way, AlongBatchAxis) else lambda: None
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "There is a performance drop")
                    return way(host, individuals, call, host.run)
            except torch.OutOfMemoryError as error:
                raise GaevoError(f"{len(individuals):,} networks at once do not fit in memory. Lower block.") from error
            except Exception:
                restore()
                return FAILED

    def for_the_compiler(self, individuals: Individuals, call: Call) -> Any:
        """A `forward` of plain tensors, with the weights written out, since a compiler cannot see through `Varied`."""
        host = self.host

        def forward(genes: list[Tensor], inputs: tuple[Tensor, ...]) -> Any:
            return functional_call(host.network, dict(zip(host.names, genes)), inputs)

        genes, inputs = host.space.views(as_genomes(individuals).float()), tuple(x.clone() for x in call.arguments)
        with self._autocast(individuals.dtype):
            return vmap(forward, (0, None if call.shared else 0))(genes, inputs)

    def _choose(self, way: Way, call: Call) -> None:
        self.ways[call.form] = way
        if way is one_by_one:
            self.notices[SLOW.format(f"'s {call.method}" if call.method else "")] = None

    def _autocast(self, dtype: torch.dtype) -> AbstractContextManager[Any]:
        device = self.host.space.device.type
        return torch.autocast(device, dtype, cache_enabled=False) if dtype in NARROW else nullcontext()


def widened(outputs: Any) -> Any:
    return map_tensors(lambda x: x.float() if x.dtype in NARROW else x, outputs)
