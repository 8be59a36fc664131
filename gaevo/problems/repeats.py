"""What repeated calls of a fitness function on the same genomes come to."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gaevo.core.answer import Evaluation
from gaevo.core.constraints import are_both_or_neither_feasible, in_own_units, violation_of
from gaevo.core.evaluation import Measure, details_of, with_details
from gaevo.problems.base import Report, mean_and_error
from gaevo.problems.budget import Halt

TOLERANCE = 1e-4  # Of a score, for another machine's rounding.
FLOAT32_ROUNDING = 1e-6
MARGIN = 3  # Standard errors.


def are_same_costs(now: Tensor, before: Tensor, first: Tensor) -> bool:
    """Rounding is judged by the distance from the `first` costs, since all may lie on a large offset or near 0."""
    if not are_both_or_neither_feasible(now, before).all():
        return False
    now, before, first = map(in_own_units, (now, before, first))
    spread = (first[:, None] - before).abs().nan_to_num(0, 0).amax(0)
    size = before.abs().nan_to_num(0, 0)
    margin = TOLERANCE * size.minimum(spread).where(spread > 0, size) + FLOAT32_ROUNDING * (size + spread)
    return bool(((now == before) | ((now - before).abs() <= margin)).all())


def mean_of(repeats: Sequence[Evaluation]) -> Evaluation:
    if len(repeats) == 1:
        return repeats[0]
    scores = torch.stack([repeat.score for repeat in repeats])
    # A function may fail now and then whatever the genome. One that fails most of the time has failed.
    mean = _finite_mean(scores).where(2 * scores.isfinite().sum(0) >= len(scores), math.nan)
    details = [details_of(repeat) for repeat in repeats]
    names = dict.fromkeys(name for some in details for name in some)
    return with_details(mean, {n: torch.stack([x[n] for x in details if n in x]).nanmean(0) for n in names})


def cautious_mean(repeats: Sequence[Evaluation]) -> Evaluation:
    """A champion lies at the edge of a noisy constraint. With no margin it would be beyond that half of the time."""
    mean, constraints = mean_of(repeats), [x.constraints for x in repeats if x.constraints is not None]
    if len(constraints) < 2:
        return mean
    error = torch.stack(constraints).std(0).nan_to_num(0) / math.sqrt(len(constraints))
    return mean._replace(constraints=mean.constraints + MARGIN * error)


def report_of(
    repeats: Sequence[Evaluation], objectives: Sequence[Measure], is_exact: bool, note: Callable[[str], None]
) -> Report:
    """For one genome. It raises `Halt` if no call was made, or if all failed."""
    if not repeats:
        raise Halt("evaluations")
    mean = mean_of(repeats[:1] if is_exact else repeats)
    constraints = None if mean.constraints is None else mean.constraints[0].tolist()
    metrics = {name: values.item() for name, values in (mean.metrics or {}).items()}
    finite = [repeat.score.flatten() for repeat in repeats if repeat.score.isfinite().all()]
    if not finite and constraints and violation_of(mean.constraints) > 0:  # It need have no score.
        return Report(math.nan, math.nan, metrics, constraints=constraints)
    if len(finite) < len(repeats):
        note(f"{len(repeats) - len(finite)} of the test's {len(repeats)} scores were not finite, and are left out.")
    if not finite:
        raise Halt("evaluations")
    first, *rest = torch.stack(finite).T
    others = {measure.name.replace(" ", "_"): values.mean().item() for measure, values in zip(objectives[1:], rest)}
    objective, error = (first[0].item(), 0.0) if is_exact else mean_and_error(first)
    return Report(objective, error, others | metrics, constraints=constraints)


def _finite_mean(values: Tensor) -> Tensor:
    return values.where(values.isfinite(), math.nan).nanmean(0)
