"""The control test: do the query's controls mix with the reference?"""

import numpy as np

from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.policy import Limits
from mapqc_gate.models.result import ControlTest
from mapqc_gate.verdict.measurements import Array, Measurements, listed, share
from mapqc_gate.verdict.outcome import MORE_NEIGHBORHOODS, Outcome

REMAP = (
    "Map the query again with sample, not dataset, as the batch, and check that none of the model's input genes were "
    "lost in renaming."
)


def control_test(found: Measurements, limits: Limits) -> tuple[ControlTest, Outcome]:
    limit, estimate = limits.control_share, found.estimate(found.control)
    check = Check(
        name=CheckName.CONTROL_TEST,
        status=Status.INCONCLUSIVE,
        message="No control cell could be scored.",
        limit=limit,
        higher_is_better=False,
    )
    if estimate is None:
        return ControlTest(limit=limit), Outcome(check, focus=[found.aim_at(found.control)])

    status = estimate.below(limit)
    distant, weight = found.distant[0, found.control], found.weight[0, found.control]
    explain = status is not Status.PASSED
    test = ControlTest(
        distant_share=share(estimate.value),
        interval=estimate.interval(),
        limit=limit,
        stranded_share=share(found.pooled(found.control, found.stranded)[0]),
        above_cutoff=found.above_cutoff(found.control),
        driving_samples=_drivers(found.names[found.control], distant.sum(axis=1), weight.sum(axis=1), limit) * explain,
        driving_groups=_drivers(np.array(found.groups), distant.sum(axis=0), weight.sum(axis=0), limit) * explain,
    )
    message, fix = f"{estimate.value:.1%} of control cells are distant from the reference", None
    if status is Status.PASSED:
        message += f", within the limit of {limit * 100:g}%."
    elif status is Status.FAILED:
        drivers = f"{listed(test.driving_samples, 3)}; and in {listed(test.driving_groups, 3)}"
        message += f", over the limit of {limit * 100:g}% (mostly in {drivers})."
        fix = REMAP
    else:
        message += f", too close to the limit of {limit * 100:g}% to call."
        fix = MORE_NEIGHBORHOODS
    update = {"value": test.distant_share, "interval": test.interval, "status": status, "message": message, "fix": fix}

    findings = []
    if (test.stranded_share or 0) >= 0.02:
        findings.append(
            codes.STRANDED(
                f"{test.stranded_share:.1%} of control cells have no reference near them, and count as distant.",
                "Check that the reference holds these cell types. If it does, the mapping has misplaced them.",
            )
        )
    focus = [found.aim_around(found.control)] * (status is Status.INCONCLUSIVE)
    return test, Outcome(check.model_copy(update=update), findings, focus)


def _drivers(names: Array, distant: Array, weight: Array, limit: float) -> tuple[str, ...]:
    """The fewest that hold four fifths of the cells in excess of the limit."""
    excess = np.maximum(distant - limit * weight, 0)
    order = np.argsort(-excess, kind="stable")
    before = np.cumsum(excess[order]) - excess[order]
    return tuple(str(name) for name in names[order][before < 0.8 * excess.sum()])
