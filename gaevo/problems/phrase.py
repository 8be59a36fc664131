"""Evolving a string toward a given one."""

import torch
from torch import Tensor

from gaevo.core.evaluation import Measure, exact_mean
from gaevo.core.space import Segment, Space
from gaevo.problems.base import Cases, Problem, Report, Workload
from gaevo.settings.kinds import Text


class Phrase(Problem):
    """A gene is a place in the alphabet: printable ASCII and the text's own characters, in Unicode order."""

    fitness = objective = Measure("share matched", maximise=True)
    workload = Workload(cases=1, validation_cases=1)

    def __init__(self, device: torch.device, *, text: Text) -> None:
        self.alphabet = sorted({*map(chr, range(32, 127)), *text})
        places = {character: place for place, character in enumerate(self.alphabet)}
        self.target = torch.tensor([places[character] for character in text]).float().to(device)
        characters = Segment("characters", (len(text),), kind="integer", bounds=(0, len(self.alphabet) - 1))
        self.space = Space([characters], device)

    def score(self, genomes: Tensor, cases: Cases) -> Tensor:
        return (genomes == self.target).sum(1) / len(self.target)

    def validate(self, genomes: Tensor) -> Tensor:
        return exact_mean(genomes == self.target)

    def test(self, champion: Tensor) -> Report:
        matched = int((champion == self.target.cpu()).sum())
        return Report(matched / len(self.target), 0.0, {"characters_matched": matched})

    def sample(self, genome: Tensor, turn: int) -> str:
        # As a literal, so that line breaks and control characters are shown and not obeyed.
        return repr("".join(self.alphabet[int(place)] for place in genome.nan_to_num().tolist()))
