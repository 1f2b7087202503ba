"""What keeps cells that have been read from being judged. Every check goes on after a problem, to find the rest."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.data.mapping import Cells
from mapqc_gate.engine.arrays import squared_distances
from mapqc_gate.flags import FLAGS
from mapqc_gate.inputs import copies, design, embedding, sheets
from mapqc_gate.inputs.labels import meaning, meanings, with_counts
from mapqc_gate.inputs.reading import OpenData, RawCells, column_name
from mapqc_gate.inputs.samples import RawSample, Role, by_id
from mapqc_gate.inputs.sheets import SHEET_FIELDS
from mapqc_gate.io.cells import (
    MAX_QUERY_SAMPLES,
    covariate_field,
    require_few_labels,
    require_within,
)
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
    for field, column in opened.source.declared.columns.by_field.items():
        if field in settled:
            continue
        flag = FLAGS[field]
        by_sheet = f", or give it in a {FLAGS['sample_sheet'].setting}" if field in SHEET_FIELDS else ""
        fix = f"Name one with {flag.setting}{by_sheet}. The columns are: {all_quoted(opened.data.columns, 30)}."
        if column is not None and field in opened.absent and field not in optional:
            message = f"The {field.replace('_', ' ')} column {quoted(column)} is not in the data."
            findings.append(codes.COLUMN_MISSING(message, suggestion(column, opened.data.columns) + fix, key=flag.key))
        elif column is None and field in required:
            findings.append(codes.COLUMN_UNNAMED(f"No {field} column is named.", fix, key=flag.key))
    if opened.source.borrows_names or (opened.source.sheet is not None and opened.sheet is None):
        return
    for column in opened.source.declared.columns.covariates:
        if column not in opened.covariates and not (opened.sheet and covariate_field(column) in opened.sheet.fields):
            message = f"The covariate {quoted(column)} is not a column of the data."
            fix = f"Name a column of the data or its sheet. The data's are: {all_quoted(opened.data.columns, 30)}."
            nearest = suggestion(column, opened.data.columns)
            findings.append(codes.COLUMN_MISSING(message, nearest + fix, key="columns.covariates"))


def check_reference(reference: RawCells, requirements: Requirements, findings: Findings) -> None:
    if requirements.verdict:
        _check_values(reference, findings)
        _check_sample_ids(reference, findings)
        _check_reference_conditions(reference, findings)
        if reference.cells and reference.fingerprint and reference.positions and not findings.errors:
            copies.check_within(
                reference.cells, reference.fingerprint.hashes, reference.positions, "reference", findings
            )
    if reference.fields.issuperset(requirements.fields("reference")) and not findings.errors:
        check_size([(sample.dataset, sample.cells) for sample in reference.samples], requirements, findings)


def without_condition(reference: RawCells) -> list[RawSample]:
    """The samples in which no cell has a condition, if others have one."""
    lacking = [sample for sample in reference.samples if not sample.labels("condition")]
    return lacking if len(lacking) < len(reference.samples) else []


def _check_reference_conditions(reference: RawCells, findings: Findings) -> None:
    lacking = [
        (sample.name, each.cells)
        for sample in reference.samples
        for each in sample.annotations
        if each.condition is None
    ]
    if lacking and (reference.left_out or len(lacking) < len(reference.annotations)):
        cells = counted(sum(count for _, count in lacking), "reference cell")
        message = f"Unlike the rest, {cells} have no condition, and count as controls: {with_counts(lacking)}."
        fix = "Give these samples their condition, since cases in the baseline would hide a batch effect."
        findings.append(codes.REFERENCE_UNLABELLED(message, fix, key="columns.condition"))


def _check_sample_ids(raw: RawCells, findings: Findings) -> None:
    """Ids of one meaning that were not merged are two samples only if their donors differ."""
    doubtful = []
    for annotations in by_id(raw.annotations, "sample").values():
        ids = sorted({each.sample or "" for each in annotations})
        donors = [{each.donor for each in annotations if each.sample == one_id} for one_id in ids]
        everyone = set[str | None]().union(*donors)
        if len(ids) > 1 and (None in everyone or len(everyone) < sum(map(len, donors))):
            doubtful.append(" and ".join(map(quoted, ids[:3])))
    if doubtful:
        message = f"These {raw.role} ids could be spellings of one sample, or different samples: {listed(doubtful, 6)}."
        fix = "Spell each sample in one way, and let different ids differ by more than case or leading zeros."
        findings.append(codes.SAMPLES_AMBIGUOUS(message, fix, key="columns.sample"))


def check_sheet(sides: Sequence[RawCells], findings: Findings) -> None:
    """`sides` are those that read one sheet."""
    uses = [raw.sheet_use for raw in sides if raw.sheet_use is not None and "sample" in raw.fields]
    if not uses:
        return
    sheets.check_sheet(uses, findings)
    if sides[0].role == "query":
        design.check_unused_lines(sides[0], sheets.unused_lines(uses), findings)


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
        with findings.gathering("columns.condition"):
            design.check_conditions(query, findings)
        _check_sample_ids(query, findings)
        _check_samples(query, findings)
        _check_covariates(query, findings)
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
    if raw.cells is not None and raw.embedding is not None:
        with findings.gathering("embedding"):
            embedding.require_informative(raw.embedding, raw.role, raw.cells.embedding)


def _check_complete(query: RawCells, field: str, findings: Findings) -> None:
    lacking = [each for each in query.annotations if each.label(field) is None]
    if not lacking or field not in query.fields:
        return
    if query.sheet_use is not None and "sample" not in query.fields:  # reported, and the reason that no row applies
        return
    cells = counted(sum(each.cells for each in lacking), "query cell")
    message = f"The {field} column {quoted(column_name(query.declared, field))} is empty or a placeholder for {cells}."
    if field == "sample":
        fix = "Add it to the query's `obs` before joining it to the reference. Remove doublets and unassigned cells."
    else:
        message += f" By sample: {with_counts((each.sample, each.cells) for each in lacking)}."
        fix = (
            "Add it to the query's `obs` before joining it to the reference, or give a row for each of these samples "
            f"in a sample sheet, with {FLAGS['sample_sheet'].setting}."
        )
    if query.sheet_use is not None and field in query.sheet_use.fields:
        if lines := query.sheet_use.lines_of(lacking):
            message += f" The sample sheet has no {field} on {sheets.line_numbers(lines)}."
            fix = f"Fill in the {field} of every sample in the sheet, controls included."
        else:
            message += " The sample sheet has no row for these samples."
            fix = "Give each of them a row, under the id that it has in the data."
    if field == "condition":
        fix += " If a word such as `None` or `unknown` is a real condition, give it as a control or case label."
    findings.append(codes.LABELS_MISSING(message, fix, key=f"columns.{field}"))


def _check_samples(query: RawCells, findings: Findings) -> None:
    controls = meanings(query.declared.control)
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


def _check_covariates(query: RawCells, findings: Findings) -> None:
    for name, values in query.covariates.items():
        with findings.gathering("columns.covariates"):
            require_few_labels(len(values.categories), name, MAX_QUERY_SAMPLES)
            if not len(values.categories):
                message = f"The covariate {quoted(name)} is empty or a placeholder for every query cell."
                raise InvalidInput(codes.LABELS_MISSING(message, "Fill it in for the query, or leave it out."))


def check_together(query: RawCells, reference: RawCells, requirements: Requirements, findings: Findings) -> None:
    """What shows only when both sides are looked at, and matters only to a verdict."""
    if query.cells is None or reference.cells is None:
        return
    if query.fingerprint and reference.positions and query.dimensions == reference.dimensions:
        positions = copies.Positions.of(query.cells, query.fingerprint.hashes, reference.positions.grid)
        if not any(finding.code == codes.EMBEDDING_UNSUITABLE.code for finding in findings):
            copies.check_within(query.cells, query.fingerprint.hashes, positions, "query", findings)
            copies.check_between(query.cells, positions, reference.cells, reference.positions, findings)
    with findings.gathering("columns.sample"):
        fix = "Name a column that many cells share a value of, or split the query into several submissions."
        require_within(len(query.samples), MAX_QUERY_SAMPLES, "The number of query samples", fix)
    excluded = requirements.excludes_pairs({sample.dataset for sample in reference.samples})
    _check_datasets(query.cells, reference.cells, excluded, findings)
    if not excluded:
        _check_shared_samples(query, reference, findings)
    design.check_control_labels(query, reference, findings)


def _check_shared_samples(query: RawCells, reference: RawCells, findings: Findings) -> None:
    known = {(sample.dataset, meaning(sample.id)) for sample in reference.samples}
    if shared := [sample.name for sample in query.samples if (sample.dataset, meaning(sample.id)) in known]:
        message = f"These samples are in both the query and the reference, in one dataset: {all_quoted(shared)}."
        fix = "Keep each sample on one side. If they are other samples, give them other ids or another dataset."
        findings.append(codes.SAMPLE_SHARED(message, fix, key="columns.sample"))


def _check_datasets(query: Cells, reference: Cells, excluded: bool, findings: Findings) -> None:
    if shared := sorted(set(query.samples["dataset"]) & set(reference.samples["dataset"])):
        effect = "Pairs of samples from one dataset are left out" if excluded else "Its samples look closer for that"
        message = f"The query's dataset {all_quoted(shared)} is also in the reference. {effect}."
        fix = "If it is another study, give it another name. A query that the reference was built from is an easy test."
        findings.append(codes.DATASET_SHARED(message, fix, key="columns.dataset"))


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
    across = squared_distances(own, given)
    around = np.partition(squared_distances(given[across.argmin(axis=1)], given), (1, _NEIGHBORS), axis=1)
    far = np.partition(across, _NEIGHBORS - 1, axis=1)[:, _NEIGHBORS - 1] > _FARTHER**2 * around[:, _NEIGHBORS]
    shrunk = np.partition(squared_distances(own, own), 1, axis=1)[:, 1] < _DENSER**2 * around[:, 1]
    return bool(far.mean() > 0.5 or shrunk.mean() > 0.5)
