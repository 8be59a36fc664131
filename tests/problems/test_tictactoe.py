import io
from functools import cache

import pytest
import torch
from everything import drawn, search_for, seeded

import gaevo

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def game_tree(player, first):
    """Lost lines, and the chances of a win and of a loss against random moves, by plain recursion."""

    @cache
    def value(board, own):
        if any(sum(board[cell] for cell in line) == (-3 if own else 3) for line in LINES):
            return torch.tensor([1.0, 0, 1] if own else [0.0, 1, 0])
        cells = [cell for cell in range(9) if not board[cell]]
        if not cells:
            return torch.zeros(3)
        if own:
            move = int(player(torch.tensor([board]).float()).argmax())
            assert move in cells
            cells = [move]
        total = sum(value((*board[:cell], 1 if own else -1, *board[cell + 1 :]), not own) for cell in cells)
        return total / torch.tensor([1, len(cells), len(cells)])

    return value((0,) * 9, first)


def test_induction_sampled_games_and_the_report_agree_with_the_game_tree():
    problem = search_for(problem={"name": "tictactoe", "risk_weight": 0}).problem
    sampled = search_for(problem={"name": "tictactoe", "opponent": "sampled", "batch": 4000}).problem
    genomes = torch.randn(2, problem.space.size, generator=seeded())
    assert problem.inputs.shape[1] == 627
    games = sampled.score(genomes, sampled.draw_cases(2, drawn()))
    for genome, cost, played, objective in zip(genomes, problem.score(genomes, ()), games, problem.validate(genomes)):
        player = problem.champion(genome)
        lines, wins, losses = (game_tree(player, True) + game_tree(player, False)).tolist()
        assert cost.item() == pytest.approx(problem.loss_weight * losses - wins, rel=1e-4)
        assert abs(played - cost) < 0.5  # Three standard errors.
        assert objective == problem.test(player).objective == -lines


def test_the_player_never_loses_and_can_be_played(evolve, command, monkeypatch):
    folder = evolve("tictactoe", seed=1).run_dir
    as_x, as_o = (game_tree(gaevo.load(folder), first) for first in (True, False))
    assert as_x[0] == as_o[0] == 0 and as_x[1] >= 0.95 and as_o[1] >= 0.8
    monkeypatch.setattr("sys.stdin", io.StringIO("?\no\n\nfive\n12\n" + "".join(f" {n}.\n" * 2 for n in range(1, 10))))
    printed = command("play", folder)
    assert "is taken" in printed and printed.endswith(("A draw.\n", "The network wins.\n"))


def test_self_play_meets_past_leaders_and_resumes(evolve):
    settings = {
        "problem": {"name": "tictactoe", "opponent": "self", "batch": 32},
        "population": 16,
        "validate_every": 2,
    }
    resumed = gaevo.resume(evolve(**settings, generations=5).run_dir, generations=9)
    assert torch.equal(resumed.population, evolve(**settings, generations=9).population)
