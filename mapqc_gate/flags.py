"""The flags that say how to read data, declared once for the command line, the Python API and `init`.

The command line imports this module before it has parsed anything, so it must stay light.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from os import PathLike
from typing import TypeAlias, TypedDict

Location: TypeAlias = str | PathLike[str]


class Kind(Enum):
    """What a flag's value names. The enum's value stands for it in `--help`."""

    EMBEDDING = "KEY"
    COLUMN = "COLUMN"
    LABEL = "VALUE"
    FILE = "FILE"
    MODALITY = "NAME"


@dataclass(frozen=True)
class Flag:
    keyword: str
    """Its name in Python."""
    kind: Kind
    help: str
    comment: str
    """What `init` writes above its key."""
    repeated: bool = False

    @property
    def option(self) -> str:
        return option_name(self.keyword)

    @property
    def key(self) -> str:
        """Its place in a manifest."""
        if self.kind is not Kind.COLUMN:
            return self.keyword
        return f"columns.{self.keyword}s" if self.repeated else f"columns.{self.keyword}"

    @property
    def setting(self) -> str:
        """Both ways to set it, for a message."""
        return f"`{self.key}` (or {self.option})"


def option_name(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


_TABLE = (
    Flag(
        "embedding",
        Kind.EMBEDDING,
        "the mapped embedding: an obsm key, X, or in a table the prefix of its columns",
        "The latent space from the mapping, not a UMAP and not the query's own PCA.",
    ),
    Flag(
        "reference_embedding",
        Kind.EMBEDDING,
        "the reference's embedding, if it has another name than the query's",
        comment="",  # a manifest cannot describe the reference
    ),
    Flag(
        "role",
        Kind.COLUMN,
        "in a joint file, the column that tells query cells from reference cells",
        "In a file that holds the reference too, what tells the two apart.",
    ),
    Flag(
        "query_label", Kind.LABEL, "the role column's value on query cells", "The role column's value on query cells."
    ),
    Flag("sample", Kind.COLUMN, "the sample that each cell comes from", "The sample that each cell comes from."),
    Flag(
        "dataset", Kind.COLUMN, "the study or dataset that each cell comes from", "The study that each cell comes from."
    ),
    Flag("condition", Kind.COLUMN, "the column that tells controls from cases", "What tells controls from cases."),
    Flag(
        "control",
        Kind.LABEL,
        "a condition that means control; repeat the flag for several",
        "The conditions that mean control.",
        repeated=True,
    ),
    Flag(
        "case",
        Kind.LABEL,
        "a condition that is a case; if any is given, the query must have exactly these",
        "The conditions that are cases. One that is missing from the data, or any other, is then an error.",
        repeated=True,
    ),
    Flag("cell_type", Kind.COLUMN, "cell type labels", "Optional: cell types, by which results are broken down."),
    Flag(
        "donor",
        Kind.COLUMN,
        "the donor that each cell comes from",
        "Optional: the donor, so that no finding rests on one person's samples.",
    ),
    Flag(
        "covariate",
        Kind.COLUMN,
        "a column such as assay, site, run or sex; repeat the flag for several",
        "Optional: columns such as assay, site, run or sex, which could pass for the disease.",
        repeated=True,
    ),
    Flag(
        "sample_sheet",
        Kind.FILE,
        "a table with a row a sample, for columns that the data lacks",
        "Optional: a table with a row a sample, for columns that the data lacks.",
    ),
    Flag(
        "embedding_before",
        Kind.EMBEDDING,
        "the query's own embedding from before the mapping, such as X_pca",
        "Recommended: the query's own PCA from before the mapping, which shows what the mapping erased.",
    ),
    Flag(
        "modality",
        Kind.MODALITY,
        "in a MuData file, the modality that was mapped, such as rna",
        "The modality of the MuData file that was mapped.",
    ),
)
FLAGS = {flag.keyword: flag for flag in _TABLE}


class Flags(TypedDict, total=False):
    """The same flags as keywords, for type checkers."""

    embedding: str | None
    reference_embedding: str | None
    role: str | None
    query_label: str | int | None
    sample: str | None
    dataset: str | None
    condition: str | None
    control: Sequence[str | int] | str | int | None
    case: Sequence[str | int] | str | int | None
    cell_type: str | None
    donor: str | None
    covariate: Sequence[str] | str | None
    sample_sheet: Location | None
    embedding_before: str | None
    modality: str | None
