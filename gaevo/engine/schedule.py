"""When to validate and when to compile. Both follow from shapes and settings alone, so resuming stays exact."""

import math
from typing import Any

from gaevo.algorithms.base import Algorithm
from gaevo.problems.base import Problem

# Rough times in seconds, of which only the ratios matter.
PRODUCT = 1e-10  # A weight times an input.
GENE = 5e-10  # Breeding one.
CALLS = 5e-4  # PyTorch's overhead in an eager generation, or in a validation.
COMPILED_CALLS = 5e-6
COMPILING = 20.0
GPU_LEAD = 200  # How many times as fast a GPU breeds and multiplies.
GPU_CALLS = 1e-4  # The kernels of a generation in a graph.
GPU_WAITS = 2e-3  # What a validation costs a GPU in kernels and in trips to the host.

FIRST_GAP = 10  # Generations between two validations.
MOST_DOUBLINGS = 7
LATENESS = 1 / 8  # The gap is never more than this share of the generations so far.
VALIDATION_SHARE = 0.05  # Of the time. Once validation takes less, the gap grows no further.


class Schedule:
    def __init__(self, problem: Problem, algorithm: Algorithm, validate_every: Any, compile: Any) -> None:
        """`validate_every` and `compile` are the settings, either of which may be "auto"."""
        work, genes = problem.workload, problem.space.size
        is_cpu = problem.space.device.type == "cpu"
        lead, calls, waits = (1, COMPILED_CALLS, CALLS) if is_cpu else (GPU_LEAD, GPU_CALLS * work.steps, GPU_WAITS)
        generation = self.generation = calls + algorithm.size * genes * (GENE + work.cases * PRODUCT) / lead
        """Roughly how many seconds one takes, compiled."""
        validation = waits + 8 * genes * work.validation_cases * PRODUCT / lead
        usual_gap = 1 if problem.allowance else FIRST_GAP  # An allowance puts off what it cannot pay for.
        self.gap = 1 if work.trained_weights else usual_gap if validate_every == "auto" else validate_every
        self.doublings = 0
        if validate_every == "auto" and work.cases and not work.trained_weights:
            wanted = math.ceil(math.log2(validation / (VALIDATION_SHARE * generation * FIRST_GAP)))
            self.doublings = max(0, min(MOST_DOUBLINGS, wanted))
        # Compiling waits until running eagerly has lost as much time as that will take, and a planned run is over.
        loss = CALLS * max(1, work.steps / 2) + generation / 5
        repaid_from = max(math.ceil(COMPILING / loss), problem.generations or 0)
        self.compile_from = repaid_from if compile == "auto" else 1 if compile else math.inf
        """How many generations run eagerly."""

    def until_validation(self, generation: int) -> int:
        """How many more generations there are to the next one."""
        allowed = int(LATENESS * generation / self.gap).bit_length() - 1
        gap = self.gap << max(0, min(self.doublings, allowed))
        return gap - generation % gap

    def validates(self, generation: int) -> bool:
        return not generation or self.until_validation(generation - 1) == 1
