from pathlib import Path

import pytest
import torch

import gaevo


def halve(children, *, factor=0.5):
    return children.mul_(factor)


def ones(count, *, space):
    return torch.ones(count, space.size)


def test_own_functions_do_the_breeding(evolve):
    algorithm = {"name": "simple_ga", "mutation": {"name": halve, "factor": 0.25}}
    result = evolve("function", algorithm=algorithm, init=ones, generations=3)
    assert result.population.unique().tolist() == [1 / 16]


def test_own_operator_by_dotted_path(command):
    Path("all_sevens.py").write_text("def fill(children, value=0):\n    return children.fill_(value)\n")
    own = "algorithm/mutation=all_sevens.fill"
    command("algorithm=simple_ga", own, "algorithm.mutation.value=7", "generations=2", "hydra.run.dir=run")
    assert gaevo.resume("run", algorithm={"mutation": "all_sevens.fill"}).population.unique().tolist() == [7]


def test_a_result_of_the_wrong_shape_is_named(evolve):
    with pytest.raises(gaevo.GaevoError, match=r"algorithm.mutation must return .* \[224, 105\]"):
        evolve("adder", algorithm={"mutation": lambda children: children[0]})
