"""The run's private random streams."""

import secrets
from hashlib import blake2b

import torch

from gaevo.core import devices
from gaevo.core.users_code import seed_global_generators


def given_or_drawn(seed: int | None) -> int:
    return secrets.randbelow(2**31) if seed is None else seed


def stream_seed(seed: int, stream: str) -> int:
    return int.from_bytes(blake2b(f"{seed} {stream}".encode(), digest_size=7).digest())


class Streams:
    """Generators that are seeded anew for each generation, from the run's seed and that generation's number.

    So there is no generator state to save, and a generation that failed halfway has used up nothing.
    """

    def __init__(
        self, seed: int, device: torch.device, users_code: bool = False, held_out_seed: int | None = None
    ) -> None:
        """With `users_code`, which may draw from the global generators, those are seeded too."""
        self.seed, self.device, self.users_code = seed, device, users_code
        self.held_out_seed = stream_seed(seed, "held out") if held_out_seed is None else held_out_seed
        self.breeding, self.cases = devices.make_generator(device), devices.make_generator(device)
        # On the CPU, so that rows which are held out are the same on every device.
        self.held_out = devices.make_generator(torch.device("cpu")).manual_seed(self.held_out_seed)
        self._starts = [stream_seed(seed, stream) for stream in ("breeding", "cases", "global")]
        self.begin(0)

    def begin(self, generation: int) -> None:
        # The CPU's generator reads only 32 bits of a seed. With an odd stride those never repeat in a run.
        offset = generation * 0x9E3779B97F4A7C15
        self.breeding.manual_seed((self._starts[0] + offset) % 2**63)
        self.cases.manual_seed((self._starts[1] + offset) % 2**63)
        if self.users_code:
            seed_global_generators((self._starts[2] + offset) % 2**63, self.device)

    def begin_held_out(self) -> None:
        """Before a validation or the test, so that the user's code draws the same each time."""
        if self.users_code:
            seed_global_generators(self.held_out_seed, self.device)
