"""A portfolio for exact scores: local searches, which are quick where they work, and CMA-ES, which is robust.

The first generation is a sample, which also shows whether the genes interact. If they do not, a scan along the axes
comes next. Then there is a descent from the best point. From there on CMA-ES runs with BIPOP restarts, and the local
searches get a share of the evaluations: from each new best point, and otherwise from random ones.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaevo.algorithms import bipop
from gaevo.algorithms.base import Algorithm, Initial, Proposal, State
from gaevo.algorithms.cma import CMA
from gaevo.algorithms.local.base import Answers, Box, as_array, as_state, from_state
from gaevo.algorithms.local.descent import Descent
from gaevo.algorithms.local.scan import Scan
from gaevo.algorithms.strategy import hansen_size
from gaevo.core.constraints import INFEASIBLE
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.space import Space

MOST_GENES = 500  # A descent's step takes time by the cube of their number.
MOST_FOR_COVARIANCE = 150  # Genes, for which CMA-ES learns the whole covariance.
SAMPLE = 5
SIGMA = 0.15  # Of the box's widths.
WIDEST = 150.0  # Spread of CMA-ES on a plateau, in the units of a gene with no bounds.
REVIEW_EVERY = 5  # Generations of CMA-ES.
SHORT_SCAN, LONG_SCAN = (12, 12), (120, 400)  # A scan's `patience` and `most`: if genes interact, and if they do not.
LOCAL_SHARE, LEADING_SHARE = 0.15, 1.0  # Evaluations for the local searches, for each of CMA-ES's.
SMALL_SHARE = 0.3  # Evaluations for CMA-ES's small populations, for each of its large ones'.
NEARBY_SHARE = 0.75  # Of the descents, that begin beside the best point if there are integer genes.
NEAR = 1e-3  # Of the box's widths. Searches that end this close together have found the same point.

# The search is finished once so many runs of CMA-ES or descents in a row have ended as well as the best, within these
# limits on the evaluations.
AGREEING_RUNS, AGREEING_DESCENTS = 3, 10
LEAST_PER_GENE, MOST_PER_GENE, MOST_EVALUATIONS = 500, 10_000, 500_000

Local = Descent | Scan


class Ledger(NamedTuple):
    best: np.ndarray
    cost: float
    is_separable: bool
    scan_is_due: bool
    descent_is_due: bool = True
    """From the best point."""
    is_urgent: bool = False
    """Whether the local search under way is one that was due. CMA-ES waits for it."""
    local_gain: float = 0.0
    """How much the local search under way has lowered the best cost."""
    cma_gain: float = 0.0
    """The same for the run of CMA-ES."""
    local_leads: bool = False
    """Whether descents from random points have earned the larger share."""
    spent_local: int = 0
    spent_cma: int = 0
    runs: int = 0
    """Those of CMA-ES that have ended."""
    agreeing_runs: int = 0
    agreeing_descents: int = 0


class Portfolio(Algorithm):
    """Its state is a `Ledger`, any local search that is under way, and under `cma.` that of CMA-ES.

    A generation's rows are the local search's, and then those of CMA-ES. A run of that has ended if its `sigma` is 0.
    """

    compiles = False
    on_host = reads_constraints = ends_by_itself = True

    @staticmethod
    def default_size(genes: int) -> int:
        return 2 * math.ceil(hansen_size(genes) / 2)  # Workers share an even number better.

    def __init__(self, space: Space, population: int, calls: float = math.inf, *, overlap: bool) -> None:
        if space.size > MOST_GENES:
            raise GaevoError(f"the portfolio takes up to {MOST_GENES} genes, not {space.size:,}. Use algorithm=cma.")
        super().__init__(space, population, 32 * space.size**2)
        self.cma = CMA(space, population, sigma=SIGMA, restarts="bipop", diagonal=space.size > MOST_FOR_COVARIANCE)
        self.cma.widest = WIDEST
        self.box, self.overlap, self.has_budget = Box.of(space), overlap, calls < math.inf

    @property
    def noisy(self) -> bool:
        """If that turns out to be so, CMA-ES goes on alone."""
        return self.cma.noisy

    @noisy.setter
    def noisy(self, noisy: bool) -> None:
        self.cma.noisy = noisy

    def init(self, initial: Initial) -> State:
        """The sample ends with two children that share out the genes of its first two, and with its mean."""
        sample = initial(self.size if self.overlap else SAMPLE)
        is_first = torch.arange(self.space.size, device=self.space.device) % 2 == 0
        children = torch.stack([sample[0].where(is_first, sample[1]), sample[1].where(is_first, sample[0])])
        return {"sample": torch.cat([sample, children, sample.mean(0, keepdim=True)])}

    @np.errstate(all="ignore")  # A score may be infinite, and the local searches allow for what follows from that.
    def ask(self, state: State, draws: Draws) -> Proposal:
        if not (ledger := from_state(Ledger, state)):
            return Proposal(self.space.repair(state["sample"].clone()), {})
        rows, notes = [], State(local_rows=0)
        if self._is_locals_turn(ledger):
            if not (local := _local_in(state)):
                local, ledger = self._next_local(ledger, draws)
                notes |= as_state(ledger, self.space.device) | (as_state(local, self.space.device) if local else {})
            if local:
                points = torch.from_numpy(local.points(self.box)).to(self.space.device, self.space.dtype)
                rows, notes["local_rows"] = [self.space.repair(points)], len(points)
        if self.overlap or not rows:
            own = self._cma_under_way(_cma_in(state), ledger, draws)
            proposal = self.cma.ask(own, draws)
            rows.append(proposal.offspring[:])
            notes |= _under_cma(own | proposal.notes)
        return Proposal(torch.cat(rows), notes)

    @np.errstate(all="ignore")
    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        ranked, device = as_array(costs), self.space.device
        if not (ledger := from_state(Ledger, state)):
            return as_state(self._first_ledger(as_array(genomes), ranked, "constraints" in state), device)
        count, own = state["local_rows"], _cma_in(state)
        if ranked[row := int(ranked.argmin())] < ledger.cost or self.noisy:
            lowest = ranked[row].item()
            gain, ledger = ledger.cost - lowest, ledger._replace(best=as_array(genomes[row]), cost=lowest)
            if row < count:
                ledger = ledger._replace(local_gain=ledger.local_gain + gain)
            else:
                ledger = ledger._replace(cma_gain=ledger.cma_gain + gain)
        local_state = {name: value for name, value in state.items() if name.startswith(("descent.", "scan."))}
        if count and (local := _local_in(state)):
            constraints = as_array(state["constraints"][:count]) if "constraints" in state else np.empty((count, 0))
            raw_costs = as_array(state.get("raw_costs", costs)[:count])
            answers = Answers(as_array(genomes[:count]), ranked[:count], raw_costs, constraints)
            after = local.told(answers, self.box, ledger.cost)
            ledger = ledger._replace(spent_local=ledger.spent_local + count)
            ledger = ledger if after else self._after_local(ledger, local)
            local_state = as_state(after, device) if after else {}
        if count < len(costs):
            ledger, own = self._tell_cma(own, ledger, genomes[count:], costs[count:])
        return as_state(ledger, device) | local_state | _under_cma(own)

    def candidates(self, state: State) -> Tensor:
        if "ledger.best" not in state:
            return state["sample"][:1]
        best = state["ledger.best"][None].to(self.space.dtype)
        return torch.cat([self.cma.candidates(_cma_in(state)), best]) if self.noisy and "cma.centre" in state else best

    def is_finished(self, state: State) -> bool:
        if not (ledger := from_state(Ledger, state)):
            return False
        is_confirmed = ledger.agreeing_runs >= AGREEING_RUNS or ledger.agreeing_descents >= AGREEING_DESCENTS
        spent, genes = ledger.spent_cma + ledger.spent_local, self.space.size
        return spent >= (LEAST_PER_GENE * (genes + 3) if is_confirmed else min(MOST_EVALUATIONS, MOST_PER_GENE * genes))

    def most_rows(self, state: State) -> int:
        return 2 * self.space.size + self.size + SAMPLE + self.cma.most_rows(_cma_in(state))

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        if "cma.centre" not in state:
            return {}
        share = state["ledger.spent_local"] / (state["ledger.spent_local"] + state["ledger.spent_cma"])
        size = torch.tensor(len(state["cma.last_costs"]))
        return self.cma.statistics(_cma_in(state), draws) | {"local_share": share, "population": size}

    def _first_ledger(self, points: np.ndarray, costs: np.ndarray, is_constrained: bool) -> Ledger:
        """A sum of terms that each have one gene comes to the same for two parents as for their children."""
        four = costs[[0, 1, -3, -2]].tolist()
        is_separable = max(four) < INFEASIBLE and len({*four}) > 1 and not is_constrained
        is_separable &= abs(four[0] + four[1] - four[2] - four[3]) <= 100 * self.box.rounding * max(map(abs, four))
        is_scanned = is_separable or bool(self.box.is_integer.any())
        ledger = Ledger(points[costs.argmin()], costs.min().item(), is_separable, is_scanned)
        return ledger._replace(local_leads=is_constrained, spent_local=len(costs))

    def _is_locals_turn(self, ledger: Ledger) -> bool:
        """With no budget to make the most of, descents that agree are the quickest way to finish."""
        is_finishing = not self.has_budget and ledger.agreeing_descents > 0
        share = LEADING_SHARE if ledger.local_leads or is_finishing else LOCAL_SHARE
        is_due = ledger.scan_is_due or ledger.descent_is_due or ledger.is_urgent
        return not self.noisy and (self.overlap or is_due or ledger.spent_local < share * ledger.spent_cma)

    def _next_local(self, ledger: Ledger, draws: Draws) -> tuple[Local | None, Ledger]:
        box, begun = self.box, ledger._replace(local_gain=0.0, scan_is_due=False)
        if ledger.scan_is_due and ledger.cost < INFEASIBLE and (box.low < box.high).any():
            scan = Scan.at(ledger.best, ledger.cost, box, *(LONG_SCAN if ledger.is_separable else SHORT_SCAN))
            return scan, begun._replace(is_urgent=True)
        if not len(box.reals):
            return None, begun._replace(descent_is_due=False)
        start = ledger.best
        if not ledger.descent_is_due:  # A descent moves no integer, so most begin from the best with others.
            is_nearby = box.is_integer.any() and draws.uniform(1) < NEARBY_SHARE
            start = box.neighbour(start, draws) if is_nearby else box.anywhere(start, draws)
        return Descent(start), begun._replace(is_urgent=ledger.descent_is_due, descent_is_due=False)

    def _after_local(self, ledger: Ledger, local: Local) -> Ledger:
        has_gained = self._is_better(ledger.cost, ledger.cost + ledger.local_gain)
        ended = ledger._replace(is_urgent=False)
        if isinstance(local, Scan):  # One that has gained is repeated, but only once CMA-ES has had a run.
            again = has_gained and not ledger.is_separable and ledger.runs > 0
            return ended._replace(descent_is_due=ledger.descent_is_due or has_gained, scan_is_due=again)
        if self._agrees(ledger, local):
            return ended._replace(agreeing_descents=ledger.agreeing_descents + 1)
        if has_gained and not ledger.is_urgent:
            ended = ended._replace(local_leads=ledger.local_leads or ledger.runs > 0, agreeing_runs=0)
        return ended._replace(agreeing_descents=0)

    def _agrees(self, ledger: Ledger, descent: Descent) -> bool:
        """Whether it has come down to the best cost, as exactly as only a smooth score allows."""
        if not len(descent.values) or ledger.cost >= INFEASIBLE or self.box.is_integer.any():
            return False
        gap, fall = abs(descent.values[0] - ledger.cost), abs(descent.first_cost - ledger.cost)
        is_exact = gap <= 100 * self.box.rounding * fall or not self._is_better(ledger.cost, ledger.cost + gap)
        is_new = not ledger.is_urgent and ledger.local_gain > NEAR * fall
        return is_exact and not is_new and (fall > 0 or ledger.is_urgent)

    def _cma_under_way(self, own: State, ledger: Ledger, draws: Draws) -> State:
        """The first run begins at the best point, and the others anywhere."""
        if own and own["sigma"] > 0:
            return own
        units = self.space.units.double()
        if own:
            books, size, share = bipop.next_run(own, self.size, self.space.size, SMALL_SHARE)
            start = self.box.anywhere(ledger.best, draws)
        else:
            books, size, share, start = bipop.first_books(units), self.size, 1.0, ledger.best
        centre, scales = (torch.from_numpy(x).to(units.device) / units for x in (start, self.box.widths(ledger.best)))
        return self.cma.started(centre, size + size % 2, share * SIGMA, scales) | books

    def _tell_cma(self, own: State, ledger: Ledger, genomes: Tensor, costs: Tensor) -> tuple[Ledger, State]:
        own, ledger = self.cma.tell(own, genomes, costs), ledger._replace(spent_cma=ledger.spent_cma + len(costs))
        if int(own["age"]) % REVIEW_EVERY and own["sigma"] > 0:
            return ledger, own
        own, is_spent = self.cma.review(own)
        if not is_spent:
            return ledger, own
        is_at_best = self._is_near(ledger, as_array(self.cma.candidates(own)[0]))
        is_at_best |= not self._is_better(ledger.cost, costs.min().item())
        agreeing = ledger.agreeing_runs + 1 if is_at_best and ledger.cost < INFEASIBLE else 0
        if is_at_best and self._is_better(ledger.cost, ledger.cost + ledger.cma_gain):
            ledger = ledger._replace(scan_is_due=True, descent_is_due=True, local_leads=False)
            agreeing = min(agreeing, 1)
        ledger = ledger._replace(runs=ledger.runs + 1, cma_gain=0.0, agreeing_runs=agreeing)
        return ledger, own | {"sigma": 0 * own["sigma"]}

    def _is_near(self, ledger: Ledger, point: np.ndarray) -> bool:
        return bool((abs(point - ledger.best) <= NEAR * self.box.widths(ledger.best)).all())

    def _is_better(self, cost: float, other: float) -> bool:
        """By more than a search's own inexactness."""
        return bool(other > cost + math.sqrt(self.box.rounding) * abs(cost) / 10)


def _local_in(state: State) -> Local | None:
    return from_state(Descent, state) or from_state(Scan, state)


def _cma_in(state: State) -> State:
    return {name.removeprefix("cma."): value for name, value in state.items() if name.startswith("cma.")}


def _under_cma(own: State) -> State:
    return {f"cma.{name}": value for name, value in own.items()}
