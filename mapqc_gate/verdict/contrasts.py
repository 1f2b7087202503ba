"""How far one case label stands out from the controls in one group."""

import math
from dataclasses import dataclass

import numpy as np

from mapqc_gate.models.checks import Status
from mapqc_gate.models.policy import Limits
from mapqc_gate.models.result import Contrast
from mapqc_gate.tables import CUTOFF
from mapqc_gate.verdict.measurements import Array, Estimate, Measurements, divide

BARS = {3: CUTOFF, 2: 2 * CUTOFF, 1: 3 * CUTOFF}
"""By the number of donors that agree. Chance brings few donors together more easily, so they must stand out further."""
_LACKING = 5  # controls lack a cell type that is this many times more common in the cases
_EXPLORED = 30  # centers, after which a group that still has too few scored cells is given up


def marks(z: Array, control: Array) -> Array:
    """From z-scores (neighborhood x sample): where each sample is distant, and where it clears each bar."""
    ordered = np.sort(np.where(np.isinf(z), np.nan, z)[:, control], axis=1)
    present = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    # The median of those that take part; np.nanmedian would take longer than the rest of the rules together.
    controls = sum(np.take_along_axis(ordered, middle, 1) for middle in (present // 2, (present - 1) // 2)) / 2
    lead = z - np.fmax(controls, 0)
    return np.array([z > CUTOFF, *(lead > bar for bar in BARS.values())])


@dataclass(frozen=True)
class Cases:
    """The samples of one case label."""

    label: str
    samples: Array
    donor: Array
    """A code for each sample of the query."""

    def donors(self, among: Array) -> int:
        return len(set(self.donor[self.samples & among]))

    @property
    def needed(self) -> int:
        """One odd donor is not enough, unless there is only one."""
        return min(2, self.donors(self.samples))

    @property
    def quorum(self) -> int:
        """Samples that must agree. Of many, the few that have enough cells in a rare type could agree by chance."""
        return math.ceil(int(self.samples.sum()) / 3)

    def suffice(self, among: Array) -> bool:
        return self.donors(among) >= self.needed and int((self.samples & among).sum()) >= self.quorum


def contrast(found: Measurements, cases: Cases, group: int, limits: Limits) -> tuple[Contrast | None, bool]:
    """The contrast, if this group allows one, and whether more neighborhoods there could change it."""
    centers, cells = found.centers[:, group].sum(), found.cells[:, group].sum()
    if not cases.suffice(found.cells[:, group] >= found.min_cells):
        return None, False
    baseline = _baseline(found, cases, group, limits)
    scored = cases.samples & (found.judged[:, group] >= found.min_cells)
    unexplored = bool(centers < min(_EXPLORED, cells))
    if baseline is None or not cases.suffice(scored):
        return None, unexplored

    options = []
    for standing_out, (donors, bar) in zip(found.standing_out, BARS.items(), strict=True):
        if not cases.needed <= donors <= cases.donors(scored):
            continue
        shares = divide(standing_out[:, :, group], found.weight[:, :, group])
        ranked = np.flatnonzero(scored)[np.argsort(-shares[0, scored], kind="stable")]
        new_donors = np.sort(np.unique(cases.donor[ranked], return_index=True)[1])
        deciding = ranked[max(len(ranked) // 2, cases.quorum - 1, new_donors[donors - 1])]
        estimate = Estimate.of(shares[:, deciding] - baseline, centers, cells)
        supporting = scored & (shares[0] - baseline[0] > limits.case_excess)
        status = estimate.below(limits.case_excess)
        options.append(
            Contrast(
                label=cases.label,
                group=found.groups[group],
                bar=bar,
                case_share=np.clip(shares[0, deciding], 0, 1),
                excess=estimate.value,
                interval=estimate.interval(floor=-1),
                samples=scored.sum(),
                supporting_samples=tuple(found.names[supporting]),
                supporting_donors=cases.donors(supporting),
                retained=status is Status.FAILED,
            )
        )
    best = max(options, key=strength)
    return best, not best.retained and (unexplored or any(each.interval[1] > limits.case_excess for each in options))


def strength(contrast: Contrast) -> tuple[bool, float]:
    return contrast.retained, contrast.excess


def _baseline(found: Measurements, cases: Cases, group: int, limits: Limits) -> Array | None:
    """The controls' distant share there, by replicate. None where they do not mix, or cannot show that they do."""
    if found.judged[found.control, group].sum() >= found.min_cells:
        shares = found.control_shares[:, group]
        return None if shares[0] > limits.set_aside else np.where(np.isnan(shares), shares[0], shares)
    in_controls, in_cases = (
        found.cells[part, group].sum() / found.cells[part].sum() for part in (found.control, cases.samples)
    )
    overall = found.pooled(found.control)
    return overall if in_controls * _LACKING < in_cases and not np.isnan(overall[0]) else None
