"""Breeds and scores a offspring block by block, so that memory is bounded and a block stays in cache."""

import math
from typing import Any

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm
from gaevo.core.devices import block_floats, require_memory
from gaevo.core.errors import GaevoError
from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import Offspring
from gaevo.engine.compiling import Compiler
from gaevo.engine.ranks import Ranks
from gaevo.models.base import Model
from gaevo.problems.base import Cases, Problem


class Scorer:
    def __init__(
        self,
        problem: Problem,
        algorithm: Algorithm,
        ranks: Ranks,
        *,
        block: int | None,
        compile: bool,
        precision: str,
    ) -> None:
        device, population = problem.space.device, algorithm.size
        floats = max(algorithm.row_size if problem.takes_low_rank else problem.space.size, problem.footprint)
        self.problem, self.ranks, self.dtype = problem, ranks, getattr(torch, precision)
        if precision != "float32" and (problem.carried or not isinstance(getattr(problem, "model", None), Model)):
            raise GaevoError(f"precision={precision} is for scoring evolved weights, and this problem has none.")
        # Block size changes rounding, so it depends on shapes and the device alone.
        self.most = block or max(4, block_floats(device) // floats // 4 * 4)
        self.least_blocks = ranks.size if problem.divisible and not block else 1
        whole = population * (problem.footprint * problem.own_cases + 4 * problem.carried)
        advice = "Lower problem.batch or model.hidden."
        scoring = 4 * min(self.most, population) * floats + whole
        require_memory(scoring, device, "scoring", advice)
        require_memory(scoring + algorithm.floats, device, "the population and its scoring", "Lower population.")
        self.compiler = Compiler(problem.warn)
        compile = compile and not problem.compile_itself(self.compiler)
        self._score_block = self.compiler(_score_block) if compile else _score_block
        # Freeing one large allocation teaches glibc to keep that much. Otherwise it hands each
        # block's memory back to the system, and faulting it in again can triple a generation's time.
        torch.empty(2**25 - 2**16, dtype=torch.uint8, device="cpu")

    def __call__(self, offspring: Offspring, cases: Cases) -> Tensor:
        """What `problem.score` gives, for every individual."""
        problem, ranks, count = self.problem, self.ranks, len(offspring)
        if count <= self.most and ranks.size == 1:
            return self._score_block(problem, offspring, cases, self.dtype)
        # Made first and filled: small tensors kept from each block would split up the memory that the next one needs.
        # Each rank leaves zeros in the others' rows, so their sum is exact.
        columns = 1 + len(problem.others) + (problem.space.size + problem.carried if problem.carried else 0)
        scores = torch.zeros(
            (count, columns) if problem.others else (count,), dtype=problem.dtype, device=problem.space.device
        )
        for turn, rows in enumerate(self.blocks(count)):
            if turn % ranks.size == ranks.rank:
                own = tuple(tensor[rows] for tensor in cases) if problem.own_cases else cases
                scores[rows] = self._score_block(problem, offspring.part(rows), own, self.dtype)
            else:
                offspring.part(rows).store()
        return scores if ranks.size == 1 else ranks.all_reduce(scores)

    def blocks(self, count: int) -> list[slice]:
        """Equal ones, and where they are large in multiples of four, so that threads share them evenly."""
        size = math.ceil(count / max(self.least_blocks, math.ceil(count / self.most)))
        size = min(self.most, math.ceil(size / 4) * 4) if self.least_blocks == 1 else size
        return [slice(start, start + size) for start in range(0, count, size)]


def _score_block(problem: Problem, offspring: Offspring, cases: Cases, dtype: torch.dtype) -> Tensor:
    genomes: Any = offspring.make()
    genomes = genomes if problem.takes_low_rank else as_genomes(genomes)
    scores = problem.score(genomes if dtype == torch.float32 else genomes.to(dtype), cases)
    if scores.shape[:1] != (len(offspring),) or scores.dim() != 1 + bool(problem.others):
        raise GaevoError(f"{len(offspring)} individuals need as many scores, but the shape is {list(scores.shape)}.")
    return scores.to(problem.dtype)
