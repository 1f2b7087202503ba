"""Rounds of neighborhoods, until no check that matters is open or the budget is spent."""

from collections.abc import Callable
from itertools import count
from typing import TypeAlias

from mapqc_gate.models.checks import Check
from mapqc_gate.models.policy import Policy
from mapqc_gate.verdict.assessment import Assessment, assess
from mapqc_gate.verdict.decide import Decision, rejected_for_good
from mapqc_gate.verdict.measurements import Array, Measurements
from mapqc_gate.verdict.measuring import Measuring

Progress: TypeAlias = Callable[[int, int], None]
"""Hears how many neighborhoods are done, and how many are planned so far."""

_FIRST_ROUND = 500
# A settled control share is still refined while that is cheap, so that other seeds report much the same.
_PRECISION = 0.01
_FOR_PRECISION = 3000
_CHEAP_CELLS = 100_000


def settle(
    measuring: Measuring, policy: Policy, decide: Callable[[list[Check]], Decision], progress: Progress | None
) -> tuple[Measurements, Assessment]:
    scoring, mapping = policy.scoring, measuring.mapping
    budget = min(scoring.n_neighborhoods or scoring.max_neighborhoods, len(mapping.query))
    for_precision = int(_FOR_PRECISION * min(1, _CHEAP_CELLS / (len(mapping.reference) + len(mapping.query))))
    done, planned, ticks = 0, min(scoring.n_neighborhoods or _FIRST_ROUND, budget), count(1)
    focus: list[Array] = []

    def tick() -> None:
        if progress:
            progress(next(ticks), planned)

    while True:
        found = measuring.extend(planned - done, focus, tick)
        assessment = assess(found, policy.limits)
        focus = [weights for outcome in assessment.outcomes for weights in outcome.focus]
        estimate = found.estimate(found.control)
        vague = estimate is not None and estimate.margin > _PRECISION and planned < for_precision
        decision = decide([outcome.check for outcome in assessment.outcomes])
        if not (focus or vague) or planned == budget or rejected_for_good(decision):
            return found, assessment
        done, planned = planned, planned + max(_FIRST_ROUND, planned // 2)
        if vague and done > _FIRST_ROUND:
            # One long step: after many short ones, it would stop just when chance makes the share look low and sure.
            planned = max(planned, for_precision)
        focus += [found.aim_around(found.control)] * (2 * vague)
        planned = min(planned, budget)
