"""A run's private random streams, one for each purpose."""

import secrets

import torch

from gaevo.core import devices
from gaevo.core.draws import Draws, Stream, key_of, stream_seed
from gaevo.core.users_code import seed_global_generators


def given_or_drawn(seed: int | None) -> int:
    return secrets.randbelow(2**31) if seed is None else seed


class Streams:
    def __init__(
        self, seed: int, device: torch.device, users_code: bool = False, held_out_seed: int | None = None
    ) -> None:
        """With `users_code`, which may draw from the global generators, those are seeded too."""
        self.seed, self.device, self.users_code, self.key = seed, device, users_code, key_of(seed, device)
        self.breeding, self.cases = Stream(self.key, "breeding", seed), Stream(self.key, "cases", seed)
        self.held_out_seed = stream_seed(seed, "held out") if held_out_seed is None else held_out_seed
        # On the CPU, so that rows which are held out are the same on every device.
        self.held_out = devices.make_generator(torch.device("cpu")).manual_seed(self.held_out_seed)
        self._global_seed = stream_seed(seed, "global")

    def breed_in(self, dtype: torch.dtype) -> None:
        """That of the genes, so that operators work in it too."""
        self.breeding = Stream(self.key, "breeding", self.seed, dtype)

    def begin(self, generation: int) -> tuple[Draws, Draws]:
        """That generation's draws for breeding and for its cases."""
        self._seed_globals(self._global_seed + generation * 0x9E3779B97F4A7C15)
        return self.breeding.at(generation), self.cases.at(generation)

    def begin_afresh(self, generation: int) -> Draws:
        """The draws for new genomes, after that many generations."""
        self._seed_globals(self._global_seed - generation * 0x9E3779B97F4A7C15)
        return Stream(self.key, "starting", self.seed, self.breeding.dtype).at(generation)

    def begin_held_out(self) -> None:
        """Before a validation or the test, so that the user's code draws the same each time."""
        self._seed_globals(self.held_out_seed)

    def _seed_globals(self, seed: int) -> None:
        if self.users_code:
            seed_global_generators(seed % 2**63, self.device)
