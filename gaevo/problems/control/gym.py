"""Any Gymnasium environment. Its episodes are played on the host, whatever the device."""

import math
import weakref
from collections.abc import Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from typing import Any, Literal

import numpy as np
import torch
from torch import Generator, Tensor, nn

from gaevo.core.answer import Evaluation
from gaevo.core.devices import CPU, require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError, needs_extra
from gaevo.core.evaluation import Measure, exact_mean
from gaevo.core.users_code import as_alone, seed_global_generators
from gaevo.models.base import ModelFactory
from gaevo.models.graph import Graph
from gaevo.models.layers import Rescale
from gaevo.models.source import Source
from gaevo.problems.allowance import Allowance
from gaevo.problems.base import Cases, Compiles, Report, Workload
from gaevo.problems.control.base import Control, Frames, bounding, report
from gaevo.settings.kinds import Code, Count, GymId, Keywords, NonNegative, Whole

try:
    from gymnasium import spaces
except ImportError:
    raise needs_extra("problem=gym", "gym") from None

from gaevo.problems.control.crew import Crew
from gaevo.problems.control.making import frames_of, rollouts_for
from gaevo.problems.control.normalising import scaling_for
from gaevo.problems.control.policies import Module, as_layers, as_wired
from gaevo.problems.control.rollouts import Episode, Policy, Rollouts, moments_of
from gaevo.problems.control.survey import Survey, survey

SURVEY_STEPS, LEGACY_SURVEY_STEPS = 500, 2000
VALIDATION_STEPS, MOST_VALIDATION = 16_000, 200  # A validation has as many episodes as could take those steps.
LEAST_VALIDATION, LEAST_IF_FALLIBLE = 16, 50  # Where an episode can end early, a rare failure has to show.
START_PARTS = 30  # Validating a start takes at most one part in this many of `env_steps`.
MOST_BATCH = 64
FEW_OBSERVATIONS = 5  # So few get a hidden layer. With more, a linear policy learns sooner and does as well.
EPISODES_PER_WEIGHT, MOST_STEPS = 100, 9_000_000  # For the length of a run.
LEFT_OUT = 0.99  # Of a survival bonus. With the rest, a longer episode is still the better one.
BONUS = "A step earns about {:.3g} for surviving, which the fitness leaves out. problem.survival_bonus=0 keeps it."
HAS_MEMORY = "Episodes depend on earlier ones, so each gets a new simulator. A wrapper's statistics start anew."
IGNORES_SEED = "The environment ignores its seed, so the race is not fair and the run cannot be repeated."
NOT_FINITE = "Some episodes have no finite return. The environment or the policy has given NaN or infinity."


class Gym(Control):
    """While the normalisation runs, a member is a genome followed by the `scaling` that it was validated with."""

    takes_workers = True
    allowance: Allowance
    remembered = (*Control.remembered, "allowance")

    def __init__(
        self,
        model: ModelFactory,
        device: torch.device,
        generator: Generator,
        limits: Mapping[str, Any],
        source: Source | None = None,
        *,
        env: GymId | Code,
        options: Keywords | None,
        steps: Count | None,
        normalise: bool,
        survival_bonus: NonNegative | Literal["auto"],
        descriptors: list[Whole],
        batch: Count | Literal["auto"],
        validation_episodes: Count | Literal["auto"],
        test_episodes: Count | Literal["auto"],
        legacy: bool,
    ) -> None:
        seed = int(torch.randint(2**31, (), generator=generator))
        seed_global_generators(seed, device)
        self.rollouts = as_alone(rollouts_for)(env, options or {}, steps, lifts_limit=not legacy)
        weakref.finalize(self, self.rollouts.close)
        self.rollouts.seed = seed
        actions: Any = self.rollouts.actions
        is_box = isinstance(actions, spaces.Box)
        self.actions = "continuous" if is_box else "discrete"
        bounds = bounding(actions.low.ravel().tolist(), actions.high.ravel().tolist()) if is_box else []
        self.rollouts.squashes = any(isinstance(layer, nn.Tanh) for layer in bounds)
        # With one seed for every run, those of a sweep find the same bonus, and so have the same fitness.
        found = as_alone(survey)(self.rollouts, *((LEGACY_SURVEY_STEPS, seed) if legacy else (SURVEY_STEPS, 0)))
        self.rollouts.close()
        self.rollouts.remakes, size = found.has_memory, found.observations.shape[1]
        if max(descriptors, default=0) >= size:
            raise GaevoError(f"problem.descriptors has {max(descriptors)}, but the observations are 0 to {size - 1}.")
        self.described = descriptors
        hidden = () if size > FEW_OBSERVATIONS else (8,)
        super().__init__(model(size, spaces.flatdim(actions), hidden=hidden), size, device, generator)
        self.closing, self.crew = bounds, Crew(self.rollouts, limits["workers"], self.note, not found.ignores_seed)

        self.first_moments = torch.from_numpy(moments_of(found.observations.astype(float)))
        self.scaling = scaling_for(self.first_moments, knows_flags=not legacy)
        """`[2, observations]`: the network sees them times the first row, plus the second."""
        self.is_running = normalise and not legacy
        if not normalise:
            self.scaling = torch.stack([torch.ones(size), torch.zeros(size)])
        if (layer := source and source.layer(0, Rescale)) and layer.scale.shape == (size,):
            self.scaling, self.is_running = torch.stack([layer.scale, layer.shift]), False

        self.bonus = found.survival_bonus if survival_bonus == "auto" else survival_bonus
        if self.bonus:
            self.fitness = Measure("shaped return", maximise=True)
            self.note(BONUS.format(self.bonus))
        self.note(*[HAS_MEMORY] * found.has_memory, *[IGNORES_SEED] * found.ignores_seed)
        has_start, self.batch = model.own or limits["start"] is not None, batch
        self.allowance = _allowance(self.rollouts, found, limits, has_start, validation_episodes, test_episodes)
        self.planned_env_steps = min(MOST_STEPS, EPISODES_PER_WEIGHT * self.space.size * self.rollouts.steps)
        # A bonus that was only guessed may be the task itself, so the second half of a run seeks the true return.
        self.bonus_ends = self.planned_env_steps / 2 if survival_bonus == "auto" else math.inf
        if not (model.own or legacy):
            self.space.output_gain = 0.1  # So that its first actions are mild.
        tallies = {"env_steps": (), "episodes": (), "moments": (3, size)}
        self.workload = Workload(6 * size, steps=self.rollouts.steps, on_host=True, tallies=tallies)

    def load_state_dict(self, entries: Mapping[str, Tensor | float], device: torch.device, prefix: str = "") -> None:
        super().load_state_dict(entries, device, prefix)
        self.rounds_otherwise = f"{prefix}allowance.spent" not in entries  # Its policies were played in float32.

    def compile_itself(self, compiler: Compiles) -> bool:
        self.warn("Gymnasium's simulators are not compiled.")
        return True

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        return (draws.seed(),)  # Every block starts from it, and so meets the same episodes.

    def score(self, genomes: Tensor, cases: Cases) -> Evaluation:
        batch = self._batch()
        episodes = self._play(self.as_members(genomes.float()), self._seeds(cases[0], batch))
        returns, steps, moments = (
            torch.from_numpy(np.array(column, float)).unflatten(0, (-1, batch)) for column in zip(*episodes)
        )
        # It is never more than the return, so that no step which gained comes to count as a loss.
        each_step = self.bonus if self.allowance.searched < self.bonus_ends else 0
        bonus = (each_step * steps).minimum(returns.clamp(min=0))
        tallies = {"env_steps": steps.sum(1), "episodes": steps.clamp(max=1).sum(1), "moments": moments.sum(1)}
        scores = exact_mean(returns - LEFT_OUT * bonus).to(self.device)
        counts, totals, _ = moments[..., self.described].unbind(2)
        descriptors = (totals / counts).mean(1).to(self.device) if self.described else None
        return Evaluation(
            scores, descriptors=descriptors, tallies={name: x.to(self.device) for name, x in tallies.items()}
        )

    def adapt(self, totals: Mapping[str, Tensor]) -> None:
        if totals:
            self.allowance.follow(int(totals["env_steps"]), int(totals["episodes"]))
        if totals and self.is_running:
            self.scaling = scaling_for(self.first_moments + totals["moments"].cpu())

    def as_members(self, genomes: Tensor) -> Tensor:
        if not self.is_running or genomes.shape[1] > self.space.size:
            return genomes
        return torch.cat([genomes, self.scaling.flatten().to(self.device).expand(len(genomes), -1)], 1)

    def genome_in(self, member: Tensor) -> Tensor:
        return member[: self.space.size]

    def validate(self, genomes: Tensor) -> Tensor:
        count = self.allowance.episodes_to_validate(len(genomes))
        returns = self._held_out_returns(self.as_members(genomes), self._seeds(self.validation_seed, count))
        return exact_mean(returns).to(self.device)

    def champion(self, genome: Tensor) -> nn.Sequential:
        scale, shift = self._scalings(self.as_members(genome[None]))[0].clone()
        return self.wrapped(self.genome_in(genome), [Rescale(scale, shift)], deepcopy(self.closing))

    def test(self, champion: nn.Module) -> Report:
        """In rounds, each of as many episodes as the allowance is likely to cover."""
        member, returns = self._member_of(champion), torch.empty(0)
        seeds = self._seeds(self.test_seed, self.allowance.test_episodes)
        while count := self.allowance.episodes_to_test(len(returns)):
            returns = torch.cat([returns, self._held_out_returns(member, seeds[len(returns) :][:count])[0]])
        test = report(returns)
        return test._replace(metrics=test.metrics | {"episodes": len(returns)})

    def frames(self, champion: nn.Module, seed: int) -> Frames:
        seed_global_generators(seed, self.device)
        policy = self._policies(self._member_of(champion))[0]
        with closing(frames_of(self.rollouts, policy, self._seeds(seed, 1)[0])) as frames:
            while (frame := as_alone(next)(frames, None)) is not None:
                yield frame

    def _batch(self) -> int:
        """With `auto`, an individual's steps grow as the root of the search's: luck hides more as gains get smaller."""
        if self.batch != "auto":
            return self.batch
        steps, episodes = self.allowance.searched, self.allowance.episodes
        return max(1, min(MOST_BATCH, round(math.sqrt(steps / 2) * episodes / max(1, steps))))

    def _held_out_returns(self, members: Tensor, seeds: list[int]) -> Tensor:
        episodes = self._play(members, seeds)
        self.allowance.count([episode.steps for episode in episodes])
        return torch.tensor([episode.total for episode in episodes], dtype=torch.float64).view(len(members), -1)

    def _play(self, members: Tensor, seeds: list[int]) -> list[Episode]:
        """Each member's episodes in turn."""
        seed_global_generators(seeds[0], self.device)
        jobs = [(policy, seed) for policy in self._policies(members) for seed in seeds]
        with torch.inference_mode(False):
            episodes = as_alone(self.crew.play)(jobs)
        if NOT_FINITE not in self.warnings and not all(math.isfinite(episode.total) for episode in episodes):
            self.warn(NOT_FINITE)
        return episodes

    def _seeds(self, seed: int, count: int) -> list[int]:
        return torch.randint(2**31, (count,), generator=self.generator.manual_seed(seed), device=self.device).tolist()

    def _policies(self, members: Tensor) -> Sequence[Policy]:
        genomes, scalings = members[:, : self.space.size], self._scalings(members)
        if layers := as_layers(self.model, genomes, *scalings.unbind(1)):
            return layers
        if isinstance(self.model, Graph) and (wired := as_wired(self.model, genomes, *scalings.unbind(1))):
            return wired
        return [Module(self.wrapped(genome, [Rescale(*own.clone())], [])) for genome, own in zip(genomes, scalings)]

    def _scalings(self, members: Tensor) -> Tensor:
        """`[members, 2, observations]`, on the CPU."""
        if members.shape[1] == self.space.size:
            return self.scaling.expand(len(members), -1, -1)
        return members[:, self.space.size :].cpu().unflatten(1, (2, -1))

    def _member_of(self, champion: Any) -> Tensor:
        return torch.cat([self.genome_of(champion).cpu(), champion[0].scale, champion[0].shift]).to(self.device)[None]


def _allowance(
    rollouts: Rollouts, found: Survey, limits: Mapping[str, Any], has_start: bool, *episodes: int | Literal["auto"]
) -> Allowance:
    """`episodes` are the settings for validation and for the test."""
    least = LEAST_IF_FALLIBLE if found.can_end else LEAST_VALIDATION
    usual = min(MOST_VALIDATION, max(least, VALIDATION_STEPS // rollouts.steps))
    if limits["env_steps"] and has_start:  # That is validated before the search has earned a step.
        usual = max(2, min(usual, limits["env_steps"] // (START_PARTS * rollouts.steps)))
    validation, test = (None if count == "auto" else count for count in episodes)
    for name, count in [("validation_episodes", validation), ("test_episodes", test)]:
        floats = (100 + 6 * rollouts.observations) * (count or 0)
        require_memory(floats, CPU, "playing that many episodes", f"Lower problem.{name}.")
    return Allowance(rollouts.steps, found.steps, usual, validation, test, paces=limits["validate_every"] == "auto")
