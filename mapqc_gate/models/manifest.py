"""A submitter's manifest: where the data is and what its columns mean."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from mapqc_gate.models import Model

MANIFEST_ENDING = ".mapqc.yaml"


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


# Labels are read as typed, but an editor that checks a file against the schema sees `0` and `no` as other types.
_Typed = str | float | bool
Sha256 = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$"), BeforeValidator(_lower_case)]
# Left out when it is None, so that documents about other files stay as they are.
Modality = Annotated[str | None, Field(exclude_if=lambda name: name is None)]
Label = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]}, mode="validation")]
NameList = Annotated[tuple[str, ...], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
LabelList = Annotated[tuple[str, ...], BeforeValidator(_as_list, json_schema_input_type=_Typed | list[_Typed])]


class Columns(Model):
    """The names of the columns that describe each cell."""

    sample: str | None = None
    dataset: str | None = None
    condition: str | None = None
    donor: str | None = None
    cell_type: str | None = None
    role: str | None = None
    """In a joint file, the column that tells query cells from reference cells."""
    covariates: NameList = Field((), exclude_if=lambda names: not names)
    """Assay, site, run, sex and the like."""

    @property
    def by_field(self) -> dict[str, str | None]:
        """All but the covariates."""
        return {field: column for field, column in self if field != "covariates"}


class Source(Model):
    """One data file, and how to read it."""

    data: str
    """A path from this file's folder, or an https address."""
    sha256: Sha256 | None = None
    """Checksum of the data. An address needs one."""
    modality: Modality = None
    """In a MuData file, the modality to read. Other files take no notice of it."""
    embedding: str | None = None
    """An obsm key, `X`, or in a table the prefix of the coordinate columns."""
    columns: Columns = Columns()
    query_label: Label | None = None
    """In a joint file, the value of the role column on query cells."""
    control: LabelList = ()
    """The values of the condition column that mean control."""
    sample_sheet: str | None = None
    """A table with a row a sample, which supplies columns that the data lacks."""
    sample_sheet_sha256: Sha256 | None = None
    """Checksum of the sample sheet, which pins it."""


class Submission(Source):
    """A `*.mapqc.yaml` file. Its name, less that ending, is the submission's name."""

    version: Literal[1]
    title: str | None = None
    case: LabelList | None = None
    """The values of the condition column that are cases. If given, the query must have these and no others."""
    embedding_before: str | None = None
    """The query's own embedding from before the mapping, such as `X_pca`, which shows what the mapping erased."""
