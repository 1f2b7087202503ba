"""What keeps cells that have been read from being judged. Every check goes on after a problem, to find the rest."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.flags import FLAGS
from mapqc_gate.inputs import copies, embedding
from mapqc_gate.inputs.labels import meaning, with_counts
from mapqc_gate.inputs.reading import OpenData, RawCells, column_name
from mapqc_gate.inputs.samples import Role
from mapqc_gate.inputs.sheets import SHEET_FIELDS
from mapqc_gate.io.cells import require_within
from mapqc_gate.io.limits import MAX_QUERY_SAMPLES, MAX_SAMPLES_BY_TYPES
from mapqc_gate.mapping import Cells
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, InvalidInput, all_quoted, counted, listed, quoted, suggestion
from mapqc_gate.models.policy import Scoring

_NEIGHBORS = 10
_FARTHER = 1.4  # a held-out study of the same space comes to about 1.15, and a rotated space to 1.5 or more
_DENSER = 0.25  # cells this much closer together than the reference's are on another scale


@dataclass(frozen=True)
class Requirements:
    """What the input must offer, which depends on what is to be computed."""

    verdict: bool
    """Scores alone need no controls, and take any embedding."""
    exclude_same_dataset: bool
    min_reference_samples: int
    min_cells: int = 1

    @classmethod
    def for_verdict(cls, scoring: Scoring) -> Self:
        return cls(True, scoring.exclude_same_dataset, scoring.min_reference_samples, scoring.min_cells)

    def excludes_pairs(self, reference_datasets: Collection[str]) -> bool:
        """Whether pairs of samples from one dataset are left out. A verdict keeps them if there are no others."""
        return self.exclude_same_dataset and not (self.verdict and len(reference_datasets) == 1)

    def fields(self, role: Role) -> list[str]:
        fields = ["sample"]
        if self.exclude_same_dataset:
            fields.append("dataset")
        if self.verdict and role == "query":
            fields.append("condition")
        return fields


def check_columns(
    opened: OpenData, findings: Findings, *, required: Collection[str], optional: Collection[str] = ()
) -> None:
    """A `required` field must be named, and any that is named must be there unless it is `optional`."""
    settled = set(opened.fields)
    if opened.source.sheet is not None and opened.sheet is None:
        settled.update(SHEET_FIELDS)  # the sheet is reported as unreadable, and may well have them
    for field, column in opened.source.declared.columns:
        if field in settled:
            continue
        flag = FLAGS[field]
        by_sheet = f", or give it in a {FLAGS['sample_sheet'].setting}" if field in SHEET_FIELDS else ""
        fix = f"Name one with {flag.setting}{by_sheet}. The columns are: {all_quoted(opened.data.columns, 30)}."
        if field in opened.absent and field not in optional:
            message = f"The {field.replace('_', ' ')} column {quoted(column)} is not in the data."
            findings.append(codes.COLUMN_MISSING(message, suggestion(column, opened.data.columns) + fix, key=flag.key))
        elif column is None and field in required:
            findings.append(codes.COLUMN_UNNAMED(f"No {field} column is named.", fix, key=flag.key))


def check_reference(reference: RawCells, requirements: Requirements, findings: Findings) -> None:
    if requirements.verdict:
        _check_values(reference, findings)
    if reference.fields.issuperset(requirements.fields("reference")) and not findings.errors:
        check_size([(sample.dataset, sample.cells) for sample in reference.samples], requirements, findings)


def check_size(samples: Collection[tuple[str, int]], requirements: Requirements, findings: Findings) -> None:
    """Whether samples, each given as its dataset and its number of cells, are enough for a baseline."""
    sizes = Counter(dataset for dataset, cells in samples if cells >= requirements.min_cells)
    excluded = requirements.excludes_pairs({dataset for dataset, _ in samples})
    count, wanted = sizes.total(), requirements.min_reference_samples
    pairs, wanted_pairs = (count**2 - sum(size**2 for size in sizes.values())) // 2, wanted * (wanted - 1) // 2
    large = f" of at least {requirements.min_cells} cells" if requirements.min_cells > 1 else ""
    has = f"The reference has {counted(count, 'control sample')}{large} in {counted(len(sizes), 'dataset')}"
    if count < wanted:
        message = f"{has}; a baseline needs {wanted} (`min_reference_samples`)."
        fix = "Use a reference with more samples, or name a finer sample column."
        findings.append(codes.REFERENCE_TOO_SMALL(message, fix, key="columns.sample"))
    elif excluded and pairs < wanted_pairs:
        message = (
            f"{has}, which gives {counted(pairs, 'pair')} from different datasets; a baseline needs {wanted_pairs}."
        )
        fix = (
            "Add samples from other datasets, name a finer dataset column, or set `exclude_same_dataset: false` "
            "under `scoring` in the policy to compare samples within a dataset."
        )
        findings.append(codes.REFERENCE_TOO_SMALL(message, fix, key="columns.dataset"))


def check_query(query: RawCells, requirements: Requirements, findings: Findings) -> None:
    for field in dict.fromkeys([*requirements.fields("query"), "dataset"]):
        _check_complete(query, field, findings)
    if requirements.verdict:
        _check_controls(query, findings)
        _check_samples(query, findings)
    if query.coordinates is not None and query.embedding is not None:
        with findings.gathering("embedding"):
            _require_undamaged(query.embedding, query.coordinates, query)
            if requirements.verdict:
                _check_values(query, findings)


def _require_undamaged(name: str, coordinates: embedding.Coordinates, query: RawCells) -> None:
    if (damaged := coordinates.damaged) is None:
        return
    counts = np.bincount(query.sample[damaged], minlength=len(query.samples)).tolist()
    by_sample = with_counts(zip((sample.name for sample in query.samples), counts, strict=True))
    message = (
        f"In {quoted(name)}, {sum(counts):,} of {counted(len(damaged), 'query cell')} have coordinates that are "
        f"missing (NaN or all zero), infinite or too large. By sample: {by_sample}."
    )
    if damaged.all():
        fix = "Name an embedding that holds the mapped query. Joining two files leaves gaps where only one has a key."
    else:
        fix = "Map these cells again, or remove them if they failed quality control."
    raise InvalidInput(codes.COORDINATES_DAMAGED(message, fix))


def _check_values(raw: RawCells, findings: Findings) -> None:
    if raw.cells is not None and raw.fingerprint is not None and raw.embedding is not None:
        with findings.gathering("embedding"):
            embedding.require_informative(raw.embedding, raw.role, raw.cells.embedding)
            copies.check_piles(raw.cells, raw.fingerprint.points, raw.role, findings)


def _check_complete(query: RawCells, field: str, findings: Findings) -> None:
    lacking = [each for each in query.annotations if each.label(field) is None]
    if not lacking or field not in query.fields:
        return
    cells = counted(sum(each.cells for each in lacking), "query cell")
    message = f"The {field} column {quoted(column_name(query.declared, field))} is empty or `nan` for {cells}."
    fix = "Add it to the query's `obs` before joining it to the reference"
    if field != "sample":
        message += f" By sample: {with_counts((each.sample, each.cells) for each in lacking)}."
        fix += f", or give a row for each of these samples in a sample sheet, with {FLAGS['sample_sheet'].setting}"
    findings.append(codes.LABELS_MISSING(message, f"{fix}.", key=f"columns.{field}"))


def _check_controls(query: RawCells, findings: Findings) -> None:
    control = query.declared.control
    labelled = [(each.condition, each.cells) for each in query.annotations if each.condition is not None]
    found = sorted({label for label, _ in labelled})
    if control and (not found or set(map(meaning, control)) & set(map(meaning, found))):
        return
    message = f"No query cell has the control label {all_quoted(control)}." if control else "No control label is given."
    if found:
        message += f" The labels in {quoted(column_name(query.declared, 'condition'))} are: {with_counts(labelled)}."
    fix = (
        f"{suggestion(control[0], found) if control else ''}Give the label of the control samples with "
        f"{FLAGS['control'].setting}. A query needs samples in the reference's state, such as healthy ones, to be "
        "judged."
    )
    findings.append(codes.CONTROLS_MISSING(message, fix, key="control"))


def _check_samples(query: RawCells, findings: Findings) -> None:
    controls = set(map(meaning, query.declared.control))
    samples = [sample for sample in query.samples if sample.id]
    mixed = []
    for sample in samples:
        conditions = sample.labels("condition")
        if len(conditions) > 1 and not controls.issuperset(map(meaning, conditions)):
            mixed.append(f"{quoted(sample.name)} ({all_quoted(conditions, 4)})")
    if mixed:
        message = f"A sample is a control or one kind of case, but these hold several conditions: {listed(mixed)}."
        fix = "Name a finer sample column, or correct the condition of these cells."
        findings.append(codes.SAMPLE_MIXED(message, fix, key="columns.sample"))
    if pooled := [sample.name for sample in samples if len(sample.labels("donor")) > 1]:
        message = f"These samples hold cells of several donors, and count as their main donor's: {all_quoted(pooled)}."
        fix = "If they are pooled libraries, name a sample column that tells their donors apart."
        findings.append(codes.SAMPLE_POOLED(message, fix, key="columns.donor"))


def check_together(query: RawCells, reference: RawCells, requirements: Requirements, findings: Findings) -> None:
    """What shows only when both sides are looked at."""
    if query.dimensions and reference.dimensions and query.dimensions != reference.dimensions:
        message = (
            f"The query's embedding has {counted(query.dimensions, 'dimension')}, "
            f"and the reference's has {reference.dimensions:,}."
        )
        fix = "Name the embedding that mapping onto this reference gave, not the query's own."
        findings.append(codes.DIMENSIONS_DIFFER(message, fix, key="embedding"))
        return
    if not requirements.verdict or query.cells is None or reference.cells is None:
        return
    if query.fingerprint is not None and reference.fingerprint is not None:
        copies.check_copies(query.cells, query.fingerprint.points, reference.fingerprint.points, findings)
    _check_breakdown(query.cells, reference.cells, findings)
    excluded = requirements.excludes_pairs({sample.dataset for sample in reference.samples})
    _check_datasets(query.cells, reference.cells, excluded, findings)
    _check_control_labels(query.declared.control, (query.cells, reference.cells), findings)


def _check_breakdown(query: Cells, reference: Cells, findings: Findings) -> None:
    """The verdict's tables have an entry for each query sample and cell type."""
    samples = len(query.samples)
    types = {name for cells in (query, reference) if cells.cell_type is not None for name in cells.cell_type.categories}
    with findings.gathering("columns.sample"):
        fix = "Name a column that many cells share a value of, or split the query into several submissions."
        require_within(samples, MAX_QUERY_SAMPLES, "The number of query samples", fix)
        what = "The number of query samples times cell types"
        fix = "Name a coarser cell type column, or split the query."
        require_within(samples * len(types), MAX_SAMPLES_BY_TYPES, what, fix, "columns.cell_type")


def _check_datasets(query: Cells, reference: Cells, excluded: bool, findings: Findings) -> None:
    if shared := sorted(set(query.samples["dataset"]) & set(reference.samples["dataset"])):
        effect = "Pairs of samples from one dataset are left out" if excluded else "Its samples look closer for that"
        message = f"The query's dataset {all_quoted(shared)} is also in the reference. {effect}."
        fix = "If it is another study, give it another name. A query that the reference was built from is an easy test."
        findings.append(codes.DATASET_SHARED(message, fix, key="columns.dataset"))


def _check_control_labels(control: Collection[str], sides: Sequence[Cells], findings: Findings) -> None:
    seen = {meaning(label) for cells in sides for label in cells.samples["condition"] if label is not None}
    unused = [label for label in control if meaning(label) not in seen]
    if 0 < len(unused) < len(control):
        message = f"No sample has the control label {all_quoted(unused)}."
        fix = "Check its spelling, since controls under another spelling count as cases."
        findings.append(codes.CONTROL_LABEL_UNUSED(message, fix, key="control"))


def check_same_space(name: str, some: NDArray[np.float32], count: int, reference: Cells, findings: Findings) -> None:
    """A joint file's own reference cells must lie among those of a separate reference, or of any part of it.

    `some` are the coordinates of some of them, and `count` is how many there are.
    """
    step = max(1, reference.embedding.size // 300_000, len(reference) // 10_000)
    given = np.unique(reference.embedding[::step], axis=0).astype(float)
    if _lie_apart(np.unique(some, axis=0).astype(float), given):
        message = f"In {quoted(name)}, the file's own reference cells do not lie among those of the given reference."
        fix = "Map the query onto this very reference, with the model that made its embedding."
        findings.append(codes.REFERENCE_OTHER_SPACE(message, fix, key="embedding"))
    else:
        message = f"The file's own {counted(count, 'reference cell')} are not used; the given reference is."
        findings.append(codes.REFERENCE_REPLACED(message, "The query's cells alone are enough.", key="columns.role"))


def _lie_apart(own: NDArray[np.float64], given: NDArray[np.float64]) -> bool:
    """In one space, a cell's neighbors are about as far from it as they are from their own neighbors."""
    if len(own) < 2 or len(given) <= _NEIGHBORS:
        return False
    across = _squared_distances(own, given)
    around = np.partition(_squared_distances(given[across.argmin(axis=1)], given), (1, _NEIGHBORS), axis=1)
    far = np.partition(across, _NEIGHBORS - 1, axis=1)[:, _NEIGHBORS - 1] > _FARTHER**2 * around[:, _NEIGHBORS]
    shrunk = np.partition(_squared_distances(own, own), 1, axis=1)[:, 1] < _DENSER**2 * around[:, 1]
    return bool(far.mean() > 0.5 or shrunk.mean() > 0.5)


def _squared_distances(points: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((points**2).sum(axis=1)[:, None] - 2 * points @ others.T + (others**2).sum(axis=1))
