"""`play`: a game of tic-tac-toe in the terminal, or a film of a controller."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gaevo.api.loading import stored
from gaevo.core.errors import GaevoError
from gaevo.core.users_code import gaevo_mode
from gaevo.engine.streams import Streams
from gaevo.problems import showing
from gaevo.problems.control.base import Control
from gaevo.problems.tictactoe.game import lost, moved
from gaevo.runs.build import build_problem
from gaevo.runs.folder import replacing
from gaevo.runs.storage import open_checkpoint
from gaevo.settings.parts import bind
from gaevo.settings.stored import for_resuming


@gaevo_mode()
def play(
    folder: Path, seat: str | None, file: str | None, episode: int, member: int | None, own: dict[str, Any]
) -> None:
    """`own` is the user's code, passed again."""
    champion, _, metadata = stored(folder, own.get("model"), member)
    if "game" in metadata and isinstance(champion, nn.Module):
        try:
            return _game(champion, _seat(seat))
        except EOFError:
            return print("\nGoodbye.")
    settings = for_resuming(open_checkpoint(folder).settings | {"start": None}, own)
    kind = bind("problem", {"_target_": settings["problem"]["_target_"]}).func
    is_control = isinstance(kind, type) and issubclass(kind, Control)
    problem = is_control and build_problem(settings, Streams(settings["seed"], torch.device("cpu")))
    if not problem or not (film := showing.film(problem, champion, episode)):
        raise GaevoError("there is nothing to play. That takes tic-tac-toe, or an environment that can draw itself.")
    with replacing(
        path := Path(file or folder / ("episode.gif" if member is None else f"member_{member}.gif"))
    ) as draft:
        draft.write_bytes(film)
    return print(path)


def _seat(answer: str | None) -> int:
    while (word := (answer or "").strip().lower()[:1]) not in ("x", "o", "0"):
        answer = _ask("Play as X, who starts, or as O? [X] ") or "x"
    return int(word != "x")


def _game(player: nn.Module, seat: int) -> None:
    board, marks = torch.zeros(1, 9), [str(cell) for cell in range(1, 10)]
    for turn in range(9):
        if turn % 2 == seat:
            _show(marks)
            cell = _move(board[0], "XO"[seat])
        else:
            cell = int(player(board).argmax())
            print(f"The network takes {cell + 1}.")
        board, marks[cell] = moved(board, torch.tensor([cell])), "XO"[turn % 2]
        if lost(board):
            break
    _show(marks)
    print("A draw." if not lost(board) else "You win." if turn % 2 == seat else "The network wins.")


def _move(board: Tensor, mark: str) -> int:
    while True:
        digits = re.findall(r"[0-9]", _ask(f"Your move as {mark} (1 to 9, or q to quit): "))
        if len({*digits}) != 1 or digits[0] == "0":
            print("Type the number of one free cell.")
        elif board[int(digits[0]) - 1]:
            print(f"Cell {digits[0]} is taken.")
        else:
            return int(digits[0]) - 1


def _ask(question: str) -> str:
    answer = input(question).strip()
    if answer.lower() in ("q", "quit", "exit"):
        raise EOFError
    return answer


def _show(marks: list[str]) -> None:
    print("\n" + "\n---+---+---\n".join(" " + " | ".join(marks[row : row + 3]) for row in (0, 3, 6)) + "\n")
