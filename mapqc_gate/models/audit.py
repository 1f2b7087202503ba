"""An `audit.json` file: what `calibrate` found in a reference.

Shifts and offsets are in standard deviations of the cells of one type and sample, along the shift.
"""

from typing import Literal

from mapqc_gate.models import Model, Share
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.policy import Limits, Scoring
from mapqc_gate.models.result import Input

IntegrationStatus = Literal["integrated", "untested", "under-integrated", "over-integrated"]
DatasetStatus = Literal["mixes", "doubtful", "outlier", "not measured"]
ShiftOutcome = Literal["pass", "inconclusive", "under-integrated"]


class HeldOut(Model):
    """One dataset, judged against the rest of the reference."""

    name: str
    cells: int
    samples: int
    donors: int
    status: DatasetStatus = "not measured"
    distant_share: Share | None = None
    """Of its median donor."""
    interval: tuple[Share, Share] | None = None
    offset: float | None = None
    """The mean over its cells of their type's offset."""
    note: str = ""
    """Why it does not mix, or was not measured."""


class AtlasType(Model):
    """One cell type of the reference, or a cluster that stands for one."""

    name: str
    cells: int
    donors: int
    """Those with a sample that has `min_cells` of it."""
    datasets: int
    """Of those donors."""
    thin: str | None
    """Why the reference gives it no baseline of its own. None if it does."""
    set_aside_from: float | None = None
    """The planted shift from which most trials set it aside. None if none did, or none could judge it."""
    trials: int = 0
    """Those that could judge it without a shift, and did not set it aside then."""


class TypeInDataset(Model):
    dataset: str
    cell_type: str
    cells: int
    offset: float | None
    """How far their mean lies from the median of the other datasets' means."""
    distant_share: Share | None = None
    """With the dataset held out."""


class PlantedShift(Model):
    trial: int
    size: float
    distant_share: Share | None
    outcome: ShiftOutcome
    """By the checks `coverage`, `control-test` and `control-samples`."""


class Sensitivity(Model):
    """What the gate made of donors that were held out and moved ever further."""

    donors: int
    """In each trial."""
    trials: int
    """Those whose donors passed without a shift. Only they count."""
    fails_from: float | None
    """The shift from which most trials no longer passed. None if that is beyond the largest."""
    rejected_from: float | None
    """The shift from which most trials were `under-integrated`."""
    shifts: tuple[PlantedShift, ...]


class Integration(Model):
    """One embedding of the reference."""

    name: str
    input: Input
    status: IntegrationStatus
    reason: str
    between_datasets: float | None
    """The energy distance of donors of different datasets, over the distance between neighboring cells."""
    within_datasets: float | None
    """The same for donors of one dataset."""
    label_agreement: float | None
    """Cohen's kappa between cells' labels and their neighbors'."""
    kept_structure: Share | None
    """The least share that it keeps of the structure in another of the integrations."""
    merged_types: tuple[str, ...]
    """Cell types that another of the integrations keeps much better apart from the rest."""
    has_labels: bool
    datasets: tuple[HeldOut, ...] = ()
    worst: tuple[str, ...] = ()
    """The datasets to look at, the worst first."""
    cell_types: tuple[AtlasType, ...] = ()
    types_in_datasets: tuple[TypeInDataset, ...] = ()
    sensitivity: Sensitivity | None = None
    """None if no shifts were planted, or the reference has too few donors to spare any."""
    limit: Share | None = None
    """The control limit that its datasets give, if they give one."""

    @property
    def refused(self) -> bool:
        return self.status in ("under-integrated", "over-integrated")


class Audit(Model):
    """An `audit.json` file."""

    version: Literal[1] = 1
    tool_version: str
    outcome: Literal["calibrated", "not calibrated", "refused"]
    summary: str
    advice: tuple[str, ...]
    best: str | None
    """The integration that the policy is for. None if all are refused."""
    integrations: tuple[Integration, ...]
    """The best first."""
    limits: Limits
    scoring: Scoring
    findings: tuple[Finding, ...]
