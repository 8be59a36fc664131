"""Which searches are stepped together, and for how long. What turns out not to batch is left to go alone."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gaevo.core import devices
from gaevo.core.devices import block_floats
from gaevo.core.errors import in_one_line
from gaevo.core.run_axis import RunAxis, stacked
from gaevo.core.state import are_identical, shapes_of
from gaevo.engine.lockstep import Lockstep, warn_all
from gaevo.engine.merging import floats_in, merged
from gaevo.engine.search import Search
from gaevo.engine.step import RunState
from gaevo.engine.stopping import Stopping
from gaevo.engine.stretch import Statistics
from gaevo.problems.budget import Halt

Method = Callable[[Any, Tensor], Tensor]
Stretches = dict[Search, tuple[RunState, list[Statistics]]]

MOST_KEPT = 2**28  # Numbers that the runs of a batch keep between generations, data included.
MEMORY_MARGIN = 16  # Free memory must be this many times that, for copies and for other workers.
LONGEST_STRETCH = 0.5  # Seconds, so that signals are seen.
CHECKED = 2  # Generations in which one run is compared with the same run alone. The second is the first to be bred.
FEWEST = 4  # Runs whose validation gains by being batched.


def most_runs(search: Search, stopping: Stopping, device: torch.device) -> int:
    """How many runs such as this one suit a batch on that device: those that make one block."""
    problem, algorithm, work = search.problem, search.algorithm, search.problem.workload
    if search.users_code or work.on_host or algorithm.on_host or algorithm.has_run_axis:
        return 1
    if device.type == "cpu" and _gains_more_by_compiling(search, stopping):
        return 1
    rows = min(search.scorer.block_size_on(device), block_floats(device) // problem.space.size)
    kept = min(MOST_KEPT, devices.free_bytes(search.streams.device) // 4 // MEMORY_MARGIN)
    return max(1, min(rows // algorithm.size, kept // (algorithm.floats + floats_in(problem) + 1)))


def _gains_more_by_compiling(search: Search, stopping: Stopping) -> bool:
    """Compiled, the episodes of one run keep a CPU busy."""
    compile_from = search.schedule.compile_from
    is_long = stopping.stop_at is None and (stopping.generations or math.inf) > 2 * compile_from
    return search.problem.workload.steps > 1 and (is_long or compile_from == 1)


class Company(IntEnum):
    """Whom a search may be stepped with. Each time that fails, it drops by one."""

    NOBODY = 0
    SAME_VARIANT = 1
    EVERYONE = 2


class Batch:
    """Searches that have the same shapes. Their `kin` are those with which they are still stepped."""

    def __init__(self, variants: Mapping[Search, Hashable]) -> None:
        """Searches of the same variant differ only in their seed."""
        numbers = {variant: number for number, variant in enumerate(variants.values())}  # Those are quicker to compare.
        self._variants = {search: numbers[variant] for search, variant in variants.items()}
        self._company = dict.fromkeys(variants, Company.EVERYONE if len(numbers) > 1 else Company.SAME_VARIANT)
        self._unchecked = dict.fromkeys(variants, CHECKED)
        self._pace = 1e-9  # Seconds a generation.
        self._locksteps: dict[Hashable, Lockstep] = {}

    def next_group(self, searches: Sequence[Search]) -> list[Search]:
        """It begins with the hindmost, so that runs which were resumed from other generations catch up."""
        leader = min(searches, key=lambda search: search.generation)
        return [search for search in self._kin(leader, searches) if search.generation == leader.generation]

    def advance(self, group: Sequence[Search], count: int, everyone: Sequence[Search]) -> bool:
        """Give the `group` a stretch of up to `count` generations, and each its share of the time.

        False says that nothing has changed, and that the group, which may have been split up, has yet to go on.
        """
        kin, generation, began = self._kin(group[0], everyone), group[0].generation, time.perf_counter()
        leads = [search.generation - generation for search in kin if search.generation > generation]
        is_trial = any(self._unchecked[search] for search in group)
        count = 1 if is_trial else max(1, min(count, int(LONGEST_STRETCH / self._pace), *leads))
        try:
            states = {search: search.prepared() for search in group}
            results, compiling = self._stretches(states, count, kin)
            if is_trial:
                _require_same_alone(group[-1], states[group[-1]], results[group[-1]][0])
        except Halt:  # A signal has stopped the compiler.
            return False
        except Exception as error:  # Alone, each run either goes on or fails by itself.
            self._split(kin, error)
            return False
        seconds = max(1e-9, time.perf_counter() - began - compiling)
        for search, (state, stretch) in results.items():
            search.take(state, stretch, seconds / len(group), compiling / len(group))
            self._unchecked[search] = max(0, self._unchecked[search] - 1)
        self._pace = seconds / (group[0].generation - generation)
        return True

    def goes_alone(self, group: Sequence[Search]) -> bool:
        search = group[0]
        if self._kinship(search) is search:
            return True
        return len(group) == 1 and (len(self._variants) == 1 or search.schedule.compile_from != 1)

    def worth_batching(self, searches: Sequence[Search]) -> Sequence[Search]:
        """The `searches` if their validations are small enough to be batched, and otherwise none."""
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

    def _stretches(
        self, states: Mapping[Search, RunState], count: int, kin: Sequence[Search]
    ) -> tuple[Stretches, float]:
        """Those from the `states`, and the seconds that went on compiling."""
        results: Stretches = {}
        by_shape, compiling = _grouped(states, lambda search: shapes_of(states[search])), 0.0
        count = count if len(by_shape) == 1 else 1  # A restarted population has other shapes for one generation.
        for alike in by_shape:
            lockstep = self._lockstep(alike, kin)
            before = lockstep.compiler.seconds
            results |= lockstep.stretch({search: states[search] for search in alike}, count)
            compiling += lockstep.compiler.seconds - before
        return results, compiling

    def _split(self, kin: Sequence[Search], error: Exception) -> None:
        self._locksteps = {}
        for search in kin:
            self._company[search], self._unchecked[search] = Company(self._company[search] - 1), CHECKED
        if self._company[kin[0]] == Company.NOBODY:
            warn_all(kin, f"These jobs cannot be stepped together, so each goes on by itself. {in_one_line(error)}")

    def _kinship(self, search: Search) -> Hashable:
        """Kin have the same. Once `compile=auto` compiles, a run goes alone, and so stays the run that it is alone."""
        company = self._company[search]
        if company == Company.NOBODY or 1 < search.schedule.compile_from <= search.generation:
            return search
        variant = self._variants[search] if company == Company.SAME_VARIANT else None
        return variant, search.streams.device, search.problem.space.size

    def _kin(self, search: Search, searches: Sequence[Search]) -> list[Search]:
        kinship = self._kinship(search)
        return [other for other in searches if self._kinship(other) == kinship]

    def _lockstep(self, alike: Sequence[Search], kin: Sequence[Search]) -> Lockstep:
        """One that compiles has a place for each of the `kin`.

        When half of them have left, and their places have wasted the time that compiling takes, a smaller one is made.
        """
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
