"""These need a GPU, and are skipped without one: pytest -m cuda."""

import pytest
import torch
from everything import ALGORITHMS, ON_THE_HOST, PROBLEMS, passed_again, search_for, small

import gaevo

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
CUDA = torch.device("cuda")


@pytest.mark.parametrize("problem", ["adder", "function", "mnist", "table", "tictactoe"])
def test_the_gpu_scores_as_the_cpu_does(problem):
    here, there = search_for(**small(problem)), search_for(CUDA, **small(problem))
    genomes, cases = here.restarts.initial(0)(16), here.problem.draw_cases(16, here.streams.cases.at(1))
    scores = there.problem.score(genomes.to(CUDA), tuple(tensor.to(CUDA) for tensor in cases))
    assert torch.allclose(scores.cpu(), here.problem.score(genomes, cases), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_resuming_on_the_gpu_is_bit_identical(evolve, short_episodes, problem):
    keywords = small(problem) | {"device": "cuda"}
    resumed = gaevo.resume(evolve(**keywords, generations=4).run_dir, generations=7, **passed_again(keywords))
    assert torch.equal(resumed.population, evolve(**keywords, generations=7).population)


@pytest.mark.parametrize(
    ("problem", "algorithm"),
    [*(("adder", name) for name in ALGORITHMS), *((name, None) for name in PROBLEMS if name not in ON_THE_HOST)],
)
def test_a_generation_never_waits_for_the_gpu(short_episodes, problem, algorithm):
    search = search_for(CUDA, **small(problem, algorithm))
    search.advance(2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        search.step(search.state, *search.streams.begin(3))
    finally:
        torch.cuda.set_sync_debug_mode("default")
