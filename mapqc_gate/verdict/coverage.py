"""Coverage: are enough cells of each control sample scored to speak for it?"""

import numpy as np

from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.policy import Limits
from mapqc_gate.verdict.measurements import Measurements, listed
from mapqc_gate.verdict.outcome import Outcome

_ENOUGH_CELLS = 200  # or a quarter of a smaller sample
_FEWEST_IN_ALL = 100
_LARGE = 1.4  # times min_cells, in an average neighborhood


def coverage(found: Measurements, limits: Limits) -> Outcome:
    large = found.control & (found.samples["expected"].to_numpy() >= _LARGE * found.min_cells)
    # All controls together come first, and then each large sample.
    cells, judged, spoken_for = (
        np.append(table[found.control].sum(), table[large].sum(axis=1))
        for table in (found.cells, found.judged, found.weight[0])
    )
    shares = np.minimum(spoken_for / cells, 1)
    short = (shares < limits.coverage) | (judged < np.minimum(_ENOUGH_CELLS, cells / 4))
    short[0] |= judged[0] < _FEWEST_IN_ALL

    message, fix = f"{judged[0]:,} of {cells[0]:,} control cells were judged.", None
    if short.any():
        where = listed(found.names[large][short[1:]]) or "the controls"
        message = f"Too few cells of {where} were judged ({judged[0]:,} control cells in all, of {cells[0]:,})."
        fix = (
            f"Submit more control cells. A verdict needs {_FEWEST_IN_ALL}, and a sample is scored only in "
            f"neighborhoods with {found.min_cells} of its cells. "
            "If the policy sets scoring.k_min or a small number of neighborhoods, leave those out."
        )
    check = Check(
        name=CheckName.COVERAGE,
        status=Status.INCONCLUSIVE if short.any() else Status.PASSED,
        message=message,
        fix=fix,
        value=shares.min(),
        limit=limits.coverage,
    )

    findings = []
    if len(small := found.names[found.control & ~large & (found.judged.sum(axis=1) < found.cells.sum(axis=1) / 4)]):
        findings.append(
            codes.SMALL_CONTROL(
                f"Few cells of {listed(small)} could be scored, so the verdict rests on the other controls.",
                "Nothing, unless these samples matter to your analysis.",
            )
        )
    if found.crowded_controls >= cells[0] / 50:
        findings.append(
            codes.CROWDED(
                f"The query crowds the reference out of the neighborhoods of {found.crowded_controls:,} control cells. "
                "Wider ones show that they are close to it, so they do not count as stranded.",
                "Nothing: this is no batch effect. For MapQC scores on these cells, raise scoring.k_max in the policy.",
            )
        )
    lacking = np.flatnonzero(large)[short[1:]] if short[1:].any() else found.control
    equally = found.aim_at(lacking) / found.cells.sum(axis=1, keepdims=True)
    return Outcome(check, findings, [equally] if short.any() else [])
