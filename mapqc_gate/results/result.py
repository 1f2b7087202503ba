"""A verdict with its tables, and the way to and from a result folder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import PrivateAttr

from mapqc_gate.data.tables import Tables
from mapqc_gate.models.checks import GroupStatus, Verdict
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import Branding, Record
from mapqc_gate.models.scores import Evaluation
from mapqc_gate.report import FolderError, ReportError, branding, methods, text
from mapqc_gate.results import annotating
from mapqc_gate.results.frames import Frames, evaluate

if TYPE_CHECKING:
    from anndata import AnnData

    from mapqc_gate.flags import Location

__all__ = ["FolderError", "ReportError", "Result", "save_index"]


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

    @property
    def frames(self) -> Frames:
        """The checks, cell types, samples and other lists as DataFrames."""
        return Frames(self)

    @property
    def methods(self) -> str:
        """The report's methods paragraph."""
        return methods.paragraph(self, self._tables)

    def evaluate(self) -> Evaluation:
        """The paper's summary of the scores. The verdict does not rest on it."""
        self._require_scores()
        return evaluate(self._tables)

    def annotate(self, adata: AnnData, *, prefix: str = annotating.PREFIX) -> None:
        """Add columns to `adata.obs`, and a description of the run to `adata.uns["mapqc_run"]`, in place.

        The columns are `mapqc_score`, `mapqc_distant_share`, `mapqc_state`, `mapqc_reason`, and the booleans
        `mapqc_usable` and `mapqc_case_specific`, which are False for the reference. `prefix` replaces `mapqc`.
        """
        self._require_scores()
        cells = self.cells if "usable" in self.cells else _with_selection(self, self.cells)
        run = {"name": self.name, "verdict": self.verdict.value, "summary": self.summary}
        annotating.annotate(adata, cells, self.provenance, run, prefix)

    def neighborhood_cells(self, adata: AnnData, center: str) -> NDArray[np.bool_]:
        """For each cell of `adata`, whether it lies in the neighborhood around the query cell named `center`."""
        self._require_scores()
        return annotating.neighborhood_cells(adata, center, self._tables, self.provenance)

    def _require_scores(self) -> None:
        if self.cells.empty:
            raise ValueError("This result has no scores, since its input was invalid.")

    def save(self, folder: Location, pdf: bool = False, *, overwrite: bool = False, indexed: bool = False) -> None:
        """Write the result and its reports in place of any earlier ones.

        With `indexed`, the report links back to the index that `save_index` writes in the folder above.

        Raises `FileExistsError` if a file that is not ours is in the way, unless `overwrite` is set. Raises
        `ReportError`, once all else is written, if the PDF or a consortium's template could not be drawn.
        """
        from mapqc_gate.report import storage
        from mapqc_gate.report.drawing import Drawing

        path, drawing = storage.folder_apart(folder, self._inputs), Drawing()
        with storage.encoding(self._tables, storage.TABLES.values()) as tables:
            drawing.add_result(self.record, self._tables, self._branding, pdf=pdf, indexed=indexed)
            storage.write(path, self.record, self._branding, drawing.files | tables(), overwrite=overwrite)
        drawing.raise_problems()

    def __bool__(self) -> bool:
        """True only for a pass, so that `if result:` and `assert result` cannot let a failure through."""
        return self.verdict is Verdict.PASS

    def _repr_html_(self) -> str:
        from mapqc_gate.report.drawing import notebook

        return notebook(self.record, self._tables, self._branding)

    def __repr__(self) -> str:
        return f"<Result {text.plain(self.name)}: {text.verdict(self)}. {text.plain(self.summary)}>"

    def __str__(self) -> str:
        return f"{text.verdict(self)}: {text.plain(self.summary)}"


def protect_inputs(result: Result, inputs: Iterable[object], policy: object) -> Result:
    """Tell a result which files it came from, so that saving it never replaces one."""
    from mapqc_gate.report import storage

    result._inputs = storage.files_given(inputs, policy)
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


def _with_selection(record: Record, cells: pd.DataFrame) -> pd.DataFrame:
    """Version 1 chose no cells, so they are chosen by what it did record."""
    sound = [group.name for group in record.groups if group.status in (GroupStatus.USABLE, GroupStatus.CASE_SPECIFIC)]
    limit = record.provenance.limits.set_aside
    unmixed = [sample.name for sample in record.samples if sample.control and (sample.distant_share or 0) > limit]
    usable = cells["cell_type"].isin(sound) & ~cells["sample"].isin(unmixed) & (record.verdict is Verdict.PASS)
    claims = [(each.label, each.group) for group in record.groups for each in group.contrasts if each.retained]
    claimed = pd.MultiIndex.from_frame(cells[["condition", "cell_type"]]).isin(claims)
    return cells.assign(usable=usable, case_specific=usable & claimed & cells["state"].isin(["distant", "stranded"]))
