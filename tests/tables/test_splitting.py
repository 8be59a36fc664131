import numpy as np
import torch
from everything import search_for
from orders import orders

from gaevo.tables.splitting import at_random


def test_classes_are_shared_out_alike_and_a_rare_one_is_trained_on():
    strata = np.repeat([0, 1, 2], [800, 200, 1])
    parts = at_random(strata, 0.15, 0.2, seed=0)
    assert sorted(np.concatenate(parts)) == list(range(1001)) and 1000 in parts[0]
    assert np.allclose([np.bincount(strata[part])[:2] for part in parts], [[520, 130], [120, 30], [160, 40]], atol=1)


def parts_of(column, **settings):
    """The values of `column` in each part, carried there as an extra column."""
    metric = {"metric": lambda chances, labels, extra: chances[:, 0, 0], "maximise": True, "extra": "carried"}
    frame = orders().assign(carried=column)
    problem = search_for(problem={"name": "table", "data": frame, "target": "size", **metric, **settings}).problem
    return [set(part[2].tolist()) for part in (problem.training, problem.validation, problem.testing)]


def test_time_puts_the_latest_rows_in_the_test():
    training, validation, test = parts_of(orders()["day"].dt.day_of_year, time="day")
    assert max(training) < min(validation) and max(validation) < min(test)


def test_a_group_stays_together():
    parts = parts_of(orders()["items"] % 12, group="carried")
    assert sum(map(len, parts)) == len(set.union(*parts)) == 12


def test_the_split_has_its_own_seed_and_nothing_is_learnt_from_the_test_rows():
    table = {"name": "table", "data": orders(), "target": "size"}
    one, other = (search_for(problem=table, seed=seed).problem for seed in (1, 2))
    assert one.fingerprint == other.fingerprint != search_for(problem=table | {"split_seed": 1}).problem.fingerprint
    tests = [orders(), orders().assign(amount=1e6, city="Quito")]
    one, other = (search_for(problem=table | {"test": test}).problem for test in tests)
    assert torch.equal(one.training[0], other.training[0]) and one.metadata == other.metadata
