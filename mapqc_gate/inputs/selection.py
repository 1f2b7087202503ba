"""Finds the columns and the embedding that were named, in data that is open."""

from collections.abc import Collection
from dataclasses import dataclass

from mapqc_gate.inputs import embedding
from mapqc_gate.io.cells import CellData, Labels, Matrix, Sheet
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, all_quoted, quoted, suggestion
from mapqc_gate.models.manifest import Source
from mapqc_gate.models.policy import Scoring


@dataclass(frozen=True)
class Needs:
    """What the input must offer, which depends on what is to be computed."""

    verdict: bool
    """Scores alone need no controls, and take any embedding."""
    exclude_same_dataset: bool
    min_reference_samples: int
    min_cells: int = 1

    @classmethod
    def for_verdict(cls, scoring: Scoring) -> "Needs":
        return cls(True, scoring.exclude_same_dataset, scoring.min_reference_samples, scoring.min_cells)

    def fields(self, *, query: bool) -> list[str]:
        return ["sample", *["dataset"] * self.exclude_same_dataset, *["condition"] * (self.verdict and query)]


@dataclass(frozen=True)
class Selection:
    """What was found. Anything that was not has been reported, and the checks that need it are passed over."""

    source: Source
    cells: int
    labels: dict[str, Labels]
    sheet: Sheet | None
    embedding: str | None
    matrix: Matrix | None

    def has(self, field: str) -> bool:
        return field in self.labels or (field != "sample" and self.sheet is not None and field in self.sheet.fields)

    def column(self, field: str) -> str:
        return getattr(self.source.columns, field) or field


def setting(key: str) -> str:
    """A manifest key, together with the flag that does the same."""
    flag = key.removeprefix("columns.").replace("_", "-")
    return f"`{key}` (or --{flag})"


def select(
    data: CellData,
    source: Source,
    sheet: Sheet | None,
    findings: Findings,
    *,
    required: Collection[str],
    optional: Collection[str] = (),
) -> Selection:
    """A `required` field must be named, and any that is named must be there unless it is `optional`."""
    labels = {}
    for field, column in source.columns:
        key = f"columns.{field}"
        in_sheet = sheet is not None and field in sheet.fields and field != "sample"
        with findings.gathering(key):
            if column is not None and (found := data.labels(column)) is not None:
                labels[field] = found
            elif column is not None and field not in optional and not in_sheet:
                message = f"The {field.replace('_', ' ')} column {quoted(column)} is not in the data."
                fix = f"{suggestion(column, data.columns)}{_how_to_name(field, data)}"
                findings.append(codes.COLUMN_MISSING(message, fix, key=key))
            elif column is None and field in required and not in_sheet:
                findings.append(
                    codes.COLUMN_UNNAMED(f"No {field} column is named.", _how_to_name(field, data), key=key)
                )

    name, matrix = source.embedding, None
    with findings.gathering("embedding"):
        if name is None:
            name = embedding.only_candidate(data)
            message = f"No embedding is named, and {quoted(name)} is the only one that could be meant."
            findings.append(codes.EMBEDDING_CHOSEN(message, "Check that it is the mapped one, and name it."))
        matrix = embedding.find(data, name)
    return Selection(source, data.cells, labels, sheet, name, matrix)


def _how_to_name(field: str, data: CellData) -> str:
    by_sheet = f", or give it in a {setting('sample_sheet')}" if field in ("dataset", "condition", "donor") else ""
    return f"Name one with {setting(f'columns.{field}')}{by_sheet}. The columns are: {all_quoted(data.columns, 30)}."
