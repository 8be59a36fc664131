"""The settings that every problem of episodes has."""

from typing import TypedDict

from gaevo.settings.kinds import Count


class EpisodeCounts(TypedDict):
    batch: Count
    validation_episodes: Count
    test_episodes: Count
