"""Breeds and scores a brood block by block, so that memory is bounded and a block stays in cache."""

import math
from typing import Any

import torch
from torch import Tensor

from gaevo.devices import block_floats, require_memory
from gaevo.engine.compiling import Compiler
from gaevo.errors import GaevoError
from gaevo.low_rank import LowRank
from gaevo.operators.brood import Brood
from gaevo.problems.base import Cases, Problem


class Scorer:
    def __init__(self, problem: Problem, genes: int, population: int, compile: bool) -> None:
        """`genes` is how many numbers a row of the brood holds."""
        device = problem.space.device
        floats = max(genes if problem.takes_low_rank else problem.space.size, problem.footprint)
        self.problem = problem
        # Block size changes rounding, so it depends on shapes and the device alone.
        self.most = max(4, block_floats(device) // floats // 4 * 4)
        cases = population * (problem.footprint * problem.own_cases + 4 * problem.carried)
        require_memory(
            4 * min(self.most, population) * floats + cases, device, "scoring", "Lower problem.batch or model.hidden."
        )
        self.compiler = Compiler()
        whole = compile and not problem.compile_itself(self.compiler)
        self._score_block = self.compiler(_score_block) if whole else _score_block
        # Freeing one large allocation teaches glibc to keep that much. Otherwise it hands each
        # block's memory back to the system, and faulting it in again can triple a generation's time.
        torch.empty(2**25 - 2**16, dtype=torch.uint8, device="cpu")

    def __call__(self, brood: Brood, cases: Cases) -> Tensor:
        """What `problem.score` gives, for every individual."""
        problem, count = self.problem, len(brood)
        if count <= self.most:
            return self._score_block(problem, brood, cases)
        # Equal blocks, in multiples of four so that threads share them evenly.
        size = math.ceil(count / math.ceil(count / self.most) / 4) * 4
        scores = []
        for start in range(0, count, size):
            rows = slice(start, start + size)
            own = tuple(tensor[rows] for tensor in cases) if problem.own_cases else cases
            scores.append(self._score_block(problem, brood.part(rows), own))
        return torch.cat(scores)


def _score_block(problem: Problem, brood: Brood, cases: Cases) -> Tensor:
    genomes: Any = brood.make()
    if isinstance(genomes, LowRank) and not problem.takes_low_rank:
        genomes = genomes.written_out()
    scores = problem.score(genomes, cases)
    if scores.shape[:1] != (len(brood),) or scores.dim() != 1 + bool(problem.others):
        raise GaevoError(f"{len(brood)} individuals need as many scores, but the shape is {list(scores.shape)}.")
    return scores if scores.dtype == torch.float64 else scores.float()
