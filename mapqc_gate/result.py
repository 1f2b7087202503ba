"""A verdict with its tables, and the way to and from a result folder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import PrivateAttr

from mapqc_gate.inputs.labels import meaning
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import Branding, Input, Record
from mapqc_gate.report import FolderError, ReportError, branding, text
from mapqc_gate.tables import Tables

if TYPE_CHECKING:
    from anndata import AnnData

    from mapqc_gate.flags import Location

__all__ = ["FolderError", "ReportError", "Result", "save_index"]

_OBS_COLUMNS = {
    "mapqc_score": "mapqc_score",
    "distant_share": "mapqc_distant_share",
    "state": "mapqc_state",
    "reason": "mapqc_reason",
}
"""The columns of `cells` that `annotate` copies, and their names in `obs`."""


class Result(Record):
    """Everything in `result.json`, with the per-cell scores and the other tables."""

    _tables: Tables = PrivateAttr(default_factory=Tables)
    _branding: Branding = PrivateAttr(default_factory=Branding)
    _inputs: tuple[Path, ...] = PrivateAttr(default=())

    @classmethod
    def of(
        cls, record: Record, tables: Tables, policy: Policy | None = None, policy_folder: Path | None = None
    ) -> Self:
        """The policy supplies the consortium's name, logo and templates."""
        consortium, findings = branding.read(policy.consortium, policy_folder or Path()) if policy else (Branding(), [])
        new = [finding for finding in findings if finding not in record.findings]
        return cls._join(record.model_copy(update={"findings": (*record.findings, *new)}), tables, consortium)

    @classmethod
    def load(cls, folder: Location) -> Self:
        """Read what `save` wrote. Raises `FolderError` if it is not all there."""
        from mapqc_gate.report import storage

        path = Path(folder)
        record = storage.read_record(path)
        result = cls._join(record, storage.read_tables(path, record), storage.read_branding(path))
        if storage.read_record(path) != record:
            raise FolderError(f"Another run wrote to {path} while it was read. Try again.")
        return result

    @classmethod
    def _join(cls, record: Record, tables: Tables, consortium: Branding) -> Self:
        result = cls(**{name: getattr(record, name) for name in record.model_fields_set})
        result._tables, result._branding = tables, consortium
        return result

    @property
    def record(self) -> Record:
        """Only what `result.json` holds."""
        return Record(**dict(self))

    @property
    def tables(self) -> Tables:
        return self._tables

    @property
    def cells(self) -> pd.DataFrame:
        """A row a query cell, in the input's order."""
        return self._tables.cells

    @property
    def branding(self) -> Branding:
        return self._branding

    def annotate(self, adata: AnnData) -> None:
        """Add `mapqc_score`, `mapqc_distant_share`, `mapqc_state` and `mapqc_reason` to `adata.obs`, in place."""
        if self.cells.empty:
            raise ValueError("This result has no scores, since its input was invalid.")
        rows = _query_rows(adata.obs, self.provenance.query)
        source = np.full(adata.n_obs, -1)  # each cell's row in `cells`, or -1 for a cell that has none
        source[rows] = _match(adata.obs_names[rows], self.cells.index)
        for column, name in _OBS_COLUMNS.items():
            values = self.cells[column]
            taken = pd.Series(values.array.take(source, allow_fill=True))
            adata.obs[name] = taken.array if isinstance(values.dtype, pd.CategoricalDtype) else taken.to_numpy()

    def save(self, folder: Location, pdf: bool = False, *, overwrite: bool = False) -> None:
        """Write the result and its reports in place of any earlier ones.

        Raises `FileExistsError` if a file that is not ours is in the way, unless `overwrite` is set. Raises
        `ReportError`, once all else is written, if the PDF or a consortium's template could not be drawn.
        """
        from mapqc_gate.io.writing import require_apart
        from mapqc_gate.report import storage
        from mapqc_gate.report.drawing import Drawing

        if folder == "":
            raise ValueError("`folder` is empty. For the working folder, give '.'.")
        require_apart([Path(folder)], storage.PROOFS, self._inputs)
        drawing = Drawing()
        drawing.add_result(self.record, self._tables, self._branding, pdf=pdf)
        storage.write(Path(folder), self.record, self._tables, self._branding, drawing.files, overwrite=overwrite)
        drawing.raise_problems()

    def _repr_html_(self) -> str:
        from mapqc_gate.report.drawing import notebook

        return notebook(self.record, self._tables, self._branding)

    def __repr__(self) -> str:
        return f"<Result {text.plain(self.name)}: {text.verdict(self)}. {text.plain(self.summary)}>"

    def __str__(self) -> str:
        return f"{text.verdict(self)}: {text.plain(self.summary)}"


def protect_inputs(result: Result, inputs: Iterable[object], policy: object) -> Result:
    """Tell a result which files it came from, so that saving it never replaces one. Data in memory is passed over."""
    from mapqc_gate.io.documents import files_read

    paths = [Path(data) for data in inputs if isinstance(data, str | PathLike)]
    read = files_read(paths, Path(policy) if isinstance(policy, str | PathLike) else None)
    result._inputs = tuple(path.absolute() for path in read)
    return result


def save_index(
    results: Sequence[Result] | Mapping[str, Result],
    folder: Location,
    *,
    overwrite: bool = False,
    unjudged: Sequence[str] = (),
) -> None:
    """Write `index.html` and `summary.md` for results saved in subfolders, named by the keys or else as they are.

    `unjudged` are the names of the run's submissions that have no result.
    """
    from mapqc_gate.report import markdown, ranking, storage
    from mapqc_gate.report.drawing import Drawing

    named = list(results.items()) if isinstance(results, Mapping) else [(result.name, result) for result in results]
    candidates = [ranking.Candidate(name, result.record, Path(name)) for name, result in named]
    drawing = Drawing()
    page = drawing.ranking_page(candidates, named[0][1].branding if named else Branding(), unjudged)
    summary = markdown.render([each.record for each in candidates])
    if unjudged:
        summary = f"**No verdict:** {markdown.escape(ranking.unjudged_note(unjudged))}\n\n{summary}"
    storage.write_index(Path(folder), page, summary, [*dict(named), *unjudged], overwrite=overwrite)
    drawing.raise_problems()


def _query_rows(obs: pd.DataFrame, query: Input) -> NDArray[np.intp]:
    """In a joint file, a reference cell may share its name with a query cell."""
    if query.columns.role not in obs.columns or query.query_label is None:
        return np.arange(len(obs))
    roles = obs[query.columns.role]
    spellings = [role for role in roles.unique() if meaning(str(role)) == meaning(query.query_label)]
    return np.flatnonzero(roles.isin(spellings))


def _match(names: pd.Index, scored: pd.Index) -> NDArray[np.intp]:
    if names.equals(scored):
        return np.arange(len(scored))
    if names.is_unique and scored.is_unique:
        found = scored.get_indexer(names)
        if (found >= 0).any():
            return found
        raise ValueError("None of these cells is in the result. Pass the AnnData that was checked.")
    raise ValueError("Cell names repeat, so cells are matched by order. Pass the AnnData as it was when checked.")
