"""Reads what the embeddings of one submission share, once: its files, their labels and the earlier embedding."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar, cast

from mapqc_gate.inputs import before, reading
from mapqc_gate.inputs.before import Before
from mapqc_gate.inputs.expression import ExpressionSource
from mapqc_gate.inputs.reading import OpenData
from mapqc_gate.inputs.samples import Role
from mapqc_gate.inputs.sources import LocatedSource
from mapqc_gate.io.cells import Rows
from mapqc_gate.io.download import DownloadError
from mapqc_gate.models.findings import Findings, InvalidInput

T = TypeVar("T")


class Reader(ExitStack):
    """For one submission. Its files stay open until the `with` block ends."""

    def __init__(self, embeddings: Sequence[str | None] = ()) -> None:
        """`embeddings` are all that will be asked for, since a table's columns are read in one pass."""
        super().__init__()
        self._embeddings = embeddings
        self._read: dict[Hashable, tuple[Any, Findings]] = {}
        self.callback(self._read.clear)

    def open(self, side: Role, source: LocatedSource, findings: Findings, named_before: str | None = None) -> OpenData:
        """The side's data, with the embedding that `source` names. Raises `InvalidInput` if it cannot be opened."""

        def open_labels(found: Findings) -> OpenData:
            return self.enter_context(reading.open_labels(source, found, named_before, *self._embeddings))

        return reading.with_embedding(self._once(side, open_labels, findings), source, findings, named_before)

    def before(
        self, opened: OpenData, rows: Rows, named: str | None, expression: ExpressionSource, findings: Findings
    ) -> Before | None:
        """The query's embedding from before the mapping. Raises `InvalidInput`."""
        part = ("before", expression.x_is_embedding)  # X cannot be both the embedding and the expression
        return self._once(
            part, lambda found: before.read_or_derive(opened.data, rows, named, expression, found), findings
        )

    def _once(self, part: Hashable, read: Callable[[Findings], T], findings: Findings) -> T:
        """Every caller gets the findings of the first reading, and its value or its error."""
        if part not in self._read:
            found = Findings()
            try:
                self._read[part] = read(found), found
            except (InvalidInput, DownloadError) as error:
                self._read[part] = error, found
        outcome, found = self._read[part]
        findings.extend(found)
        if isinstance(outcome, Exception):
            raise outcome
        return cast("T", outcome)
