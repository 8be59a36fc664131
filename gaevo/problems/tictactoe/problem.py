"""One network plays both seats. Its moves in all 627 positions are found at once, and games are then look-ups."""

from itertools import accumulate
from typing import Literal

import torch
from torch import Generator, Tensor, nn

from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.evaluation import Measure
from gaevo.core.noise import Noise
from gaevo.models.base import Model, ModelFactory
from gaevo.models.board import BoardPlayer, planes
from gaevo.problems.base import Cases, Problem, Report, Workload
from gaevo.problems.metrics import are_finite
from gaevo.problems.tictactoe.game import levels, lost, moved, walk
from gaevo.settings.kinds import NonNegative, Size

RIVALS = 16  # Past leaders that self-play meets.
HEAD_START = 0.15  # Added to O's share of wins, since O moves second.


class TicTacToe(Problem):
    """The objective is minus the lost lines while there are any; then the weaker seat's wins against random moves."""

    remembered = ("model", "rivals")
    model: Model
    fitness = Measure("cost", maximise=False)
    objective = Measure("safe win rate", maximise=True)

    def __init__(
        self,
        model: ModelFactory,
        *,
        opponent: Literal["exact", "sampled", "self"],
        batch: Size,
        loss_weight: NonNegative,
        risk_weight: NonNegative,
    ) -> None:
        self.model = model(18, 9)
        self.space, self.notices = self.model.space, self.model.notices
        self.opponent, self.batch, self.loss_weight, self.risk_weight = opponent, batch, loss_weight, risk_weight
        self.noisy, self.metadata = opponent != "exact", {"input_shape": [9], "sizes": [18, 9], "game": "tictactoe"}
        self.levels = levels(self.space.device)
        self.probabilities = [level.ways / (9 - marks) for marks, level in enumerate(self.levels)]
        boards = torch.cat([level.boards for level in self.levels])
        self.inputs, self.closed = planes(boards).T.contiguous(), torch.where(boards.T != 0, -1e30, 0).contiguous()
        self.countdown = torch.arange(9.0, 0, -1, device=self.space.device)[:, None]
        if self.noisy:
            require_memory(3 * batch * self.closed.numel(), self.space.device, "drawing games", "Lower problem.batch.")
        footprint = max(self.model.width * len(boards), batch)
        self.workload = Workload(
            footprint, len(boards), len(boards), takes_low_rank=self.model.takes_low_rank, on_host=opponent == "self"
        )
        self.rivals = boards.new_zeros(RIVALS if opponent == "self" else 0, self.space.size)

        # The same graph with one numbering throughout. The last two places, "won" and "drawn", lead to "drawn".
        self.sizes = [len(level.boards) for level in self.levels]
        children = [
            level.children + torch.where(level.children < size, start, len(boards) - size)
            for level, start, size in zip(self.levels, accumulate(self.sizes), [*self.sizes[1:], 0])
        ]
        self.children = torch.cat([*children, children[0].new_full((2, 9), len(boards) + 1)])
        self.endings = torch.tensor([[1.0, 0], [0, 0]]).to(self.space.device)  # Win and loss, by "won" and "drawn".

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        """For each game, the opponent's move in every position. Rivals draw theirs by the softmax of their scores."""
        if self.opponent == "exact":
            return ()
        noise = Noise(self.closed.numel(), draws)
        gumbel = noise.uniform(self.batch, lambda draw: draw.log_().neg_().log_().neg_())
        scores = self.closed + gumbel.unflatten(1, self.closed.shape)
        if self.opponent == "self":
            scores += self.model(self.rivals, self.inputs)[torch.arange(self.batch, device=scores.device) // 2 % RIVALS]
        return (self._best(scores),)

    def update_opponents(self, candidates: Tensor) -> None:
        if self.opponent == "self":
            self.rivals = torch.cat([self.rivals[1:], candidates[:1]])

    def score(self, genomes: Tensor, cases: Cases) -> Tensor:
        moves = self._moves(self.model(genomes, self.inputs))
        if cases:
            return self._play(moves, cases[0])
        start, everywhere = self._outcomes(moves, self.probabilities)
        wins, losses = start.sum(2).T
        return self.loss_weight * losses - wins + self.risk_weight * (everywhere[:, 1] > 0).float().mean(1)

    def validate(self, genomes: Tensor) -> Tensor:
        outputs = self.model(genomes, self.inputs)
        is_whole = are_finite(outputs)
        moves = self._moves(outputs)
        lost_lines = self._outcomes(moves, [level.ways for level in self.levels])[0][:, 1].sum(1)
        as_x, as_o = self._outcomes(moves, self.probabilities)[0][:, 0].T
        return torch.where(lost_lines > 0, -lost_lines, as_x.minimum(as_o + HEAD_START)).where(is_whole, torch.nan)

    def champion(self, genome: Tensor) -> nn.Sequential:
        return BoardPlayer(*self.model.module(genome)).eval()

    def test(self, champion: nn.Module) -> Report:
        seats = {"x": walk(champion, first=True), "o": walk(champion, first=False)}
        metrics = {f"{name}_as_{seat}": tally[name] for name in seats["x"] for seat, tally in seats.items()}
        lost_lines = metrics["lost_lines_as_x"] + metrics["lost_lines_as_o"]
        return Report(-lost_lines or min(metrics["wins_as_x"], metrics["wins_as_o"] + HEAD_START), 0.0, metrics)

    def sample(self, genome: Tensor, turn: int) -> str:
        player, generator, board = self.champion(genome), Generator().manual_seed(turn), torch.zeros(1, 9)
        seat, cells = turn // 10 % 2, list[str]()
        while not lost(board) and len(cells) < 9:
            scores = player(board) if len(cells) % 2 == seat else torch.rand(9, generator=generator) - 2 * board.abs()
            board = moved(board, cell := scores.argmax(1))
            cells.append(f"{'XO'[len(cells) % 2]}{int(cell) + 1}")
        ending = "a draw" if not lost(board) else "a loss" if len(cells) % 2 == seat else "a win"
        return f"{ending} as {'XO'[seat]} against random moves: {' '.join(cells)}"

    def _moves(self, outputs: Tensor) -> Tensor:
        """Each network's move in each position, `[P, positions]`. Even a broken network's is legal."""
        return self._best(outputs.nan_to_num_(0, 1e20, -1e20).add_(self.closed))

    def _best(self, scores: Tensor) -> Tensor:
        """The first cell that has the highest score. Unlike `argmax`, these steps all vectorise."""
        return 9 - scores.ge_(scores.amax(1, keepdim=True)).mul_(self.countdown).amax(1).long()

    def _outcomes(self, moves: Tensor, replies: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Wins and losses by backward induction: `[P, 2, seats]` from the start, and `[P, 2, positions]` to move.

        `replies` weigh the opponent's moves: by chance for probabilities, or by 1 to count lines.
        """
        after_own, after_theirs = (ends.expand(len(moves), 2, 2) for ends in (self.endings, self.endings.flip(0)))
        own_turn = their_turn = after_own[:, :, :0]
        everywhere = []
        for level, own, weights in zip(self.levels[::-1], moves.split(self.sizes, 1)[::-1], replies[::-1]):
            places = level.children.T.gather(0, own)[:, None].expand(-1, 2, -1)
            own_turn, their_turn = (
                torch.cat([their_turn, after_own], 2).gather(2, places),
                torch.cat([own_turn, after_theirs], 2) @ weights,
            )
            everywhere.append(own_turn)
        return torch.cat([own_turn, their_turn], 2), torch.cat(everywhere, 2)

    def _play(self, moves: Tensor, opponents: Tensor) -> Tensor:
        """The cost of games against `opponents` `[games, positions]`, which take each seat in turn."""
        games, won = torch.arange(self.batch, device=moves.device), moves.shape[1]
        places, costs = moves.new_zeros(len(moves), self.batch), []
        for turn in range(9):
            own, known = games % 2 == turn % 2, places.clamp(max=won - 1)
            places = self.children[places, torch.where(own, moves.gather(1, known), opponents[games, known])]
            costs.append((places == won) * torch.where(own, -1.0, self.loss_weight))
        return 2 * torch.stack(costs).sum(0).mean(1)
