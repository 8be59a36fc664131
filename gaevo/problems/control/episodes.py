"""The fitness of a network is its mean total reward in an `Environment`."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Unpack

import torch
from torch import Generator, Tensor, nn

from gaevo.core.answer import Evaluation
from gaevo.core.devices import require_memory
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.evaluation import exact_mean
from gaevo.core.run_axis import of_all_runs
from gaevo.core.users_code import as_alone, seed_global_generators
from gaevo.models.base import ModelFactory
from gaevo.models.layers import Rescale
from gaevo.models.recurrent import Remembering
from gaevo.models.source import Source
from gaevo.problems.base import Cases, Compiles, Report, Workload
from gaevo.problems.control.base import MOST_FRAMES, Control, Frames, bounding, report
from gaevo.problems.control.counts import EpisodeCounts
from gaevo.problems.control.environment import AsAlone, Environment
from gaevo.settings.check import checked_value
from gaevo.settings.kinds import Code, Data, Descriptors
from gaevo.settings.parts import supply

Policy = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From observations `[P, observations, episodes]` and memory, to actions `[P, actions, episodes]` and memory."""

CHECK_EVERY = 20  # Steps between looks at whether every episode is over, where looking is free.
FEW_WEIGHTS = 2**14  # So few are written out, once for all the steps.
FEW_WEIGHTS_ON_GPU = 2**18  # There steps with weights written out are replayed as a graph.


class Moment(NamedTuple):
    state: Any
    memory: Tensor
    alive: Tensor
    total: Tensor
    steps: Tensor
    descriptors: tuple[Tensor, ...]

    @property
    def outcome(self) -> tuple[Tensor, ...]:
        return self.total, self.steps, *self.descriptors


Advance = Callable[[Environment, Policy, Moment], Moment]
Play = Callable[..., Moment]
"""From genomes and the first moment of their episodes to the last. It may be given a number of `steps` too."""


class Episodes(Control):
    runs_users_code = True

    def __init__(
        self,
        model: ModelFactory,
        device: torch.device,
        generator: Generator,
        source: Source | None = None,
        *,
        environment: Code | Data,
        **counts: Unpack[EpisodeCounts],
    ) -> None:
        made = as_alone(supply(environment, {"device": device}))() if isinstance(environment, partial) else environment
        if not isinstance(made, Environment):
            raise GaevoError(f"problem.environment must be a gaevo.Environment, and it is a {type(made).__name__}.")
        made.device = device
        self.environment = AsAlone(made) if self.runs_users_code else made
        self.counts, self.descriptors, self.noisy = counts, _checked_descriptors(made), made.noisy
        raw = made.scale is None and made.shift is None and not made.action_bounds
        super().__init__(model(made.observations, made.actions, raw=raw), made.observations, device, generator)
        floats = 4 * max(self.model.width, made.observations)
        for name, count in [
            ("validation_episodes", 8 * counts["validation_episodes"]),
            ("test_episodes", counts["test_episodes"]),
        ]:
            require_memory(floats * count, device, "playing that many episodes", f"Lower problem.{name}.")
        self.workload = Workload(
            max(self.model.footprint(counts["batch"]), made.observations * counts["batch"]),
            made.steps * counts["batch"],
            made.steps * counts["validation_episodes"],
            made.steps,
            takes_low_rank=self.model.takes_low_rank
            and self.space.size > (FEW_WEIGHTS if device.type == "cpu" else FEW_WEIGHTS_ON_GPU),
            on_host=True,
            tallies={"env_steps": ()},
        )
        self.compiled: dict[Advance, Play] = {}

        if made.scale is not None or made.shift is not None:
            scale = torch.ones(made.observations) if made.scale is None else torch.tensor(made.scale)
            self.opening = [Rescale(scale, -scale * torch.tensor(0.0 if made.shift is None else made.shift))]
        if (scaling := source and source.layer(0, Rescale)) and scaling.scale.shape == (made.observations,):
            self.opening = [scaling]
        if made.action_bounds:
            self.closing = bounding(*made.action_bounds)
        self.before, self.after = (
            nn.Sequential(*map(_rows_last, ends)).to(device) for ends in (self.opening, self.closing)
        )

    def compile_itself(self, compiler: Compiles) -> bool:
        """The step of a user's environment may have effects, so it is compiled alone, and not as a loop."""
        self.compiled = {advance: partial(self._play, compiler.function(advance))}
        return True

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        return (draws.seed(),)  # Every block starts from it, and so meets the same episodes.

    def score(self, genomes: Tensor, cases: Cases) -> Evaluation:
        return evaluation_of(*self._outcomes(genomes, self.counts["batch"], cases[0], advance))

    def validate(self, genomes: Tensor) -> Tensor:
        episodes = self.counts["validation_episodes"]
        return exact_mean(self._outcomes(genomes, episodes, self.validation_seed, advance_strictly)[0])

    def test(self, champion: nn.Module) -> Report:
        count = (self.environment.batch_size or (1,))[0]

        def play(first: Moment) -> Moment:
            return deque(self._moments(self._policy_of(champion), first, advance), maxlen=1)[0]

        return report(self._returns(play, count, self.counts["test_episodes"], self.test_seed)[0, 0])

    def frames(self, champion: nn.Module, seed: int) -> Frames:
        """The episode is the first individual's first."""
        environment, stride = self.environment, math.ceil(self.environment.steps / MOST_FRAMES)
        first = self._reset(*(environment.batch_size or (1, 1)), seed)
        for step, moment in enumerate(self._moments(self._policy_of(champion), first, advance)):
            is_over = not moment.alive[0, 0]
            if step % stride == 0 or is_over:
                if (frame := environment.draw(moment.state)) is None:
                    return
                yield frame
            if is_over:
                return

    def act(self, genomes: Tensor, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        outputs, memory = self.model.step(genomes, self.before(observations) if self.opening else observations, memory)
        return self.after(outputs) if self.closing else outputs, memory

    def _policy_of(self, champion: nn.Module) -> Policy:
        def act(observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
            rows, past = (tensor.mT.flatten(0, 1).cpu() for tensor in (observations, memory))
            # Evolved wiring may need less memory than the model has room for.
            answers = (
                champion(rows, past[:, : champion.memory])
                if isinstance(champion, Remembering)
                else (champion(rows), past)
            )
            shape = len(observations), observations.shape[2]
            outputs, memory = (x.reshape(*shape, x[0].numel()).mT.to(self.device) for x in answers)
            return outputs, memory

        return act

    def _outcomes(self, genomes: Any, episodes: int, seed: int, advance: Advance) -> Tensor:
        """`[figures, P, episodes]`: the returns, the steps, and any descriptors."""
        play = (isinstance(genomes, Tensor) and self.compiled.get(advance)) or partial(self._play, advance)
        count, returns = (self.environment.batch_size or (len(genomes),))[0], []
        for first in range(0, len(genomes), count):
            block, rows = genomes[first : first + count], torch.arange(count, device=self.device)
            filled = block if len(block) == count else block[rows.where(rows < len(block), 0)]
            returns.append(self._returns(partial(play, filled), count, episodes, seed)[:, : len(block)])
        return torch.cat(returns, 1)

    def _returns(self, play: Callable[[Moment], Moment], count: int, episodes: int, seed: int) -> Tensor:
        at_once = (self.environment.batch_size or (0, episodes))[1]
        ends = (play(self._reset(count, at_once, seed + n)) for n in range(math.ceil(episodes / at_once)))
        return torch.cat([torch.stack(end.outcome) for end in ends], 2)[:, :, :episodes]

    def _reset(self, count: int, episodes: int, seed: int) -> Moment:
        if self.runs_users_code:
            seed_global_generators(seed + 1, self.device)
        return self._moment_of(
            self.environment.reset(count, episodes, self.generator.manual_seed(seed)), count, episodes
        )

    def _moment_of(self, state: Any, count: int, episodes: int) -> Moment:
        if isinstance(state, tuple) and not hasattr(state, "_fields"):
            state = tuple(x.repeat(count, 1) if torch.is_tensor(x) and x.shape == (episodes,) else x for x in state)
        total = torch.zeros(count, episodes, device=self.device)
        memory, descriptors = (
            total.new_zeros(count, self.model.memory, episodes),
            (total.clone() for _ in self.descriptors),
        )
        return Moment(state, memory, total == 0, total, total.clone(), tuple(descriptors))

    def _moments(self, policy: Policy, moment: Moment, advance: Advance, steps: int = 0) -> Iterator[Moment]:
        yield moment
        for step in range(1, (steps or self.environment.steps) + 1):
            yield (moment := advance(self.environment, policy, moment))
            may_look = step % CHECK_EVERY == 0 and moment.total.is_cpu
            if may_look and not of_all_runs(moment.alive).any():
                return

    def _play(self, advance: Advance, genomes: Tensor, first: Moment, steps: int = 0) -> Moment:
        return deque(self._moments(partial(self.act, genomes), first, advance, steps), maxlen=1)[0]


def evaluation_of(returns: Tensor, steps: Tensor, *descriptors: Tensor) -> Evaluation:
    """From those of each episode, `[P, episodes]`."""
    means = exact_mean(torch.stack(descriptors, 1)) if descriptors else None
    return Evaluation(exact_mean(returns), descriptors=means, tallies={"env_steps": steps.sum(1, dtype=torch.float64)})


def advance(environment: Environment, policy: Policy, moment: Moment) -> Moment:
    count, episodes = moment.total.shape
    observations = _stacked(
        environment.observe(moment.state), [count, episodes, environment.observations], "observations"
    )
    outputs, memory = policy(observations, moment.memory)
    state, reward, done = environment.step(moment.state, outputs.max(1).indices if environment.discrete else outputs.mT)
    if reward.shape != moment.total.shape or done.shape != reward.shape:
        shapes = f"{[count, episodes]}, but they are {list(reward.shape)} and {list(done.shape)}"
        raise GaevoError(f"the environment's reward and done must have the shape {shapes}.")
    total, steps = moment.total + reward.where(moment.alive, 0), moment.steps + moment.alive
    if descriptors := moment.descriptors:
        latest = _stacked(environment.describe(state), [count, episodes, len(descriptors)], "descriptors")
        descriptors = tuple(new.where(moment.alive, old) for new, old in zip(latest.unbind(1), descriptors))
    return Moment(state, memory, moment.alive & ~done.bool(), total, steps, descriptors)


def advance_strictly(environment: Environment, policy: Policy, moment: Moment) -> Moment:
    """`advance`, in which outputs that are not finite spoil the return, though they could make an action."""
    spoilt = []

    def watched(observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        outputs, memory = policy(observations, memory)
        spoilt.append(outputs.sum(1).mul_(0).where(moment.alive, 0))  # NaN, or else zero.
        return outputs, memory

    after = advance(environment, watched, moment)
    return after._replace(total=after.total + spoilt[0])


def _stacked(given: Tensor | Sequence[Tensor], shape: list[int], name: str) -> Tensor:
    """`[P, figures, episodes]`, from what an environment gave in place of that `shape`."""
    figures = (given.mT if isinstance(given, Tensor) else torch.stack(tuple(given), 1)).float()
    if (came := list(figures.mT.shape)) != shape:
        raise GaevoError(f"the environment's {name} must make the shape {shape}, but they make {came}.")
    return figures


def _checked_descriptors(environment: Environment) -> Mapping[str, Sequence[float]]:
    ranges = checked_value(environment.descriptors, Descriptors, "the environment's descriptors")
    if ranges and type(environment).describe is Environment.describe:
        raise GaevoError("the environment has descriptors, but no describe method to give them.")
    return ranges


def _rows_last(layer: nn.Module) -> nn.Module:
    return type(layer)(*(x[:, None] for x in layer.buffers()))
