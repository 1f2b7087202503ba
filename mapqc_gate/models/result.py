"""The `result.json` file: a verdict, the figures behind it, and what it was computed from.

Shares run from 0 to 1, and None means that nothing could be measured. A result holds no absolute paths.
"""

import datetime
from typing import Literal

from pydantic import Field, JsonValue

from mapqc_gate.models import Model, Share
from mapqc_gate.models.checks import Check, GroupStatus, Verdict
from mapqc_gate.models.explanation import Explanation
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.manifest import Columns, Modality
from mapqc_gate.models.policy import Limits, Scoring

Interval = tuple[float, float]


CaseStatus = Literal["retained", "not-retained", "no-difference", "undecided"]


class ControlDonor(Model):
    name: str
    """The sample's, where no donor is named."""
    distant_share: Share


class ControlTest(Model):
    distant_share: Share | None = None
    """The median control donor's share of judged cells that are distant or stranded.

    In version 1: each control cell's share of neighborhoods in which its sample is distant, averaged over cells.
    """
    interval: Interval | None = None
    """90% interval over donors. In version 1: 99%, for the draw of neighborhoods."""
    limit: Share
    donors: tuple[ControlDonor, ...] = ()
    more_donors: int | None = None
    """Where the test is inconclusive, how many more such donors would settle it; None if over 50."""
    reference_share: Share | None = None
    """The same median for the reference's own donors, each left out in turn."""
    reference_donors: tuple[Share, ...] = ()
    """Their shares, ascending."""
    stranded_share: Share | None = None
    """The share of judged control cells that have no reference near them."""
    above_cutoff: Share | None = None
    """The published summary: the share of scored control cells with a MapQC score above 2."""
    driving_samples: tuple[str, ...] = ()
    """Where the limit is not met, the control samples that are over it, from the most distant cells down."""
    driving_groups: tuple[str, ...] = ()


class Contrast(Model):
    """One case label against the controls, in one cell type."""

    label: str
    group: str
    excess: float
    """The separation: how much more often a case cell lies beyond a control cell than the reverse.

    In version 1: `case_share` less the controls' distant share.
    """
    interval: Interval
    """Allows for how much the donors differ within a condition. In version 1: for the draw of neighborhoods."""
    retained: bool
    """Whether a disease is claimed here."""
    samples: int
    """The case samples that took part."""
    supporting_samples: tuple[str, ...]
    """Those of the donors whose own separation is above the limit."""
    supporting_donors: int
    case_donors: int | None = None
    control_donors: int | None = None
    paired: bool = False
    """Whether each donor was compared with themselves."""
    kept: Share | None = None
    """The share of the separation before the mapping that is left; None if there was none to keep here."""

    bar: float | None = None
    """Version 1 only: a case sample stood out where its z-score exceeded both 0 and the controls' by this much."""
    case_share: Share | None = None
    """Version 1 only: the share of cells that stood out in the median case sample."""

    def lost(self, limit: float) -> bool:
        return self.kept is not None and self.kept < limit


class CaseLabel(Model):
    label: str
    status: CaseStatus
    """A disease is claimed only where it is `retained`."""
    samples: int
    donors: int
    replicated: bool
    """False where the label has one donor with enough cells."""
    kept: Share | None = None
    """The share of its separation before the mapping that is left; None if there was none to keep."""
    above_cutoff: Share | None = None
    best: Contrast | None = None
    """The cell type with the strongest evidence."""


class CaseTest(Model):
    limit: Share
    labels: tuple[CaseLabel, ...] = ()
    """Empty where the query has no cases."""


class Kept(Model):
    """What is left of the query's own embedding from before the mapping."""

    difference: Share | None = None
    """Of the cases' separation, for the label that kept least; None if no label had a clear one."""
    limit: Share
    """For `difference`."""
    structure: Share | None = None
    """Of the query's distinct clusters; None if it had none."""


class Group(Model):
    """A cell type or cluster of the query."""

    name: str
    status: GroupStatus
    control_cells: int
    case_cells: int
    control_share: Share | None = None
    """Distant share of its control cells together, less those of samples that are set aside."""
    case_share: Share | None = None
    """Distant share of all case cells together."""
    kept_structure: Share | None = None
    """1 if its cells still have no neighbors from clusters that were apart before the mapping, and 0 by chance."""
    contrasts: tuple[Contrast, ...] = ()
    usable_cells: int | None = None
    """Those that are safe to analyse: none unless the mapping passes. None in version 1, as is the next."""
    case_specific_cells: int | None = None
    """Of those, the case cells that show the disease."""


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
    """Those with a MapQC score."""
    judged_cells: int | None = None
    """Those that are close, distant or stranded. None in version 1."""
    stranded_cells: int
    distant_share: Share | None = None
    """The share of its judged cells that are distant or stranded."""
    set_aside: bool = False
    """True for a control that does not mix while the median donor does. Its cells are not usable."""
    k_min: int
    """The size at which its cells' neighborhoods start."""
    by_group: dict[str, Share] = {}
    """Its distant share in each cell type where it has enough judged cells."""


class Dataset(Model):
    """A dataset of the query."""

    name: str
    control_samples: int
    case_samples: int
    cells: int
    control_share: Share | None = None
    interval: Interval | None = None
    case_share: Share | None = None


class CovariateValue(Model):
    """The query's cells with one value of a covariate, or one range of a quantity."""

    value: str
    control_samples: int
    """A sample counts under the value that most of its cells have."""
    case_samples: int
    reference_samples: int | None = None
    """None if the reference lacks the covariate."""
    control_cells: int
    case_cells: int
    control_share: Share | None = None
    """The distant share of all these control cells together."""
    case_share: Share | None = None


class Covariate(Model):
    name: str
    values: tuple[CovariateValue, ...]
    confounded: tuple[str, ...] = ()
    """The case labels that have no value in common with the controls."""
    controls_differ: bool = False
    """Whether most reference samples have another value than any control."""
    baseline_samples: int | None = None
    """Where the baseline was narrowed to the reference samples that match in it, how many those are."""


class Input(Model):
    """The query or the reference, as declared and as found."""

    file: str | None = None
    """The file's name or address; None for data in memory."""
    sha256: str | None = None
    """The file's checksum, as `sha256sum` gives it. Unless it is pinned, a file of over 2 GB has none."""
    content_sha256: str | None = None
    """Checksum of the coordinates and labels that were used."""
    modality: Modality = None
    embedding: str | None = None
    embedding_before: str | None = None
    """The key of the query's embedding from before the mapping, where one was read from the data."""
    before_derived_from: str | None = None
    """Where it was derived instead, the expression that it is a PCA of."""
    columns: Columns = Columns()
    query_label: str | None = None
    control: tuple[str, ...] = ()
    case: tuple[str, ...] | None = None
    """The query's case labels, if they were declared."""
    sample_sheet: str | None = None
    sample_sheet_sha256: str | None = None
    cells: int | None = None
    dimensions: int | None = None
    samples: int | None = None
    datasets: int | None = None


class Provenance(Model):
    date: datetime.date | None = None
    """The day of the check, in UTC."""
    query: Input = Input()
    reference: Input = Input()
    manifest: str | None = None
    policy: str | None = None
    """The policy's file name; None where the built-in defaults applied."""
    policy_sha256: str | None = None
    flags: dict[str, str | tuple[str, ...]] = {}
    """Those that said where the data is and how to read it, by their names in Python. Files go by name alone."""
    rules: str | None = None
    """The name of the policy's file of rules."""
    rules_sha256: str | None = None
    """Its checksum. If it imports files beside it, the checksum of what `sha256sum` prints for all, sorted by name."""
    overrides: tuple[str, ...] = ()
    """The flags that took the place of a value in the policy or the manifest."""
    parameters: Scoring = Scoring()
    """As resolved. Where sizes were derived, `k_min` is the smallest over the samples."""
    derived: tuple[str, ...] = ()
    """The parameters that were derived from the data."""
    limits: Limits = Limits()
    settings: dict[str, JsonValue] = {}
    """The policy's other keys that bear on every verdict, such as `case_test`."""
    grouping: Literal["query labels", "transferred labels", "clusters"] | None = None
    projection: Literal["UMAP", "PCA"] | None = None
    """What the map shows."""
    versions: dict[str, str] = {}
    command: str | None = None
    """A shell command that gives this result again."""


Reading = Literal["control", "case", "unclear", "left out"]


class DesignRow(Model):
    """The cells of one side that have one condition, and what the gate took them for."""

    side: Literal["query", "reference"]
    label: str | None = None
    """None for cells without a condition."""
    read_as: Reading
    donors: int | None = None
    """A sample without a donor counts as one. None if no sample has any."""
    samples: int | None
    """None if the sample column is missing."""
    cells: int


class Record(Model):
    """A verdict with its evidence."""

    version: Literal[1, 2] = 2
    name: str
    """The manifest's or the data's file name, less its ending."""
    title: str | None = None
    verdict: Verdict
    summary: str
    """One sentence. It names any waiver that the verdict rests on."""
    design: tuple[DesignRow, ...] = ()
    control: ControlTest
    case: CaseTest
    kept: Kept | None = None
    """None without an embedding from before the mapping."""
    groups: tuple[Group, ...] = ()
    samples: tuple[Sample, ...] = ()
    datasets: tuple[Dataset, ...] = ()
    covariates: tuple[Covariate, ...] = ()
    checks: tuple[Check, ...]
    findings: tuple[Finding, ...] = ()
    explanation: Explanation | None = None
    provenance: Provenance


class Branding(Model):
    """The `branding.json` file beside a result, kept so that its reports can be drawn again in a consortium's look."""

    version: Literal[1, 2] = 2
    name: str | None = None
    logo: str | None = Field(None, pattern=r"^data:image/(png|jpeg|svg\+xml);base64,[A-Za-z0-9+/=]*$")
    templates: dict[str, str] = {}
    """The source of each template that takes the place of a built-in one, by name."""
