"""What a run on a slow simulator may spend outside its search, in steps."""

from collections.abc import Iterator
from contextlib import contextmanager

from gaevo.core.state import Stateful

# As shares of the search's steps.
SHARE = 0.25  # For validation and the test together. That is a fifth of all the steps.
ALONG_THE_WAY = 0.1  # For validation, before the run's ending.
LEAST_FOR_TEST = 0.05  # Whatever the validations that the user asked for have taken.

TEST_EPISODES, LEAST_TESTS = 100, 2
GROWTH = 2  # A validation's episodes may turn out this many times as long as those before it.


class Allowance(Stateful):
    """Steps are counted and not timed, so the same validations are held on any machine."""

    remembered = ("spent", "validation_episodes", "validated_length", "longest")

    def __init__(
        self,
        steps: int,
        spent: int,
        usual: int,
        validation_episodes: int | None,
        test_episodes: int | None,
        paces: bool,
    ) -> None:
        """An episode has at most `steps`, and a validation the `usual` number of episodes, unless the user has set one.

        `paces` says that the user has left it open when to validate.
        """
        self.steps, self.spent, self.paces = steps, spent, paces
        self.validation_episodes, self.fits_validation = validation_episodes or usual, validation_episodes is None
        self.test_episodes, self.fits_test = test_episodes or TEST_EPISODES, test_episodes is None
        self.validated_length = 0.0
        """The mean length of the last validation's episodes."""
        self.longest = 0
        """The length of the longest held-out episode so far."""
        self.searched = self.episodes = 0
        """The steps and the episodes of the search."""
        self._last_steps, self._last_length = 0, 0.0  # Of the search's last generation, and of its mean episode.
        self._candidates, self._is_closing = 1, False
        self._lengths: list[int] = []

    def follow(self, steps: int, episodes: int) -> None:
        """Take note of the search's totals, after each generation."""
        self._last_length = (steps - self.searched) / max(1, episodes - self.episodes)
        self._last_steps = steps - self.searched if self.searched else 0
        self.searched, self.episodes = steps, episodes

    def puts_off_validation(self, candidates: int) -> bool:
        self._candidates = candidates
        cost = candidates * self.validation_episodes * min(self.steps, GROWTH * self._usual_length())
        return self.paces and self.spent + cost > ALONG_THE_WAY * self.searched

    def episodes_to_validate(self, candidates: int) -> int:
        """For each candidate. A run's only validation is compared with no other, and so can have fewer."""
        is_only_one = self._is_closing and not self.validated_length
        return self._fitting(candidates) if is_only_one else self.validation_episodes

    def episodes_to_test(self, done: int) -> int:
        """How many more are likely to fit, after those that are `done`."""
        length = max(1, self.longest, *self._lengths, self.searched / max(1, self.episodes))
        fitting = int((self._left_for_test(self.spent) - sum(self._lengths)) // length)
        wanted = self.test_episodes - done
        return min(wanted, max(0, LEAST_TESTS - done, fitting)) if self.fits_test else wanted

    def ending_share(self) -> float:
        """One more generation, the closing validation and the test, as a share of all the steps so far."""
        episodes = self.validation_episodes if self.validated_length else self._fitting(self._candidates)
        validation, test = (n * self._usual_length() for n in (self._candidates * episodes, self.test_episodes))
        test = min(test, self._left_for_test(self.spent + validation)) if self.fits_test else test
        return (self._last_steps + validation + test) / max(1, self.searched + self.spent)

    def count(self, lengths: list[int]) -> None:
        """Take note of the lengths of some held-out episodes."""
        self._lengths += lengths

    @contextmanager
    def validation(self, is_closing: bool) -> Iterator[None]:
        """Charges what is counted inside it. What a resumed run plays to check the user's code changes no plan."""
        self._lengths, self._is_closing = [], is_closing
        yield
        if lengths := self._lengths:
            self.validated_length, self.longest = sum(lengths) / len(lengths), max(self.longest, *lengths)
            self.spent, self._lengths = self.spent + sum(lengths), []

    def _usual_length(self) -> float:
        return max(1, self.validated_length, self._last_length)

    def _left_for_test(self, spent: float) -> float:
        return max(LEAST_FOR_TEST * self.searched, SHARE * self.searched - spent)

    def _fitting(self, candidates: int) -> int:
        length = min(self.steps, GROWTH * max(1, self.searched / max(1, self.episodes)))
        fitting = int(ALONG_THE_WAY * self.searched / (candidates * length))
        return max(1, min(self.validation_episodes, fitting)) if self.fits_validation else self.validation_episodes
