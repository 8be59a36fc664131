"""Random numbers that are a pure function of a seed, a purpose, a generation and a position.

They come from a hash in tensor operations. So there is no generator to save, a generation that failed has used up
nothing, and a run draws the same on every device and whatever other runs are stepped with it.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from hashlib import blake2b
from typing import Any, Literal

import torch
from torch import Generator, Tensor

from gaevo.core import devices
from gaevo.core.errors import GaevoError

Kind = Literal["uniform", "normal"]
KINDS: tuple[Kind, ...] = ("uniform", "normal")

PIECE = 2**16  # Positions that are hashed at once, under one pair of words.
AHEAD = 2**17  # Numbers that are made at once for coming generations, to share the cost of the calls.
MOST_AHEAD = 256  # Generations.
RESOLUTION = 2.0**-23  # Of a uniform draw.
FEW_CHOICES = 2**13  # Among this many, one uniform draw is fair to 1 part in 1,000.


class Draws:
    """One generation's random numbers. Each call gives the next of them, as a new tensor on the run's device."""

    def __init__(
        self, generation: int | Tensor, take: Callable[[Kind, int, int], Tensor], seed: int | None = None
    ) -> None:
        self.generation = generation
        """Its number, from 1. Inside a compiled loop it is a tensor."""
        self._take, self._seed, self.used = take, seed, {"uniform": 0, "normal": 0, "seeds": 0}

    def uniform(self, *shape: int) -> Tensor:
        """Between 0 and 1, and never either of them."""
        return self._next("uniform", shape)

    def normal(self, *shape: int) -> Tensor:
        """With a mean of 0 and a standard deviation of 1."""
        return self._next("normal", shape)

    def pointers(self, choices: int, *shape: int) -> Tensor:
        """`uniform`, but fine enough to choose fairly among that many. For many it is float64, with 46 random bits."""
        if choices <= FEW_CHOICES:
            return self.uniform(*shape)
        coarse, fine = self.uniform(2, *shape).double()
        return coarse.add(fine - 0.5, alpha=RESOLUTION)

    def integers(self, high: int, *shape: int) -> Tensor:
        """From 0 to `high - 1`, with equal chance."""
        return self.pointers(high, *shape).mul_(high).long()

    def permutation(self, count: int) -> Tensor:
        """The numbers below `count`, in a random order."""
        return self.pointers(count, count).argsort(stable=True)

    def seed(self) -> int:
        """For code that draws from a generator. Such code has to run on the host, one generation at a time."""
        if self._seed is None:
            raise GaevoError("a generator cannot be seeded inside a compiled loop or a batch of runs.")
        self.used["seeds"] += 1
        # The CPU's generator reads only 32 bits of a seed. With odd strides those do not repeat from one to the next.
        return (self._seed + int(self.generation) * 0x9E3779B97F4A7C15 + self.used["seeds"] * 0xD1B54A33) % 2**63

    def generator(self, device: torch.device) -> Generator:
        return devices.make_generator(device).manual_seed(self.seed())

    def copy(self) -> "Draws":
        """Draws that will give the same numbers as these."""
        twin = Draws(self.generation, self._take, self._seed)
        twin.used = dict(self.used)
        return twin

    def through(self, change: Callable[[Tensor], Tensor]) -> "Draws":
        """These draws, with that `change` made to each tensor of numbers."""
        changed = Draws(self.generation, lambda *place: change(self._take(*place)))
        changed.used = self.used
        return changed

    def shared_out(self, count: int, index: int | None = None) -> "Draws":
        """The draws of one of `count` islands; with no `index`, those of all, along a leading axis."""

        def take(kind: Kind, start: int, stop: int) -> Tensor:
            self.used[kind] = max(self.used[kind], count * stop)
            if index is None:
                return self._take(kind, count * start, count * stop).view(count, stop - start)
            first = count * start + index * (stop - start)
            return self._take(kind, first, first + stop - start)

        seed = None if index is None or self._seed is None else stream_seed(self._seed, f"island {index}")
        return Draws(self.generation, take, seed)

    def _next(self, kind: Kind, shape: tuple[Any, ...]) -> Tensor:
        if shape and isinstance(shape[0], tuple | list):  # As in `draws.normal(genomes.shape)`.
            shape = tuple(shape[0])
        start = self.used[kind]
        stop = self.used[kind] = start + math.prod(shape)
        numbers = self._take(kind, start, stop)
        return numbers if len(shape) == 1 else numbers.view(shape)


class Stream:
    """The draws that a run makes for one purpose. `key` is two words from `key_of`.

    With keys `[runs, 2]`, its tensors have an axis of runs after that of the generations.
    """

    def __init__(self, key: Tensor, purpose: str, seed: int | None = None, dtype: torch.dtype = torch.float32) -> None:
        self.key, self.dtype = key ^ key_of(purpose, key.device), dtype
        self.seed = None if seed is None else stream_seed(seed, purpose)
        self.positions = _positions(key.device)
        self._widths = dict.fromkeys(KINDS, 0)
        """The most numbers of each kind that a generation has taken."""
        self._ahead = {kind: (range(0), 0, key) for kind in KINDS}

    def at(self, generation: int) -> Draws:
        return Draws(generation, partial(self._take, generation), self.seed)

    def words(self, kind: Kind, generations: range, width: int) -> Tensor:
        """`[generations, pieces, 2]`: all that their first `width` numbers depend on, apart from the position."""
        counters = torch.arange(generations.start, generations.stop, device=self.key.device).int()
        counters, key = counters.view(-1, 1, *[1] * self.key.dim()), self.key.unsqueeze(-2)
        pieces = torch.arange(KINDS.index(kind), 2 * math.ceil(width / PIECE) + 1, 2, device=self.key.device).int()
        return _mix(_mix(_mix(key + counters) ^ key.flip(-1)) + pieces[:, None])

    def numbers(self, kind: Kind, words: Tensor, start: int, stop: int) -> Tensor:
        """`[generations, stop - start]`: the numbers at those positions."""
        table = words.new_empty(*words.shape[:-2], stop - start, dtype=self.dtype)
        for piece in range(start // PIECE, math.ceil(stop / PIECE)):
            first, last = max(start, piece * PIECE), min(stop, (piece + 1) * PIECE)
            factor, offset = words[..., piece, :1] | 1, words[..., piece, 1:]
            positions = self.positions[first - piece * PIECE : last - piece * PIECE]
            table[..., first - start : last - start] = _scramble((positions * factor).add_(offset)) >> 9
        if kind == "uniform":
            return table.mul_(RESOLUTION).add_(0.5 + RESOLUTION / 2)
        return table.mul_(2 * RESOLUTION).add_(RESOLUTION).erfinv_().mul_(math.sqrt(2))

    def table(self, kind: Kind, generations: range, start: int, stop: int) -> Tensor:
        return self.numbers(kind, self.words(kind, generations, stop), start, stop)

    def _take(self, generation: int, kind: Kind, start: int, stop: int) -> Tensor:
        generations, width, numbers = self._ahead[kind]
        if generation not in generations or stop > width:
            width, self._widths[kind] = self._widths[kind], max(stop, self._widths[kind])
            if not 0 < stop <= width <= AHEAD // 2:
                return self.table(kind, range(generation, generation + 1), start, stop)[0]
            # Only generations that are read in order are worth making ahead. The dashboard may want one here and there.
            fitting = AHEAD // (width * math.prod(self.key.shape[:-1])) if generation == generations.stop else 1
            generations = range(generation, generation + max(1, min(MOST_AHEAD, fitting)))
            numbers = self.table(kind, generations, 0, width).movedim(0, -2).flatten(-2)
            self._ahead[kind] = generations, width, numbers
        return numbers.narrow_copy(-1, (generation - generations.start) * width + start, stop - start)


def stream_seed(seed: int, purpose: str) -> int:
    return int.from_bytes(blake2b(f"{seed} {purpose}".encode(), digest_size=7).digest())


def key_of(name: int | str, device: torch.device) -> Tensor:
    """Two words `[2]` that stand for a seed or a purpose."""
    digest = blake2b(str(name).encode(), digest_size=8).digest()
    return torch.tensor([int.from_bytes(digest[at : at + 4], signed=True) for at in (0, 4)]).int().to(device)


@cache
def _positions(device: torch.device) -> Tensor:
    return _mix(torch.arange(PIECE, dtype=torch.int32, device=device))


def _scramble(words: Tensor) -> Tensor:
    """In place. The high bits of the result depend on every bit. The constants are from Wellons' hash prospector."""
    words.bitwise_xor_((words >> 16).bitwise_and_(0xFFFF))  # The masks make the shifts logical. Products wrap round.
    words.mul_(0x21F0AAAD)
    words.bitwise_xor_((words >> 15).bitwise_and_(0x1FFFF))
    return words.mul_(0x735A2D97)


def _mix(words: Tensor) -> Tensor:
    """`_scramble`, after which the low bits are as good."""
    words = _scramble(words)
    return words ^ ((words >> 15) & 0x1FFFF)
