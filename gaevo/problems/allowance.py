"""What a run on a slow simulator may spend outside its search, in steps."""

from collections.abc import Iterator
from contextlib import contextmanager

from gaevo.core.state import Stateful

SHARE = 0.25  # Of the search's steps, for validation and the test together. That is a fifth of all.
ALONG_THE_WAY = 0.1  # The part of it that may go before the run's ending.
CANDIDATES = 2  # Those that the first validation is expected to have.


class Allowance(Stateful):
    """Steps are counted and not timed, so the same validations are held on any machine."""

    remembered = ("spent", "last_cost", "longest")

    def __init__(self, validation_episodes: int, test_episodes: int, spent: int, is_binding: bool) -> None:
        """Unless it `is_binding`, the user has said when to validate."""
        self.validation_episodes, self.test_episodes, self.is_binding = validation_episodes, test_episodes, is_binding
        self.spent, self.last_cost = spent, 0
        self.longest = 0
        """The longest held-out episode so far."""
        self.searched = self.episodes = self.last_generation = 0
        """The steps and episodes of the search, and the steps of its last generation."""
        self.is_closing = False
        self._lengths: list[int] = []

    @property
    def length(self) -> float:
        """How long a held-out episode may turn out to be."""
        return max(1, self.longest, *self._lengths, self.searched / max(1, self.episodes))

    def follow(self, steps: int, episodes: int) -> None:
        """The search's, so far."""
        self.last_generation = steps - self.searched if self.searched else 0
        self.searched, self.episodes = steps, episodes

    def puts_off_validation(self) -> bool:
        return self.is_binding and self.spent + self._next_cost() > ALONG_THE_WAY * self.searched

    def episodes_left(self) -> int:
        return int((SHARE * self.searched - self.spent - sum(self._lengths)) // self.length)

    def ending_share(self) -> float:
        """One more generation, the closing validation and the test, as a share of the steps so far."""
        ending = self._next_cost() + self.test_episodes * self.length
        ending = min(ending, max(0, SHARE * self.searched - self.spent)) if self.is_binding else ending
        return (self.last_generation + ending) / max(1, self.searched + self.spent)

    def count(self, lengths: list[int]) -> None:
        """Those of some held-out episodes."""
        self._lengths += lengths

    @contextmanager
    def validation(self, is_closing: bool) -> Iterator[None]:
        """Goes around one. What a resumed run plays to check the user's code is outside, and changes no plan."""
        self._lengths, self.is_closing = [], is_closing
        yield
        if self._lengths:
            self.last_cost, self.longest = sum(self._lengths), max(self.longest, *self._lengths)
            self.spent, self._lengths = self.spent + self.last_cost, []

    def _next_cost(self) -> float:
        return self.last_cost or CANDIDATES * self.validation_episodes * self.length
