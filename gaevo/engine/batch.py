"""Which searches are stepped together, and for how long. What turns out not to batch is left to go alone."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gaevo.core.devices import block_floats
from gaevo.core.run_axis import RunAxis, stacked
from gaevo.core.state import are_identical, shapes_of
from gaevo.engine.lockstep import Lockstep
from gaevo.engine.merging import floats_in, merged
from gaevo.engine.search import Search
from gaevo.engine.step import RunState
from gaevo.engine.stopping import Stopping
from gaevo.engine.stretch import Statistics
from gaevo.problems.budget import Halt

Method = Callable[[Any, Tensor], Tensor]

MOST_KEPT = 2**28  # Numbers that the runs of a batch keep between generations, data included.
LONGEST_STRETCH = 0.5  # Seconds, so that signals are seen.
CHECKED = 2  # Generations in which one run is compared with the same run alone. The second is the first to be bred.
FEWEST = 4  # Runs whose validation gains by being batched.


def most_runs(search: Search, stopping: Stopping, device: torch.device) -> int:
    """How many runs such as this one suit a batch on that device: those that make one block."""
    problem, algorithm, work = search.problem, search.algorithm, search.problem.workload
    if search.users_code or work.on_host or algorithm.islands > 1:
        return 1
    if device.type == "cpu" and _gains_more_by_compiling(search, stopping):
        return 1
    in_a_block = block_floats(device) // (algorithm.size * max(problem.space.size, work.footprint))
    if search.scorer.block_size < 2 * algorithm.size:  # Alone, survivors that are scored again make a second block.
        return 1
    return max(1, min(in_a_block, MOST_KEPT // (algorithm.floats + floats_in(problem) + 1)))


def _gains_more_by_compiling(search: Search, stopping: Stopping) -> bool:
    """Compiled, the episodes of one run keep a CPU busy."""
    compile_from = search.schedule.compile_from
    is_long = stopping.stop_at is None and (stopping.generations or math.inf) > 2 * compile_from
    return search.problem.workload.steps > 1 and (is_long or compile_from == 1)


class Batch:
    """Searches that have the same shapes. If they cannot be stepped together, those of one variant may still be."""

    def __init__(self, variants: Mapping[Search, Hashable]) -> None:
        """Searches of the same variant differ only in their seed."""
        self._kinships = {search: [None, variant] for search, variant in variants.items()}
        self._unchecked = dict.fromkeys(variants, CHECKED)
        self._pace = 0.0
        self._locksteps: dict[Hashable, Lockstep] = {}

    def next_group(self, searches: Sequence[Search]) -> list[Search]:
        """It begins with the hindmost, so that runs which were resumed from other generations catch up."""
        leader = min(searches, key=lambda search: search.generation)
        return [search for search in self._kin(leader, searches) if search.generation == leader.generation]

    def advance(self, group: Sequence[Search], count: int, everyone: Sequence[Search]) -> bool:
        """Give the `group` a stretch of up to `count` generations, and each its share of the time.

        False says that nothing has changed, and that the group, which may have been split up, has yet to go on.
        """
        kin, began = self._kin(group[0], everyone), time.perf_counter()
        ahead = [search.generation - group[0].generation for search in kin if search not in group]
        is_trial = any(self._unchecked[search] for search in group)
        count = 1 if is_trial else max(1, min(count, int(LONGEST_STRETCH / (self._pace or 1e-9)), *ahead))
        compiling, results = 0.0, dict[Search, tuple[RunState, list[Statistics]]]()
        try:
            states = {search: search.prepared() for search in group}
            # A population that has just been restarted has other shapes, for one generation.
            for alike in (sets := _grouped(group, lambda search: shapes_of(states[search]))):
                lockstep = self._lockstep(alike, kin)
                compiling -= lockstep.compiler.seconds
                results |= lockstep.stretch({search: states[search] for search in alike}, 1 if sets[1:] else count)
                compiling += lockstep.compiler.seconds
            if is_trial:
                _require_same_alone(group[-1], states[group[-1]], results[group[-1]][0])
        except Halt:  # A signal has stopped the compiler.
            return False
        except Exception:  # Alone, each run either goes on or fails by itself.
            for search in kin:
                self._kinships[search], self._unchecked[search] = self._kinships[search][1:], CHECKED
            self._locksteps = {}
            return False
        seconds = time.perf_counter() - began - compiling
        for search, (state, stretch) in results.items():
            search.take(state, stretch, seconds / len(group), compiling / len(group))
            self._unchecked[search] = max(0, self._unchecked[search] - 1)
        self._pace = seconds / sum(len(statistics.failures) for statistics in stretch)
        return True

    def goes_alone(self, group: Sequence[Search]) -> bool:
        search = group[0]
        if self._kinship(search) is search:
            return True
        return len(group) == 1 and (len(self._kinships) == 1 or search.schedule.compile_from != 1)

    def worth_batching(self, searches: Sequence[Search]) -> Sequence[Search]:
        """Those whose validation might be, so that no other has to name its contenders twice."""
        return searches if len(searches) >= FEWEST and _validated_at_once(searches[0], 1) >= FEWEST else []

    def held_out(self, method: Method, genomes: Mapping[Search, Tensor], is_timed: bool) -> dict[Search, Tensor]:
        """`method(problem, genomes)`, which is a validation or the test, for those searches that gain by batching it.

        If it `is_timed`, each is charged its share.
        """
        results: dict[Search, Tensor] = {}
        for alike in _grouped(genomes, lambda search: (self._kinship(search), genomes[search].shape)):
            at_once = _validated_at_once(alike[0], len(genomes[alike[0]]))
            for some in (alike[first : first + at_once] for first in range(0, len(alike), at_once)):
                began = time.perf_counter()
                results |= _over_problems(method, {s: genomes[s] for s in some}) if len(some) >= FEWEST else {}
                share = (time.perf_counter() - began) / len(some)
                for search in some if is_timed else ():
                    search.seconds += share
        return results

    def _kinship(self, search: Search) -> Hashable:
        """Once `compile=auto` compiles, a run goes alone, and so stays the run that it would have been alone."""
        is_alone = not self._kinships[search] or 1 < search.schedule.compile_from <= search.generation
        return search if is_alone else (self._kinships[search][0], search.streams.device, search.problem.space.size)

    def _kin(self, search: Search, searches: Sequence[Search]) -> list[Search]:
        kinship = self._kinship(search)
        return [other for other in searches if self._kinship(other) == kinship]

    def _lockstep(self, alike: Sequence[Search], kin: Sequence[Search]) -> Lockstep:
        """One that compiles has room for all the `kin`. It is kept until its idle places have cost as much as that."""
        schedule, key = alike[0].schedule, self._kinship(alike[0])
        lockstep = self._locksteps.get(key)
        if schedule.compile_from != 1:
            if not lockstep or lockstep.searches != alike:
                lockstep = Lockstep(alike)
        elif not lockstep or (
            2 * len(kin) <= len(lockstep.searches) and lockstep.idle * schedule.generation >= lockstep.compiler.cost
        ):
            lockstep = Lockstep(kin)
        self._locksteps[key] = lockstep
        return lockstep


def _validated_at_once(search: Search, genomes: int) -> int:
    """How many runs, with that many `genomes` each, make one block."""
    problem, work = search.problem, search.problem.workload
    footprint = problem.model.width * work.validation_cases // work.steps if problem.model else 0
    return max(1, block_floats(search.streams.device) // (genomes * max(footprint, problem.space.size)))


def _over_problems(method: Method, genomes: Mapping[Search, Tensor]) -> dict[Search, Tensor]:
    searches = list(genomes)
    try:
        with torch.inference_mode():
            axis = RunAxis(len(searches), is_exact=searches[0].streams.device.type == "cpu")
            problem = merged([search.problem for search in searches])
            return dict(zip(searches, axis.over(partial(method, problem), stacked(list(genomes.values()))).cpu()))
    except Exception:  # Each then does its own.
        return {}


def _require_same_alone(search: Search, before: RunState, after: RunState) -> None:
    """Only eager code on the CPU promises that."""
    if search.streams.device.type == "cpu" and search.generation < search.schedule.compile_from:
        with torch.inference_mode():
            alone = search.step(before, *search.streams.begin(search.generation + 1))[0]
        if not are_identical(alone, after):
            raise ValueError("a run in the batch differs from the same run alone")


def _grouped(searches: Iterable[Search], key: Callable[[Search], Any]) -> list[list[Search]]:
    groups: dict[Any, list[Search]] = {}
    for search in searches:
        groups.setdefault(key(search), []).append(search)
    return list(groups.values())
