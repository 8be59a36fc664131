"""Two poles on one cart (Wieland, 1991), with the settings of Gomez et al. (2008).

The equations have Florian's corrections (2007). The track always pushes the cart up while the poles are within their
limits, so the case in which it would pull is left out.
"""

import math
from itertools import product
from typing import Any

import torch
from torch import Generator, Tensor, nn

from gaevo.core.answer import Evaluation
from gaevo.core.draws import Draws
from gaevo.core.evaluation import Measure
from gaevo.core.run_axis import mapped
from gaevo.core.tracing import materialised
from gaevo.models.base import ModelFactory
from gaevo.problems.base import Cases, Compiles, Report
from gaevo.problems.control.carts import TRACK, Cart, State
from gaevo.problems.control.episodes import Moment, advance
from gaevo.problems.control.simulated import Loops, Simulated

POLES = ((0.1, 0.5), (0.01, 0.05))  # The mass and half-length of each. The cart's mass is 1.
GRAVITY, HINGE_FRICTION, TRACK_FRICTION = 9.8, 2e-6, 5e-4
MOST_FORCE, LEAST_FORCE = 10.0, 10 / 256  # It never rests, so that doing nothing cannot keep a perfect balance.
FALLEN = math.radians(36)
SECONDS = 0.01  # Of each of the two Runge-Kutta steps for an action.

SUCCESS_STEPS = 100_000
DAMPED_STEPS = 100  # The last ones, whose motion Gruau's fitness adds up.
SPREADS = (2.16, 1.35, math.radians(3.6), math.radians(8.6))  # Of his starts, in the first four variables.
PLACES = (-0.9, -0.5, 0.0, 0.5, 0.9)  # Within those, for each variable.
LEAST_STARTS = 200
STAGE = 50  # Steps, after which it is seen whether enough of those are left.
ROWS = 16  # Individuals are played in multiples of this, so that few shapes have to be compiled.

_LOOPS: dict[Any, Loops] = {}  # Tracing one takes longer than a run does, so the runs of a sweep share them.


class TwoPoles(Cart):
    """The state is the cart's position and velocity, and each pole's angle and spin.

    Where it has a seventh entry `[P, episodes, DAMPED_STEPS]`, that holds the motion of the last steps.
    """

    actions, steps, poles, noisy = 1, 1000, (1.0, 0.1), False
    action_bounds = ([-MOST_FORCE], [MOST_FORCE])

    def __init__(self, velocities: bool) -> None:
        self.seen = slice(0, 6, 1 if velocities else 2)
        self.scale = [1 / TRACK, 0.5, 1 / FALLEN, 0.5, 1 / FALLEN, 0.5][self.seen]
        self.observations = len(self.scale)

    def start(self, episodes: int, draws: Draws) -> Tensor:
        return torch.tensor([0, 0, math.radians(4), 0, 0, 0], device=self.device)[:, None].repeat(1, episodes)

    def observe(self, state: State) -> State:
        return state[self.seen]

    def step(self, state: State, action: Tensor) -> tuple[State, Tensor, Tensor]:
        """Once it has failed it stays as it is."""
        force, before = action[..., 0], torch.stack(state[:6])
        force = materialised(torch.where(force < 0, force.clamp(max=-LEAST_FORCE), force.clamp(min=LEAST_FORCE)))
        after = _runge_kutta(_runge_kutta(before, force), force).where(_is_up(before), before)
        is_up, motions = _is_up(after), state[6:]
        if motions:
            latest = torch.cat([motions[0][..., 1:], after[:4].abs().sum(0)[..., None]], -1)
            motions = (latest.where(is_up[..., None], motions[0]),)
        return (*after.unbind(), *motions), is_up.float(), ~is_up


def _is_up(state: Tensor) -> Tensor:
    return (state[0].abs() <= TRACK) & (state[2].abs() <= FALLEN) & (state[4].abs() <= FALLEN)


def _runge_kutta(state: Tensor, force: Tensor) -> Tensor:
    first = _rates(state, force)
    second = _rates(state.add(first, alpha=SECONDS / 2), force)
    third = _rates(state.add(second, alpha=SECONDS / 2), force)
    fourth = _rates(state.add(third, alpha=SECONDS), force)
    return materialised(state.add(first + 2 * (second + third) + fourth, alpha=SECONDS / 6))


def _rates(state: Tensor, force: Tensor) -> Tensor:
    """The track's friction is in proportion to its push on the cart, which is `weight + lift × acceleration`."""
    _, velocity, *angles_and_spins = state.unbind()
    mass: Any = 1.0
    weight: Any = (mass + sum(m for m, _ in POLES)) * GRAVITY
    lift: Any = 0.0
    poles = []
    for (m, length), angle, spin in zip(POLES, angles_and_spins[::2], angles_and_spins[1::2]):
        sin, cos = angle.sin(), angle.cos()
        fall, outward = GRAVITY * sin - HINGE_FRICTION / (m * length) * spin, m * length * spin * spin
        force = force + outward * sin - 0.75 * m * fall * cos
        mass = mass + m * (1 - 0.75 * cos * cos)
        weight = weight - 0.75 * m * fall * sin - outward * cos
        lift = lift + 0.75 * m * sin * cos
        poles.append((spin, fall, cos, length))
    friction = TRACK_FRICTION * velocity.sign()
    acceleration = (force - friction * weight) / (mass + friction * lift)
    rates = [velocity, acceleration]
    for spin, fall, cos, length in poles:
        rates += [spin, 0.75 / length * (fall - acceleration * cos)]
    return materialised(torch.stack(rates))


class DoublePole(Simulated):
    """Without velocities, an episode counts beyond its first 1,000 steps only if the network passes Gruau's test."""

    objective = Measure("steps", maximise=True)
    compiles_first = True

    def __init__(self, model: ModelFactory, device: torch.device, generator: Generator, *, velocities: bool) -> None:
        super().__init__(
            model, device, generator, TwoPoles(velocities), batch=1, validation_episodes=1, test_episodes=1
        )
        self.velocities, self.start = velocities, self.validation_starts
        self.fitness = self.objective if velocities else Measure("damping fitness", maximise=True)
        longest = SUCCESS_STEPS if velocities else self.simulator.steps
        self.workload = self.workload._replace(cases=longest, takes_low_rank=False, on_host=True)
        places = torch.tensor(list(product(PLACES, repeat=4))) * torch.tensor(SPREADS)
        self.solutions: list[Tensor] = []
        self.other_starts = nn.functional.pad(places, (0, 2)).T.contiguous().to(device)

    def compile_itself(self, compiler: Compiles) -> bool:
        loops: Loops = {}
        if self.model.form and self.device.type == "cpu":
            loops = _LOOPS.setdefault((self.velocities, self.model.form, torch.get_num_threads()), {})
        self.compiled = {advance: self._as_loop(compiler, advance, loops)}
        return True

    def draw_cases(self, count: int, draws: Draws) -> Cases:
        return ()

    def score(self, genomes: Tensor, cases: Cases) -> Evaluation:
        end = self._from_the_start(genomes, SUCCESS_STEPS if self.velocities else self.simulator.steps)
        fitness = end.total if self.velocities else self._damping(end)
        if self.velocities and genomes.dtype == torch.float32:
            self._note_solutions(genomes, end.total[:, 0])
        return Evaluation(fitness[:, 0], tallies={"env_steps": end.steps[:, 0].double()})

    def validate(self, genomes: Tensor) -> Tensor:
        steps = genomes.new_full((len(genomes),), SUCCESS_STEPS)
        if unknown := [n for n, genome in enumerate(genomes) if not any(map(genome.equal, self.solutions))]:
            steps[unknown] = self._steps_of(genomes[unknown])
        self._note_solutions(genomes, steps)
        return steps

    def test(self, champion: nn.Module) -> Report:
        """There is no chance in the task, so this is the champion's validation."""
        genome = self.genome_of(champion)
        metrics = {} if self.velocities else {"starts": float(self._starts_balanced(genome))}
        return Report(self.validate(genome[None]).item(), 0.0, metrics)

    def _note_solutions(self, genomes: Tensor, steps: Tensor) -> None:
        """Showing that one succeeds takes longer than finding it does, so that is not done twice."""
        self.solutions = [*self.solutions, *genomes[steps == SUCCESS_STEPS]][-ROWS:]

    def _steps_of(self, genomes: Tensor) -> Tensor:
        if self.velocities:
            return self._from_the_start(genomes, SUCCESS_STEPS).total[:, 0]
        steps = self._from_the_start(genomes, self.simulator.steps).total[:, 0]
        hopefuls = (steps == self.simulator.steps).nonzero()[:, 0].tolist()
        if passed := [n for n in hopefuls if self._starts_balanced(genomes[n], LEAST_STARTS) >= LEAST_STARTS]:
            steps[passed] = self._from_the_start(genomes[passed], SUCCESS_STEPS).total[:, 0]
        return steps

    def _from_the_start(self, genomes: Tensor, steps: int) -> Moment:
        if steps == SUCCESS_STEPS and len(genomes) > ROWS and self.compiled and genomes.is_cpu:
            # One that succeeds keeps its whole batch going.
            return mapped(
                lambda *parts: torch.cat(parts), *(self._from_the_start(x, steps) for x in genomes.split(ROWS))
            )
        filled = torch.cat([genomes, genomes[:1].expand(-len(genomes) % ROWS, -1)])
        first = self._first(self.start, len(filled))
        motions = () if self.velocities else (first.total.new_zeros(len(filled), 1, DAMPED_STEPS),)
        end = self._played(advance, filled, first._replace(state=(*first.state, *motions)), steps)
        return mapped(lambda x: x[: len(genomes)], end)

    def _damping(self, end: Moment) -> Tensor:
        """The fitness of Gruau et al. (1996), which rewards coming to rest."""
        rest = (0.75 / end.state[6].sum(2)).where(end.total >= DAMPED_STEPS, 0)
        return 0.1 * end.total / self.simulator.steps + 0.9 * rest

    def _starts_balanced(self, genome: Tensor, needed: int = 1) -> int:
        """Of Gruau's 625. Once fewer are left than are `needed`, it stops and gives that number."""
        moment = self._first(self.other_starts, 1)
        for _ in range(self.simulator.steps // STAGE):
            moment = self._played(advance, genome[None], moment, STAGE)
            if moment.alive.sum() < needed:
                break
        return int(moment.alive.sum())
