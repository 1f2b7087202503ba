"""From the cells' values of a second opinion to its summary and, where the policy limits it, its check."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.explanation import SecondOpinion, Spread
from mapqc_gate.models.policy import Opinion

PRESERVATION: tuple[Opinion, ...] = ("knn-correlation", "cluster-preservation")
"""These are judged on every query cell. The rest measure mixing, which only controls owe the reference."""
_MIX_BETTER = "Map again with a finer batch covariate, such as the sample, and with all of the reference's genes."
_KEEP_MORE = "The mapping has lost the query's own structure. Map again with weaker batch correction."


@dataclass(frozen=True, eq=False)
class Measured:
    name: Opinion
    values: NDArray[np.floating] | None
    """A value a query cell; None if it could not be computed."""
    note: str
    fix: str | None = None


def check(measured: Measured, control: NDArray[np.bool_], limit: float) -> Check:
    name, median = CheckName(measured.name), None
    if measured.values is None:
        status, fix = Status.INCONCLUSIVE, measured.fix
        message = f"The policy sets a limit on it, and it could not be computed. {measured.note}"
    else:
        preserving = measured.name in PRESERVATION
        median = float(np.median(measured.values[_judged(measured, control)]))
        status = Status.PASSED if median >= limit else Status.FAILED
        fix = None if status is Status.PASSED else _KEEP_MORE if preserving else _MIX_BETTER
        message = (
            f"The median over {'query' if preserving else 'control'} cells is {median:.3g}, "
            f"and the policy asks for at least {limit:g}."
        )
    return Check(name=name, status=status, message=message, fix=fix, value=median, limit=limit, percent=False)


def summary(measured: Measured, cells: pd.DataFrame) -> SecondOpinion:
    """`cells` is a result's table of cells."""
    values, control = measured.values, cells["control"].to_numpy(bool)
    if values is None:
        return SecondOpinion(name=measured.name, note=measured.note, fix=measured.fix)
    judged = _judged(measured, control)
    medians = pd.Series(values[judged]).groupby(cells["cell_type"].array[judged], observed=True).median()
    return SecondOpinion(
        name=measured.name,
        median=float(np.median(values[judged])),
        control=_spread(values[control]),
        case=_spread(values[~control]),
        by_group={str(group): median for group, median in medians.items()},
        note=measured.note,
    )


def _judged(measured: Measured, control: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.ones_like(control) if measured.name in PRESERVATION else control


def _spread(values: NDArray[np.floating]) -> Spread | None:
    if not len(values):
        return None
    percentiles = tuple(np.percentile(values, [5, 25, 50, 75, 95]).tolist())
    return Spread(cells=len(values), mean=float(values.mean()), percentiles=percentiles)
