import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from everything import ALGORITHMS, DISTINCT_ALGORITHMS, assert_same, search_for, small
from torch._inductor.exc import InductorError
from torch.utils._pytree import tree_leaves, tree_map

import gaevo
from gaevo.engine import loops, schedule
from gaevo.engine.stretch import CompiledLoop

pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_step_changes_nothing_and_gives_the_same_again(algorithm):
    search = search_for(**small("adder", algorithm))
    search.advance(2)
    before = tree_map(torch.clone, search.state)
    once, twice = (search.step(search.state, *search.streams.begin(3))[0] for _ in range(2))
    assert all(map(torch.equal, tree_leaves([before, once]), tree_leaves([search.state, twice])))


@pytest.mark.parametrize(
    ("algorithm", "restart"),
    [
        ({"name": "cma"}, None),
        ({"name": "pgpe", "restart_every": 100, "half_life": 50, "optimiser.learning_rate": 0.3}, 100),
        ({"name": "ga", "restart_after": 100, "restart_gain": 1.0}, 100),
    ],
)
def test_resuming_is_exact_across_a_restart_and_as_validations_grow_rarer(evolve, algorithm, restart):
    settings = {"problem": {"name": "function", "dimensions": 2}, "algorithm": algorithm, "population": 16}
    straight = evolve(**settings, generations=400)
    median = straight.history["median"]
    restarted = int(np.argmax(median[1:] > 20 * median[:-1] + 0.1)) + 1
    assert restarted == restart if restart else restarted % 10 == 0
    folder = evolve(**settings, generations=restarted - 1).run_dir
    for generations in (restarted, restarted + 1, 400):
        resumed = gaevo.resume(folder, generations=generations)
    assert_same(resumed, straight)


def test_validations_grow_rarer_only_by_default_and_are_never_much_overdue():
    def validations(**settings):
        plan = search_for(problem="xor", **settings).schedule
        return np.array([generation for generation in range(1, 30_000) if plan.validates(generation)])

    generations = validations()
    assert generations[:16].tolist() == list(range(10, 170, 10)) and len(generations) < 150
    assert (np.diff(generations) <= np.maximum(10, generations[:-1] / 8)).all()
    assert (np.diff(validations(validate_every=7)) == 7).all()


def test_auto_leaves_short_runs_and_the_users_code_eager():
    assert search_for(problem="adder").schedule.compile_from > 10_000
    assert 10 < search_for(problem="swingup").schedule.compile_from < 200
    assert search_for(problem="adder", algorithm={"mutation": lambda x: x}).schedule.compile_from == float("inf")


def test_auto_switches_to_one_compiled_call_for_a_stretch_and_resuming_stays_exact(evolve, monkeypatch):
    calls, call = [], CompiledLoop.__call__
    monkeypatch.setattr(CompiledLoop, "__call__", lambda *arguments: calls.append(arguments[2:]) or call(*arguments))
    monkeypatch.setattr("gaevo.engine.search.LONGEST_STRETCH", 1e9)
    monkeypatch.setattr(schedule, "COMPILING", 12.5 * schedule.CALLS)
    algorithm = {"restart_after": 30, "restart_gain": 1.0}
    settings = {"problem": "function", "algorithm": {"name": "ga", **algorithm}}
    straight = evolve(**settings, generations=50)
    assert not straight.notices and straight.compile_seconds > 0
    assert calls == [(14, 7), (21, 10), (32, 9), (41, 10)]  # Generation 31 is a first one again.
    eager = evolve(**settings, generations=14, compile=False)  # After that, rounding may order clones otherwise.
    for column in ("best", "median", "worst", "evaluations"):
        assert straight.history[column][:14] == pytest.approx(eager.history[column], rel=1e-3)

    folder = evolve(**settings, generations=12).run_dir
    for generations in (13, 14, 25, 30, 31, 50):
        resumed = gaevo.resume(folder, generations=generations)
    assert_same(resumed, straight)
    assert_same(evolve(**settings, generations=50, callbacks=[lambda now: None]), straight)


CLASSIC_DE = {"name": "de", "base": "best", "scale": [0.5, 1], "crossover_rate": 0.7}  # It draws no normal numbers.


def test_a_loop_draws_what_its_step_does_and_scores_survivors_in_its_one_block(monkeypatch):
    """With no compiler, the loop's body is run as it is."""

    def uncompiled(condition, body, *example):
        def run(carried, *given, turns):
            while condition(carried, *given):
                carried = body(carried, *given)
            return carried

        return run

    eager, looped = (
        search_for(problem="adder", algorithm=CLASSIC_DE, population=16, block=32 - 16 * x, compile=x)
        for x in (False, True)
    )
    monkeypatch.setattr(looped.compiler, "loop", uncompiled)
    for search in (eager, looped):
        search.advance()
        search.streams.breeding.at(1).normal(100_000)
        search.advance(5)
    assert len(looped.stretch[-1].costs) == 5 and looped._loop.widths[looped.streams.breeding]["normal"] == 0
    torch.testing.assert_close(looped.state, eager.state)


def test_an_episode_is_one_compiled_loop_that_agrees_with_eager_code():
    search = search_for(**small("cartpole"))
    genomes, cases = search.restarts.initial(0)(44), search.problem.draw_cases(44, search.streams.cases.at(7))
    eager = search.problem.score(genomes, cases).score
    search.problem.compile_itself(search.compiler)
    compiled = search.problem.score(genomes, cases).score
    assert not search.problem.warnings and not search.compiler.graphs and search.compiler.seconds > 0
    assert (compiled == eager).float().mean() > 0.9 and len(eager.unique()) > 10


def test_in_several_blocks_each_is_compiled_and_gives_the_same_costs():
    eager, compiled = (
        search_for(problem="function", algorithm="simple_ga", block=64, compile=x) for x in (False, True)
    )
    for search in (eager, compiled):
        for _ in range(4):
            search.advance()
    assert compiled.compiler.graphs == 1
    assert torch.allclose(eager.state.costs, compiled.state.costs, rtol=1e-3)


# Tracing is slow. scripts/check_compiled.py resumes the others too.
@pytest.mark.parametrize("algorithm", sorted({*DISTINCT_ALGORITHMS} - {"ars", "snes", "pgpe", "nsga2", "ga"}))
def test_tracing_a_resumed_run_leaves_nothing_behind(evolve, monkeypatch, algorithm):
    """What is worked out on first use, and kept, may then be first used by the trace."""

    def no_compiler(*arguments):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr("gaevo.engine.loops._build", no_compiler)
    monkeypatch.setattr("gaevo.engine.loops._cache", Path)
    settings = small("adder", algorithm)
    resumed = gaevo.resume(evolve(**settings | {"compile": True}, generations=5).run_dir, generations=42)
    assert torch.equal(resumed.population, evolve(**settings | {"compile": False}, generations=42).population)
    assert len(resumed.notices) == 1 and "goes on eagerly" in resumed.notices[0]


@pytest.mark.parametrize("block", [None, 64])
def test_ctrl_c_while_compiling_stops_before_anything_is_run_in_another_way(evolve, monkeypatch, block):
    def killed(*arguments):
        signal.raise_signal(signal.SIGINT)
        raise InductorError(RuntimeError("killed"), None)

    monkeypatch.setattr("gaevo.engine.loops._build", killed)
    monkeypatch.setattr("gaevo.engine.loops._cache", Path)
    monkeypatch.setattr("torch._inductor.compile", killed)
    with pytest.raises(KeyboardInterrupt):
        evolve("function", compile=True, block=block, run_dir="stopped")
    resumed = gaevo.resume("stopped", generations=1)
    assert resumed.generations == 1 and not resumed.notices


def test_a_fused_body_gives_what_the_body_gives_and_an_unknown_option_is_left_out(monkeypatch):
    def body(carried, step):
        return {"total": carried["total"] + step.sum()}

    monkeypatch.setitem(loops.OPTIONS, "an_option_of_another_release", True)
    arguments = {"total": torch.ones(())}, torch.arange(4.0)
    assert loops.compiled_body(body, *arguments, is_trusted=True)(*arguments) == {"total": 7}
