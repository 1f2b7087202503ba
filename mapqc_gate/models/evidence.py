"""The figures behind a verdict. Shares run from 0 to 1; None means that nothing could be measured."""

from enum import StrEnum
from typing import Literal

from mapqc_gate.models.base import Model, Share

Interval = tuple[float, float]


class ControlTest(Model):
    distant_share: Share | None = None
    """For each control cell, the share of its neighborhoods in which its sample is distant, averaged over cells."""
    interval: Interval | None = None
    """99% interval for the draw of neighborhoods."""
    limit: Share
    stranded_share: Share | None = None
    """The part of `distant_share` that comes from cells with no reference near them."""
    above_cutoff: Share | None = None
    """The published summary: the share of scored control cells with a MapQC score above 2."""
    driving_samples: tuple[str, ...] = ()
    """Where the limit is not met, the control samples that add most to the share."""
    driving_groups: tuple[str, ...] = ()


class Contrast(Model):
    """One case label against the controls, in one cell type."""

    label: str
    group: str
    bar: float
    """A case sample stands out in a neighborhood where its z-score exceeds both 0 and the controls' by this much."""
    case_share: Share
    """The share of cells that stand out in the median case sample, or less if too few samples or donors reach that."""
    excess: float
    """`case_share` less the controls' share."""
    interval: Interval
    samples: int
    """Case samples with enough scored cells here."""
    supporting_samples: tuple[str, ...]
    """Those whose own excess is above the limit."""
    supporting_donors: int
    retained: bool


class CaseLabel(Model):
    label: str
    status: Literal["retained", "not-retained", "undecided"]
    samples: int
    donors: int
    replicated: bool
    """False where the label has one sample or one donor."""
    above_cutoff: Share | None = None
    best: Contrast | None = None
    """The cell type with the strongest evidence."""


class CaseTest(Model):
    limit: Share
    labels: tuple[CaseLabel, ...] = ()
    """Empty where the query has no cases."""


class GroupStatus(StrEnum):
    USABLE = "usable"
    SET_ASIDE = "set-aside"
    CASE_SPECIFIC = "case-specific"
    TOO_THIN = "too-thin"


class Group(Model):
    """A cell type or cluster of the query."""

    name: str
    status: GroupStatus
    control_cells: int
    case_cells: int
    control_share: Share | None = None
    case_share: Share | None = None
    """Distant share of all case cells together."""
    contrasts: tuple[Contrast, ...] = ()


class Sample(Model):
    """A sample of the query."""

    name: str
    """Its id, followed by its dataset where ids recur."""
    dataset: str
    donor: str | None = None
    condition: str
    control: bool
    cells: int
    scored_cells: int
    stranded_cells: int
    distant_share: Share | None = None
    k_min: int
    """The size at which its cells' neighborhoods start."""
    by_group: dict[str, Share] = {}
    """Its distant share in each cell type where it has enough scored cells."""


class Dataset(Model):
    """A dataset of the query."""

    name: str
    control_samples: int
    case_samples: int
    cells: int
    control_share: Share | None = None
    interval: Interval | None = None
    case_share: Share | None = None
