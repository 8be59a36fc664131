import json
from pathlib import Path

import pytest


def test_a_sweep_runs_every_combination(command):
    command("-m", "problem=adder,xor", "seed=range(2)", "generations=2")
    results = [json.loads(path.read_text()) for path in Path("outputs").rglob("result.json")]
    assert len({(result["objective_name"], result["seed"]) for result in results}) == 4


def test_a_failed_job_does_not_cost_the_others(command):
    with pytest.raises(SystemExit, match="1 of"):
        command("-m", "population=-1,8", "generations=2")
    assert len(list(Path("outputs").rglob("result.json"))) == 1
