import math

import pytest
import torch
from everything import ALGORITHMS, ON_THE_HOST, OPERATORS, PROBLEMS, search_for, small
from torch._subclasses.fake_tensor import FakeTensorMode

from gaevo.core import devices
from gaevo.core.evaluation import Measure
from gaevo.problems.base import Report
from gaevo.problems.function import Function, sphere


class Unreliable(Function):
    """A sphere of which one score in ten is NaN or an infinity."""

    def __init__(self, device, generator, maximise):
        super().__init__(device, generator, function="sphere", dimensions=3, noise=0)
        self.fitness = self.objective = Measure("value", maximise)
        self.noisy, self.workload = True, self.workload._replace(own_cases=True)

    def draw_cases(self, count, draws):
        return (torch.tensor([math.nan, math.inf, -math.inf] + [0] * 27)[draws.integers(30, count)],)

    def score(self, genomes, cases):
        return self.validate(genomes) + cases[0]

    def validate(self, genomes):
        return 100 - sphere(genomes - 0.5) if self.fitness.maximise else sphere(genomes - 0.5)

    def test(self, champion):
        return Report(self.validate(champion[None]).item(), 0, {})


@pytest.mark.parametrize("maximise", [False, True])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_it_converges_when_a_tenth_of_the_scores_are_not_finite(evolve, algorithm, maximise):
    problem = {"name": Unreliable, "maximise": maximise}
    target = 99.99 if maximise else 0.01
    result = evolve(problem, algorithm=algorithm, population=200, stop_at=target, generations=2000)
    assert result.stop_reason == "stop_at" and sphere(result.genome[None] - 0.5) <= 0.0101
    assert result.non_finite == result.history["non_finite"].sum() == pytest.approx(result.evaluations / 10, rel=0.25)


def step_on_meta(monkeypatch, **keywords):
    """Fake `meta` tensors raise on any mix with the CPU, and on any trip to the host."""
    monkeypatch.setattr(devices, "make_generator", lambda device: torch.Generator())
    search = search_for(torch.device("meta"), **keywords)
    with FakeTensorMode(allow_non_fake_inputs=True):
        state, algorithm = search.prepared(), search.algorithm
        for generation in range(1, 4):
            state = search.step(state, *search.streams.begin(generation))[0]
        scores = search.problem.validate(algorithm.candidates(state.algorithm))
        statistics = algorithm.statistics(state.algorithm, search.streams.breeding.at(4))
        assert all(value.is_meta for value in [scores, state.costs, *statistics.values()])


@pytest.mark.parametrize("problem", [problem for problem in PROBLEMS if problem not in ON_THE_HOST])
def test_each_problem_stays_on_its_device(monkeypatch, short_episodes, problem):
    step_on_meta(monkeypatch, **small(problem))


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "portfolio"])  # That is on the host.
def test_each_algorithm_stays_on_its_device(monkeypatch, algorithm):
    step_on_meta(monkeypatch, **small("adder", algorithm))


@pytest.mark.parametrize(("group", "name"), OPERATORS)
def test_each_operator_stays_on_its_device(monkeypatch, group, name):
    step_on_meta(monkeypatch, **small("adder", {group: name, "restart_after": 2}))


@pytest.mark.parametrize(
    "mutation", [lambda children: children + torch.ones(105), lambda children: children * children.sum().item()]
)
def test_the_device_check_can_fail(monkeypatch, mutation):
    with pytest.raises(RuntimeError, match=r"(?i)device|local_scalar"):
        step_on_meta(monkeypatch, **small("adder", {"mutation": mutation}))
