"""What `explain` adds to a result."""

from typing import Literal

from mapqc_gate.models import Model, Share
from mapqc_gate.models.checks import CheckName, GroupStatus
from mapqc_gate.models.policy import Opinion

Mark = Literal["ambient", "stress", "ribosomal", "mitochondrial"]
Replicates = Literal["donors", "samples"]
Selection = Literal["distant", "case-specific"]
CellSet = Literal["case-specific", "distant cases", "distant controls", "close", "other cell types"]
Measure = Literal["counts", "detected genes", "MALAT1", "mitochondrial", "ribosomal", "stress"]


class Spread(Model):
    """A second opinion over a set of cells."""

    cells: int
    mean: float
    percentiles: tuple[float, float, float, float, float]
    """The 5th, 25th, 50th, 75th and 95th."""


class SecondOpinion(Model):
    name: Opinion
    median: float | None = None
    """What a limit applies to: over controls for LISI and kBET, else over the query or its clusters."""
    control: Spread | None = None
    case: Spread | None = None
    by_group: dict[str, float] = {}
    """The same median in each cell type."""
    note: str
    """How to read it here, or why it was not computed."""
    fix: str | None = None
    """What would let it be computed."""

    @property
    def label(self) -> str:
        return CheckName(self.name).label

    @property
    def scale(self) -> tuple[int, int]:
        """The worst and the best value."""
        return {"knn-correlation": (-1, 1), "cluster-preservation": (0, 5)}.get(self.name, (0, 1))


class Level(Model):
    """A gene in a set of cells."""

    fraction: Share
    """The share of the cells in which it is detected."""
    mean: float
    """Mean log-normalised expression."""


class Gene(Model):
    """A gene that is higher in a cell type's distant cells than in its close ones."""

    name: str
    t: float
    p_adjusted: float
    log2_fold_change: float
    distant: Level
    levels: dict[CellSet, Level]
    """Sets with too few cells are left out."""
    donors: int
    """Donors whose own distant cells show it."""
    in_controls: bool | None
    """Whether distant control cells show it; None where they are too few, or case-specific cells were compared."""
    marks: tuple[Mark, ...] = ()
    """The kinds of artifact that it may be."""
    source: str | None = None
    """A cell type that expresses it far more, and so may have leaked it."""
    sample_wide: bool = False
    """Whether it is also raised in the other cell types of the same samples."""


class Quality(Model):
    """A measure of cell quality: a median for counts and detected genes, else a mean share of a cell's expression."""

    measure: Measure
    distant: float
    close: float
    suspect: bool


LEADING_GENES = 20
"""The genes that a report shows, and that a reading rests on."""


class Comparison(Model):
    """Distant against close cells, in one cell type."""

    group: str
    status: GroupStatus
    selection: Selection = "distant"
    """The cells that were compared with close ones. Every field that is named for distant cells describes these."""
    distant_cells: int
    close_cells: int
    reading: str
    """What the comparison suggests, or why it could not be made."""
    donors: int = 0
    """Donors with enough distant cells to be tested."""
    passing: int = 0
    """Genes that pass the test and the filters."""
    genes: tuple[Gene, ...] = ()
    """The strongest of them, by t."""
    quality: tuple[Quality, ...] = ()

    @property
    def leading(self) -> tuple[Gene, ...]:
        return self.genes[:LEADING_GENES]


class Explanation(Model):
    """Genes behind distant cells, and second opinions."""

    genes_note: str
    """What expression was compared, or why none was."""
    comparisons: tuple[Comparison, ...] = ()
    replicates: Replicates = "donors"
    """Samples stand in for donors where the query names none."""
    opinions: tuple[SecondOpinion, ...] = ()
