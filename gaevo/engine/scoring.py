"""Breeds and scores offspring block by block, so that memory is bounded and a block stays in cache."""

import math
import sys
from copy import copy
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from gaevo.algorithms.base import Algorithm, Proposal, State
from gaevo.core.answer import Evaluation
from gaevo.core.devices import block_floats, require_memory
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import Details, details_of, place_details, with_details
from gaevo.core.low_rank import as_genomes
from gaevo.core.offspring import Offspring, as_offspring
from gaevo.core.space import LARGE
from gaevo.core.state import on_cpu
from gaevo.core.tracing import is_compiling, is_transformed, materialised
from gaevo.engine.ranks import Ranks
from gaevo.problems.base import Cases, Problem

WEIGHTS_PER_FLOAT = 8  # A module's, for each number that a block's largest tensor may hold.


class Scorer:
    def __init__(self, problem: Problem, algorithm: Algorithm, ranks: Ranks, block: int | None, precision: str) -> None:
        device, population, work = problem.space.device, algorithm.size, problem.workload
        floats = max(algorithm.row_size if work.takes_low_rank else problem.space.size, work.footprint)
        self.problem, self.ranks = problem, ranks
        self.dtype = problem.space.dtype if precision == "float32" else getattr(torch, precision)
        if precision != "float32" and (work.trained_weights or not problem.model):
            raise GaevoError(f"precision={precision} is for scoring evolved weights, and this problem has none.")
        # Block size changes rounding, so it depends on shapes and the device alone.
        self.block, self.floats = block, floats
        self.block_size = self.block_size_on(device)
        self.least_blocks = ranks.size if (work.divisible or device.type == "cuda") and not block else 1
        whole = population * (work.footprint * work.own_cases + 4 * work.trained_weights)
        scoring = 4 * min(self.block_size, population) * floats + whole
        require_memory(scoring, device, "scoring", "Lower problem.batch or model.hidden.")
        require_memory(scoring + algorithm.floats, device, "the population and its scoring", "Lower population.")
        self.keeps_genomes, self.score_block = algorithm.keeps_genomes or work.trained_weights > 0, score_block
        self.has_details = bool(problem.budget) or algorithm.reads_descriptors
        self._no_genomes = torch.empty(0, problem.space.size, dtype=problem.space.dtype, device=device)
        self._buffers: list[Tensor] = []
        # Freeing one large allocation teaches glibc to keep that much. Otherwise it hands each
        # block's memory back to the system, and faulting it in again can triple a generation's time.
        torch.empty(2**25 - 2**16, dtype=torch.uint8, device="cpu")

    def __call__(self, proposal: Proposal, cases: Cases, state: State) -> tuple[Tensor, Evaluation]:
        """The genomes, or no rows if the algorithm keeps none, and the evaluation of those that need one."""
        problem, ranks, offspring, count = self.problem, self.ranks, proposal.offspring, proposal.scored
        if count <= self.block_size and ranks.size == 1:
            made = _made(offspring) if isinstance(offspring, Offspring) else materialised(offspring)
            evaluation = self.score_block(problem, made[:count] if proposal.unscored else made, None, cases, self.dtype)
            return as_genomes(made) if self.keeps_genomes else self._no_genomes, evaluation
        out = self._buffer(len(offspring), state) if self.keeps_genomes and isinstance(offspring, Offspring) else None
        # Made first and filled: small tensors kept from each block would split up the memory that the next one needs.
        # Each rank leaves zeros in the others' rows, so their sum is exact.
        scores = self._no_genomes.new_zeros(problem.shape_of_scores(count), dtype=problem.workload.dtype)
        weights = scores.new_zeros(count, width) if (width := problem.workload.trained_weights) else None
        shapes = problem.workload.tallies
        tallies = {name: scores.new_zeros(count, *shape, dtype=torch.float64) for name, shape in shapes.items()}
        parts: list[tuple[slice, Any]] = []
        for turn, rows in enumerate([*self.blocks(count), slice(count, None)]):
            block, own_out = as_offspring(offspring).part(rows), None if out is None else out[rows]
            if turn % ranks.size == ranks.rank and rows.start < count:
                own = tuple(tensor[rows] for tensor in cases) if problem.workload.own_cases else cases
                evaluation = self.score_block(problem, block, own_out, own, self.dtype)
                scores[rows] = evaluation.score
                if weights is not None and evaluation.trained_weights is not None:
                    weights[rows] = evaluation.trained_weights
                for name, values in (evaluation.tallies or {}).items():
                    tallies[name][rows] = values
                if details := details_of(evaluation):
                    parts.append((rows, on_cpu(details) if ranks.size > 1 else details))
            elif own_out is not None and len(own_out):
                own_out.copy_(as_genomes(block.make()))
        genomes = offspring if isinstance(offspring, Tensor) else self._no_genomes if out is None else out
        whole: Details = {}
        for rows, part in chain(*ranks.all_gather(parts)) if self.has_details else ():
            place_details(whole, count, rows, part)
        evaluation = with_details(ranks.all_reduce(scores), whole)
        evaluation = evaluation._replace(tallies={name: ranks.all_reduce(x) for name, x in tallies.items()} or None)
        return genomes, evaluation._replace(trained_weights=None if weights is None else ranks.all_reduce(weights))

    def block_size_on(self, device: torch.device) -> int:
        """A block reads all of a module's weights, and for a large one it takes more individuals to repay that."""
        shared = self.problem.model.shared_weights if self.problem.model else 0
        fitting = max(block_floats(device), shared // WEIGHTS_PER_FLOAT) // self.floats
        return self.block or max(1 if self.floats > LARGE else 4, fitting // 4 * 4)

    def in_one_block(self) -> "Scorer":
        """For a compiled loop, in which survivors that are scored again join the block of the children."""
        scorer = copy(self)
        scorer.block_size = sys.maxsize
        return scorer

    def whole(self, proposal: Proposal) -> Tensor:
        """The genomes as `__call__` gives them, with no scoring."""
        return as_offspring(proposal.offspring).make() if self.keeps_genomes else self._no_genomes

    def blocks(self, count: int) -> list[slice]:
        """Equal ones, and where they are large in multiples of four, so that threads share them evenly."""
        size = math.ceil(count / max(self.least_blocks, math.ceil(count / self.block_size)))
        size = min(self.block_size, math.ceil(size / 4) * 4) if self.least_blocks == 1 else size
        return [slice(start, min(count, start + size)) for start in range(0, count, size)]

    def _buffer(self, rows: int, state: State) -> Tensor:
        """Room for the next genomes that the `state` does not hold. New memory would have to be faulted in."""
        held = {tensor.untyped_storage().data_ptr() for tensor in state.values()}
        self._buffers = [buffer for buffer in self._buffers if len(buffer) == rows]
        if all(buffer.data_ptr() in held for buffer in self._buffers):
            with torch.inference_mode(False):  # Later generations may run outside it, and still write here.
                self._buffers.append(self._no_genomes.new_empty(rows, self.problem.space.size))
        return next(buffer for buffer in self._buffers if buffer.data_ptr() not in held)


def score_block(problem: Problem, block: Any, out: Tensor | None, cases: Cases, dtype: torch.dtype) -> Evaluation:
    """The evaluation of `block`, which is offspring, or made already. Its genomes are left in `out`."""
    genomes: Any = _made(block, None if is_compiling() else out) if isinstance(block, Offspring) else block
    if out is not None and genomes is not out:
        out.copy_(as_genomes(genomes))
    genomes = genomes if problem.workload.takes_low_rank else as_genomes(genomes)
    genomes = genomes if dtype == problem.space.dtype else genomes.to(dtype)
    before = _versions(genomes, cases)
    result = problem.score(genomes, cases)
    if _versions(genomes, cases) != before:
        raise GaevoError("the problem's score changes its genomes or cases in place. Write x = x - 1 for x -= 1.")
    evaluation = problem.checked(result, len(block))
    return evaluation._replace(score=evaluation.score.type(problem.workload.dtype))


def _made(offspring: Offspring, out: Tensor | None = None) -> Any:
    made = offspring.make(out)
    return materialised(made) if isinstance(made, Tensor) else made


def _versions(genomes: object, cases: Cases) -> list[int]:
    """How often each tensor has been written to. The user's code never runs in inference mode, which does not count."""
    if is_transformed() or torch.is_inference_mode_enabled():
        return []
    return [x._version for x in (genomes, *cases) if isinstance(x, Tensor) and not x.is_inference()]
