"""From what the caller gave to a validated mapping."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.models.findings import Finding
from mapqc_gate.models.mapping import Mapping
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.provenance import Provenance

if TYPE_CHECKING:
    from anndata import AnnData

Location: TypeAlias = "str | PathLike[str]"
Data: TypeAlias = "AnnData | Location"


class Flags(TypedDict, total=False):
    """The keywords that say how to read data. They match the command line's flags."""

    embedding: str | None
    embedding_before: str | None
    role: str | None
    query_label: str | int | None
    sample: str | None
    dataset: str | None
    condition: str | None
    donor: str | None
    cell_type: str | None
    control: Sequence[str | int] | str | int | None
    sample_sheet: Location | None


@dataclass(frozen=True)
class Prepared:
    name: str
    title: str | None
    policy: Policy
    """With the caller's overrides applied; the defaults if there is none, or if it could not be read."""
    policy_folder: Path | None
    findings: tuple[Finding, ...]
    provenance: Provenance
    """All but what only scoring knows: resolved parameters, grouping and projection."""
    mapping: Mapping | None
    """None exactly when a finding is an error."""
    query_data: AnnData | Path | None = None
    """Where the query was read from, for those who need its expression."""
    query_rows: NDArray[np.intp] | None = None
    """The query's rows there, ascending."""
