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
from gaevo.algorithms.local.base import Answers, Box, as_state, from_state, on_host
from gaevo.algorithms.local.descent import Descent
from gaevo.algorithms.local.scan import Scan
from gaevo.algorithms.strategy import hansen_size
from gaevo.core.constraints import INFEASIBLE
from gaevo.core.draws import Draws
from gaevo.core.errors import GaevoError
from gaevo.core.space import Space

MOST_GENES = 500  # A descent's step takes time by the cube of their number.
MOST_FULL = 150  # Genes, for which CMA-ES learns the whole covariance.
SAMPLE = 6
SIGMA = 0.15  # Of the box's widths.
REVIEW_EVERY = 5  # Generations of CMA-ES.
LOCAL_SHARE, WINNING_SHARE = 0.15, 1.0  # Evaluations for the local searches, for each of CMA-ES's.
SMALL_SHARE = 0.3  # Evaluations for CMA-ES's small populations, for each of its large ones'.
AGREEMENTS = 3  # Runs of CMA-ES in a row that end at the best point, after which the search is finished.
EVALUATIONS_PER_GENE, MOST_EVALUATIONS = 10_000, 500_000  # After these it is finished too.


class Ledger(NamedTuple):
    best: np.ndarray
    cost: float = math.inf
    is_separable: bool = False
    scan_is_due: bool = False
    descent_is_due: bool = False
    """From the best point."""
    local_leads: bool = False
    """Whether descents from random points have earned the larger share."""
    spent_local: int = 0
    spent_cma: int = 0
    local_gain: float = 0.0
    """How much the local search under way has lowered the best cost."""
    runs: int = 0
    """Those of CMA-ES that have ended."""
    agreements: int = 0


class Portfolio(Algorithm):
    """Its state is a `Ledger`, the local search under way, and under `cma.` that of CMA-ES."""

    compiles = False
    reads_constraints = ends_by_itself = True

    @staticmethod
    def default_size(genes: int) -> int:
        return 2 * math.ceil(hansen_size(genes) / 2)

    def __init__(self, space: Space, population: int, *, overlap: bool) -> None:
        if space.size > MOST_GENES:
            raise GaevoError(f"the portfolio takes up to {MOST_GENES} genes, not {space.size:,}. Use algorithm=cma.")
        super().__init__(space, population, 32 * space.size**2)
        self.cma = CMA(space, population, sigma=SIGMA, restarts="bipop", diagonal=space.size > MOST_FULL)
        self.box, self.overlap = Box.of(space), overlap

    def init(self, initial: Initial) -> State:
        """The sample ends with two children that share out the genes of its first two, and with its mean."""
        sample = initial(self.size if self.overlap else SAMPLE)
        is_first = torch.arange(self.space.size, device=self.space.device) % 2 == 0
        children = torch.stack([sample[0].where(is_first, sample[1]), sample[1].where(is_first, sample[0])])
        return {"sample": torch.cat([sample, children, sample.mean(0, keepdim=True)])}

    def ask(self, state: State, draws: Draws) -> Proposal:
        if not (ledger := from_state(Ledger, state)):
            return Proposal(self.space.repair(state["sample"].clone()), {})
        rows, notes = [], {}
        is_urgent = ledger.scan_is_due or ledger.descent_is_due or "is_urgent" in state
        share = WINNING_SHARE if ledger.local_leads else LOCAL_SHARE
        if not self.noisy and (self.overlap or is_urgent or ledger.spent_local < share * ledger.spent_cma):
            local, notes = self._local(state, ledger, draws)
            if local:
                rows.append(
                    self.space.repair(torch.from_numpy(local.points(self.box)).to(self.space.device, self.space.dtype))
                )
        notes["local_rows"] = len(rows[0]) if rows else 0
        if self.overlap or not rows:
            own = self._cma(state, ledger, draws)
            proposal = self.cma.ask(own, draws)
            rows.append(proposal.offspring[:])
            notes |= {f"cma.{name}": value for name, value in (own | proposal.notes).items()}
        return Proposal(torch.cat(rows), notes)

    def tell(self, state: State, genomes: Tensor, costs: Tensor) -> State:
        ranked, ledger = on_host(costs), from_state(Ledger, state)
        if not ledger:
            return as_state(self._first_ledger(on_host(genomes), ranked, "constraints" in state), self.space.device)
        count = state["local_rows"]
        if (lowest := ranked[:count].min(initial=math.inf)) < ledger.cost:
            ledger = ledger._replace(local_gain=ledger.local_gain + ledger.cost - lowest)
        if ranked.min() < ledger.cost or self.noisy:
            ledger = ledger._replace(best=on_host(genomes[ranked.argmin()]), cost=ranked.min())
        local = {name: x for name, x in state.items() if name.startswith(("descent.", "scan.", "is_urgent"))}
        own = _inner(state)
        if count:
            raw_costs = on_host(state.get("raw_costs", costs)[:count])
            constraints = on_host(state["constraints"][:count]) if "constraints" in state else np.empty((count, 0))
            ledger, local = self._tell_local(
                local, ledger, Answers(on_host(genomes[:count]), ranked[:count], raw_costs, constraints)
            )
        if count < len(costs):
            ledger, own = self._tell_cma(own, ledger, costs[count:])
        return as_state(ledger, self.space.device) | local | {f"cma.{name}": x for name, x in own.items()}

    def candidates(self, state: State) -> Tensor:
        if "ledger.best" not in state:
            return state["sample"][:1]
        best = state["ledger.best"][None].to(self.space.dtype)
        return torch.cat([self.cma.candidates(_inner(state)), best]) if self.noisy and "cma.centre" in state else best

    def is_finished(self, state: State) -> bool:
        ledger = from_state(Ledger, state)
        most = min(MOST_EVALUATIONS, EVALUATIONS_PER_GENE * self.space.size)
        return bool(ledger and (ledger.agreements >= AGREEMENTS or ledger.spent_cma + ledger.spent_local >= most))

    def most_rows(self, state: State) -> int:
        return 2 * self.space.size + self.size + SAMPLE + self.cma.most_rows(_inner(state))

    def statistics(self, state: State, draws: Draws) -> dict[str, Tensor]:
        if "cma.centre" not in state:
            return {}
        share = state["ledger.spent_local"] / (state["ledger.spent_local"] + state["ledger.spent_cma"])
        size = torch.tensor(len(state["cma.last_costs"]))
        return self.cma.statistics(_inner(state), draws) | {"local_share": share, "population": size}

    def _first_ledger(self, points: np.ndarray, costs: np.ndarray, is_constrained: bool) -> Ledger:
        """A sum of terms that each have one gene comes to the same for two parents as for their children."""
        four = costs[[0, 1, -3, -2]].tolist()
        is_separable = max(four) < INFEASIBLE and not is_constrained
        is_separable &= abs(four[0] + four[1] - four[2] - four[3]) <= 100 * self.box.rounding * max(map(abs, four))
        is_scanned = is_separable or bool(self.box.is_integer.any())
        return Ledger(points[costs.argmin()], costs.min(), is_separable, is_scanned, True, is_constrained, len(costs))

    def _local(self, state: State, ledger: Ledger, draws: Draws) -> tuple[Descent | Scan | None, State]:
        """The local search that goes next, and if it is new, the entries that say so."""
        is_due = "is_urgent" not in state and (ledger.scan_is_due or ledger.descent_is_due)
        local = from_state(Descent, state) or from_state(Scan, state)
        if local:
            return local, {}
        box, notes = self.box, {"is_urgent": torch.ones(0, device=self.space.device)} if is_due else {}
        if ledger.scan_is_due and ledger.cost < INFEASIBLE and (box.low < box.high).any():
            local = Scan.at(ledger.best, ledger.cost, box, *((120, 400) if ledger.is_separable else (12, 12)))
            ledger = ledger._replace(scan_is_due=False)
        else:
            start = ledger.best if ledger.descent_is_due else self._elsewhere(ledger, draws)
            local = Descent(start) if len(box.reals) else None
            ledger = ledger._replace(scan_is_due=False, descent_is_due=False)
        notes = notes | as_state(local, self.space.device) if local else {}
        return local, notes | as_state(ledger._replace(local_gain=0.0), self.space.device)

    def _tell_local(self, state: State, ledger: Ledger, answers: Answers) -> tuple[Ledger, State]:
        local = from_state(Descent, state) or from_state(Scan, state)
        assert local
        after = local.told(answers, self.box, ledger.cost)
        ledger = ledger._replace(spent_local=ledger.spent_local + len(answers.costs))
        if after:
            return ledger, state | as_state(after, self.space.device)
        if self._is_better(ledger.cost, ledger.cost + ledger.local_gain):
            if isinstance(local, Scan):
                ledger = ledger._replace(
                    descent_is_due=True, scan_is_due=not ledger.is_separable and ledger.spent_cma > 0
                )
            elif "is_urgent" not in state:
                ledger = ledger._replace(local_leads=ledger.local_leads or ledger.runs > 0, agreements=0)
        return ledger, {}

    def _cma(self, state: State, ledger: Ledger, draws: Draws) -> State:
        """The state of CMA-ES, in which a new run is begun if none is under way."""
        own, units = _inner(state), self.space.units.double()
        if own and own["sigma"] > 0:
            return own
        if own:
            books, size, share = bipop.next_run(own, self.size, self.space.size, SMALL_SHARE)
            start = self._elsewhere(ledger, draws)
        else:
            books, size, share, start = bipop.first_books(units), self.size, 1.0, ledger.best
        centre, scales = (torch.from_numpy(x).to(units.device) / units for x in (start, self.box.widths(ledger.best)))
        return self.cma.started(centre, size + size % 2, share * SIGMA, scales) | books

    def _tell_cma(self, own: State, ledger: Ledger, costs: Tensor) -> tuple[Ledger, State]:
        own, ledger = self.cma.tell(own, costs, costs), ledger._replace(spent_cma=ledger.spent_cma + len(costs))
        if int(own["age"]) % REVIEW_EVERY and own["sigma"] > 0:
            return ledger, own
        self.cma.noisy, before = self.noisy, own["runs.best_before"].item()
        own, is_spent = self.cma.review(own)
        if not is_spent:
            return ledger, own
        lowest, centre = costs.min().item(), on_host(self.cma.candidates(own)[0])
        is_near = (abs(centre - ledger.best) <= 1e-3 * self.box.widths(ledger.best)).all()
        agrees = ledger.cost < INFEASIBLE and (is_near or not self._is_better(ledger.cost, lowest))
        if agrees and self._is_better(ledger.cost, before):
            ledger = ledger._replace(scan_is_due=True, descent_is_due=True, local_leads=False, agreements=0)
        return ledger._replace(runs=ledger.runs + 1, agreements=(ledger.agreements + 1) * agrees), own | {
            "sigma": 0 * own["sigma"]
        }

    def _elsewhere(self, ledger: Ledger, draws: Draws) -> np.ndarray:
        """A random point: anywhere within bounds, and where there are none, around the best."""
        box, shares = self.box, on_host(draws.uniform(self.space.size))
        middle = np.where(box.is_bounded, np.nan_to_num(box.low) / 2 + np.nan_to_num(box.high) / 2, ledger.best)
        return np.clip(middle + (shares - 0.5) * box.widths(ledger.best), box.low, box.high)

    def _is_better(self, cost: float, other: float) -> bool:
        """By more than a search's own inexactness."""
        return other - cost > math.sqrt(self.box.rounding) * abs(cost) / 10


def _inner(state: State) -> State:
    return {name[4:]: value for name, value in state.items() if name.startswith("cma.")}
