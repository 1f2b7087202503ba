"""Where the query's expression is. Nothing of it is read until it is asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.data.expression import Expression
from mapqc_gate.inputs.sources import Origin
from mapqc_gate.io.opening import Address
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Finding, InvalidInput, Severity

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True, eq=False)
class ExpressionSource:
    data: AnnData | Path
    """The query's own data."""
    rows: NDArray[np.intp]
    """The query's rows there, ascending."""
    names: pd.Index
    x_is_embedding: bool
    modality: str | None
    other: Origin | None
    """What the caller gave as `expression`, to be read in place of `data`."""
    layer: str | None

    @property
    def asked_for(self) -> bool:
        return self.other is not None or self.layer is not None

    @property
    def is_absent(self) -> bool:
        """Whether there is no matrix of genes to choose from, as in a packed file."""
        from mapqc_gate.io.expression import matrix_names

        if self.other is not None:
            return False
        return not matrix_names(self.data, x_is_embedding=self.x_is_embedding, modality=self.modality)

    def read(self) -> Expression:
        """Raises `InvalidInput`."""
        return self._surveyed

    @cached_property  # both the earlier embedding and the gene test ask for it, and it takes a pass over the file
    def _surveyed(self) -> Expression:
        from mapqc_gate.io.expression import matching_rows, read_expression

        if self.other is None:
            return read_expression(
                self.data, self.rows, self.layer, x_is_embedding=self.x_is_embedding, modality=self.modality
            )
        if isinstance(self.other, Address):
            message = "Expression is not fetched from an address."
            raise InvalidInput(codes.EXPRESSION_UNREADABLE(message, "Give the path of a copy."))
        rows = matching_rows(self.other, self.names, self.modality)
        return read_expression(self.other, rows, self.layer, modality=self.modality)

    def read_if_usable(self) -> Expression | Finding:
        """For steps that can do without it. The finding says why there is none, and is never an error."""
        try:
            return self.read()
        except InvalidInput as error:
            finding = error.findings[0]
        if finding.severity is Severity.ERROR or (finding.severity is Severity.INFO and self.asked_for):
            return codes.EXPRESSION_UNREADABLE(finding.message, finding.fix)
        return finding
