"""What only shows when the query and the reference are looked at together."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.inputs import coordinates
from mapqc_gate.inputs.fingerprints import hash_rows, with_labels
from mapqc_gate.inputs.labels import meaning, spelt_out
from mapqc_gate.inputs.samples import with_counts
from mapqc_gate.inputs.selection import setting
from mapqc_gate.inputs.side import Side
from mapqc_gate.io.cells import Matrix, Rows, require_within
from mapqc_gate.io.limits import MAX_QUERY_SAMPLES, MAX_SAMPLES_BY_TYPES
from mapqc_gate.mapping import Cells
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, all_quoted, counted, quoted

_CHANCE = 0.01  # the share of cells that may coincide, as rounded coordinates do
_PILE = 10  # cells on one point, at least
_NEIGHBORS = 10
_FARTHER = 1.4  # a held-out study of the same space comes to about 1.15, and a rotated space to 1.5 or more
_DENSER = 0.25


def check_dimensions(query: int, reference: int, findings: Findings) -> None:
    if query != reference:
        message = f"The query's embedding has {counted(query, 'dimension')}, and the reference's has {reference:,}."
        fix = "Name the embedding that mapping onto this reference gave, not the query's own."
        findings.append(codes.DIMENSIONS_DIFFER(message, fix, key="embedding"))


def check_breakdown(query: Cells, reference: Cells, findings: Findings) -> None:
    """The verdict breaks the query down by sample and cell type. Without cell types, it makes a few clusters."""
    samples = len(query.samples)
    types = {name for cells in (query, reference) if cells.cell_type is not None for name in cells.cell_type.categories}
    with findings.gathering("columns.sample"):
        fix = "Name a column that many cells share a value of, or split the query into several submissions."
        require_within(samples, MAX_QUERY_SAMPLES, "The number of query samples", fix)
        what, fix = (
            "The number of query samples times cell types",
            "Name a coarser cell type column, or split the query.",
        )
        require_within(samples * len(types), MAX_SAMPLES_BY_TYPES, what, fix, "columns.cell_type")


def check_datasets(query: Cells, reference: Cells, excluded: bool, findings: Findings) -> None:
    if shared := sorted(set(query.samples["dataset"]) & set(reference.samples["dataset"])):
        effect = "Pairs of samples from one dataset are left out" if excluded else "Its samples look closer for that"
        message = f"The query's dataset {all_quoted(shared)} is also in the reference. {effect}."
        fix = "If it is another study, give it another name. A query that the reference was built from is an easy test."
        findings.append(codes.DATASET_SHARED(message, fix, key="columns.dataset"))


def check_control_labels(labels: Collection[str], sides: Collection[Cells], findings: Findings) -> None:
    seen = {meaning(label) for cells in sides for label in cells.samples["condition"] if label is not None}
    unused = [label for label in labels if meaning(label) not in seen]
    if 0 < len(unused) < len(labels):
        message = f"No sample has the control label {all_quoted(unused)}."
        fix = "Check its spelling, since controls under another spelling count as cases."
        findings.append(codes.CONTROL_LABEL_UNUSED(message, fix, key="control"))


def check_piles(side: Side, name: str, findings: Findings) -> None:
    """Many cells on one point had their coordinates filled in, and would pass for a tight cell state."""
    points, cells = side.fingerprint.points, side.cells
    if len(points) < _PILE or not (points[_PILE - 1 :] == points[: 1 - _PILE]).any():
        return
    hashes = hash_rows(cells.embedding)
    _, first, counts = np.unique(with_labels(hashes, cells.sample), return_index=True, return_counts=True)
    sample = cells.sample[first]
    on_point = np.searchsorted(points, hashes[first], "right") - np.searchsorted(points, hashes[first])
    piled = (on_point >= max(_PILE, _CHANCE * len(points))) | (
        (counts >= _PILE) & (2 * counts > np.bincount(cells.sample)[sample])
    )
    if piled.any():
        samples = _by_sample(cells, np.bincount(sample[piled], counts[piled], len(cells.samples)))
        message = f"Many {name} cells have exactly the same coordinates. By sample: {samples}."
        fix = "Map these cells again. Gaps that were filled with a constant look like this."
        findings.append(codes.COORDINATES_DAMAGED(message, fix, key="embedding"))


def check_copies(query: Side, reference: Side, findings: Findings) -> None:
    known, own, cells = reference.fingerprint.points, query.fingerprint.points, query.cells
    shared = own[known.take(np.searchsorted(known, own), mode="clip") == own]
    if not len(shared):
        return
    copies = np.bincount(cells.sample[np.isin(hash_rows(cells.embedding), shared)], minlength=len(cells.samples))
    message = (
        f"{len(shared):,} of {counted(len(cells), 'query cell')} are exact copies of reference cells. "
        f"By sample: {_by_sample(cells, copies)}."
    )
    fix = f"Remove them. If the file holds the reference too, tell the two apart with {setting('columns.role')}."
    code = codes.CELLS_COPIED if (copies >= _CHANCE * np.bincount(cells.sample)).any() else codes.CELLS_COINCIDE
    findings.append(code(message, fix, key="data"))


def _by_sample(cells: Cells, counts: NDArray[np.number]) -> str:
    return with_counts(zip(cells.samples["name"], counts.astype(int).tolist(), strict=True))


def check_same_space(name: str, matrix: Matrix, rows: Rows, reference: Side, findings: Findings) -> None:
    """A joint file's own reference cells, which may be any part of the reference, must lie among its cells."""
    all_rows = spelt_out(rows)
    found = coordinates.read(
        matrix, all_rows[:: max(1, len(all_rows) // 200)], reference.offset, zeros_are_missing=True
    )
    theirs = found.values if found.damaged is None else found.values[~found.damaged]
    embedding = reference.cells.embedding
    ours = np.unique(embedding[:: max(1, embedding.size // 300_000, len(embedding) // 10_000)], axis=0).astype(float)
    if _lie_apart(np.unique(theirs, axis=0).astype(float), ours):
        message = f"In {quoted(name)}, the file's own reference cells do not lie among those of the given reference."
        fix = "Map the query onto this very reference, with the model that made its embedding."
        findings.append(codes.REFERENCE_OTHER_SPACE(message, fix, key="embedding"))
        return
    message = f"The file's own {counted(len(all_rows), 'reference cell')} are not used; the given reference is."
    findings.append(codes.REFERENCE_REPLACED(message, "The query's cells alone are enough.", key="columns.role"))


def _lie_apart(theirs: NDArray[np.float64], ours: NDArray[np.float64]) -> bool:
    """In one space, a cell's neighbors are about as far from it as they are from their own neighbors."""
    if len(theirs) < 2 or len(ours) <= _NEIGHBORS:
        return False
    across = _squared_distances(theirs, ours)
    around = np.partition(_squared_distances(ours[across.argmin(axis=1)], ours), (1, _NEIGHBORS), axis=1)
    far = np.partition(across, _NEIGHBORS - 1, axis=1)[:, _NEIGHBORS - 1] > _FARTHER**2 * around[:, _NEIGHBORS]
    shrunk = np.partition(_squared_distances(theirs, theirs), 1, axis=1)[:, 1] < _DENSER**2 * around[:, 1]
    return bool(far.mean() > 0.5 or shrunk.mean() > 0.5)


def _squared_distances(points: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((points**2).sum(axis=1)[:, None] - 2 * points @ others.T + (others**2).sum(axis=1))
