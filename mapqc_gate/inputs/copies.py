"""Cells that stand twice, and a checksum of cells that does not depend on their order.

Copies are found by hashing: each cell's coordinates, and the box that it falls into on a fine and a coarse grid, which
rounding seldom changes. Honest cells share a box too, above all in few dimensions or with counted markers. How often
that happens by chance is estimated from the data, and only a clear excess is suspected. A suspicion is then
confirmed by comparing the cells themselves.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.data.mapping import Cells
from mapqc_gate.engine.arrays import squared_distances
from mapqc_gate.flags import FLAGS
from mapqc_gate.inputs.labels import with_counts
from mapqc_gate.io.cells import MAX_LABELS, blocks
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, counted

Hashes: TypeAlias = NDArray[np.uint64]
Counts: TypeAlias = NDArray[np.intp]

_PILE = 10  # cells on one point, at least
_PILE_SHARE = 0.01  # of their side
_EXACT_SHARE, _FEWEST_EXACT = 0.01, 3  # of a query sample, from which exact copies of reference cells are an error
# The same for rounded copies, and for copies within one side. A public atlas was found with 7% of a sample twice.
_COPIED_SHARE, _FEWEST_COPIED = 0.12, 5
_REPEATED_SHARE = 0.1  # of a sample, from which its own cells may not repeat
_DISTINCT_SHARE = 0.6  # a side with fewer distinct points for its cells has ties for nearest neighbors
_BEYOND_CHANCE = 3  # times the most that chance explains
_GRID_DIMENSIONS = 16  # each further one is another chance for rounding to move a cell out of its box
_GRID_CELLS = 1000  # from which the size of a box is derived
_FINER = 8  # the fine grid's boxes to one of the coarse grid's, in each dimension
_DECIMALS = (4, 3, 2, 1, 0)  # that coordinates may have been rounded to
_RELATIVE_ERROR = 0.005  # of rounding to three significant digits, which covers half precision too
_SAMPLE_BITS = np.uint64(MAX_LABELS.bit_length())


@dataclass(frozen=True, eq=False)
class Fingerprint:
    sha256: str
    """Of the coordinates and labels. Waivers store it, so its definition must never change."""
    hashes: Hashes
    """Of each cell's coordinates."""


def fingerprint(cells: Cells) -> Fingerprint:
    """The quick hashes only put the cells in order. The checksum covers every value."""
    types = cells.cell_type
    columns = [cells.sample] if types is None else [cells.sample, types.codes]
    hashes = _hash_rows(cells.embedding)
    order = _with_labels(hashes, *columns).argsort()
    labels = [cells.samples[name].tolist() for name in ("name", "dataset", "donor", "condition", "control")]
    header = [cells.embedding.shape, labels, None if types is None else types.categories.tolist()]
    digest = hashlib.sha256(json.dumps(header).encode())
    for rows in blocks(len(order), 8 * cells.embedding.shape[1]):
        digest.update(_bits(cells.embedding.take(order[rows], axis=0)).astype("<u4", copy=False).data)
    for column in columns:
        for rows in blocks(len(order)):
            digest.update(column.take(order[rows]).astype("<i4").data)
    return Fingerprint(digest.hexdigest(), hashes)


@dataclass(frozen=True, eq=False)
class Grid:
    dimensions: Counts
    """Those in which the cells vary most."""
    width: float
    """Of a coarse box, whose diagonal is the usual distance to the nearest neighbor among a thousand cells."""

    @classmethod
    def fitting(cls, embedding: NDArray[np.float32], hashes: Hashes) -> Self:
        count = min(_GRID_CELLS, len(hashes))
        chosen = np.argpartition(hashes, count - 1)[:count]  # a random draw that does not depend on row order
        points = np.unique(embedding[chosen], axis=0).astype(float)
        dimensions = np.sort(np.argsort(-points.var(axis=0), kind="stable")[:_GRID_DIMENSIONS])
        squared = squared_distances(points[:, dimensions], points[:, dimensions])
        np.fill_diagonal(squared, np.inf)
        per_dimension = float(np.median(squared.min(axis=1))) / len(dimensions)
        return cls(dimensions, per_dimension**0.5 if 0 < per_dimension < np.inf else 1.0)

    def hashes(self, embedding: NDArray[np.float32], width: float) -> Hashes:
        hashes = np.empty(len(embedding), np.uint64)
        for rows in blocks(len(embedding), 32 * len(self.dimensions)):
            with np.errstate(over="ignore"):
                scaled = embedding[rows].take(self.dimensions, axis=1) / np.float32(width)
            hashes[rows] = _hash_rows(np.rint(scaled))  # zero, a common value, is then in the middle of a box
        return hashes


@dataclass(frozen=True, eq=False)
class Occupancy:
    """Which boxes the samples of one side have cells in. For exact coordinates, each point is a box."""

    entries: Hashes
    """Sorted and distinct: a box in the high bits, and a sample that is in it in the low ones."""
    occupied: Counts
    """For each sample, its boxes."""
    repeated: Counts
    """For each sample, the boxes with several of its cells."""
    shared: Counts
    """For each sample, the boxes in which another sample has cells too."""
    boxes: int
    crowded: int
    """The boxes with several cells, of whichever samples."""

    @classmethod
    def of(cls, hashes: Hashes, cells: Cells) -> Self:
        entries: Hashes = np.sort((hashes >> _SAMPLE_BITS << _SAMPLE_BITS) | cells.sample.astype(np.uint64))
        starts, is_repeated = _runs(entries)
        box_starts, is_crowded = _runs(entries >> _SAMPLE_BITS)
        entries = entries[starts]
        sample, samples = _sample_of(entries), len(cells.samples)
        starts_of_boxes, is_shared = _runs(entries >> _SAMPLE_BITS)
        return cls(
            entries=entries,
            occupied=np.bincount(sample, minlength=samples),
            repeated=np.bincount(sample[is_repeated[starts]], minlength=samples),
            shared=np.bincount(sample[is_shared], minlength=samples),
            boxes=int(starts_of_boxes.sum()),
            crowded=int((box_starts & is_crowded).sum()),
        )

    def shared_with(self, other: "Occupancy") -> Counts:
        """For each sample, the boxes in which the other side has cells."""
        boxes = self.entries >> _SAMPLE_BITS
        nearest = other.entries.take(np.searchsorted(other.entries, boxes << _SAMPLE_BITS), mode="clip")
        return np.bincount(_sample_of(self.entries[nearest >> _SAMPLE_BITS == boxes]), minlength=len(self.occupied))

    def most_by_chance(self, other: "Occupancy") -> NDArray[np.float64]:
        """For each sample, the most boxes that it can be expected to share with the cells of `other`.

        By the Cauchy-Schwarz inequality, independent sets with m and M coinciding pairs of their own have at most
        2 sqrt(m M) pairs between them. Copies within `other` would inflate its M, so the M that its coincidences
        within samples imply is taken where that is smaller.
        """
        sizes = other.occupied.astype(float)
        implied = (other.repeated.sum() + 1) * sizes.sum() ** 2 / (sizes**2).sum()
        return np.asarray(2 * np.sqrt((self.repeated + 1) * min(other.crowded, implied)))


@dataclass(frozen=True, eq=False)
class Positions:
    """Where the cells of one side are, at three resolutions."""

    grid: Grid
    exact: Occupancy
    fine: Occupancy
    coarse: Occupancy

    @classmethod
    def of(cls, cells: Cells, hashes: Hashes, grid: Grid) -> Self:
        fine = Occupancy.of(grid.hashes(cells.embedding, grid.width / _FINER), cells)
        coarse = Occupancy.of(grid.hashes(cells.embedding, grid.width), cells)
        return cls(grid, Occupancy.of(hashes, cells), fine, coarse)

    @property
    def on_grids(self) -> tuple[tuple[float, Occupancy], tuple[float, Occupancy]]:
        """Each with the width of its boxes."""
        return (self.grid.width / _FINER, self.fine), (self.grid.width, self.coarse)


def check_within(cells: Cells, hashes: Hashes, positions: Positions, role: str, findings: Findings) -> None:
    """Cells that stand twice on one side. Only the most basic fault is reported, since it explains the others."""
    sizes = np.bincount(cells.sample)
    piled = _piled(cells, hashes, sizes) if positions.exact.crowded else np.zeros_like(sizes)
    repeats, copied = _repeats(cells, positions, sizes), _copied(cells, positions, sizes)
    remove = "Keep each cell once. A file that was joined twice, or cells drawn with replacement, look like this."
    if positions.exact.boxes < _DISTINCT_SHARE * len(cells) and not copied.any() and 2 * piled.sum() < len(cells):
        message = f"The {counted(len(cells), f'{role} cell')} lie on only {positions.exact.boxes:,} distinct points."
        findings.append(codes.CELLS_COPIED(message, f"{remove} So do coordinates with too few digits.", key="data"))
    elif piled.any():
        message = f"Many {role} cells have exactly the same coordinates. By sample: {_by_sample(cells, piled)}."
        fix = "Map these cells again, and keep each once. Gaps that were filled with a constant look like this."
        findings.append(codes.COORDINATES_DAMAGED(message, fix, key="embedding"))
    elif copied.any():
        message = (
            f"These {role} samples share cells with each other, exactly or after rounding: {_by_sample(cells, copied)}."
        )
        findings.append(codes.CELLS_COPIED(message, "Keep each sample once, under one id.", key="data"))
    elif repeats.any():
        message = f"Cells repeat within these {role} samples, exactly or after rounding: {_by_sample(cells, repeats)}."
        findings.append(codes.CELLS_COPIED(message, remove, key="data"))


def check_between(cells: Cells, query: Positions, known: Cells, reference: Positions, findings: Findings) -> None:
    """Query cells that are among the reference's `known` cells. Both positions must be on one grid."""
    sizes, exact = np.bincount(cells.sample), query.exact.shared_with(reference.exact)
    enough = np.maximum(_EXACT_SHARE * sizes, _FEWEST_EXACT)
    by_chance = np.minimum(_BEYOND_CHANCE * query.exact.most_by_chance(reference.exact), sizes / 2)
    rounded = np.zeros_like(sizes)
    for (width, own), (_, other) in zip(query.on_grids, reference.on_grids, strict=True):
        if (suspected := _beyond_chance(own.shared_with(other), own, other, sizes)).any():
            twins = _twins_between(cells.embedding, known.embedding, query.grid, width)
            rounded = np.maximum(rounded, _confirmed(suspected, cells.sample[twins]))
    fix = f"Remove them. If the file holds the reference too, tell the two apart with {FLAGS['role'].setting}."
    if (exact >= np.maximum(enough, by_chance)).any():
        findings.append(codes.CELLS_COPIED(_between(cells, exact, "are exact copies of"), fix, key="data"))
    elif rounded.any():
        message = f"At least {_between(cells, rounded, 'are, apart from rounding, copies of')}"
        findings.append(codes.CELLS_COPIED(message, fix, key="data"))
    elif exact.any():
        fix = "So few can coincide by chance. If they are copies, remove them."
        findings.append(codes.CELLS_COINCIDE(_between(cells, exact, "have the coordinates of"), fix, key="data"))


def _between(cells: Cells, counts: Counts, relation: str) -> str:
    return (
        f"{counts.sum():,} of {counted(len(cells), 'query cell')} {relation} reference cells. "
        f"By sample: {_by_sample(cells, counts)}."
    )


def _beyond_chance(shared: Counts, own: Occupancy, other: Occupancy, sizes: Counts) -> Counts:
    """`shared`, for the samples in which it shows copies, and zero for the rest."""
    enough = np.maximum(_COPIED_SHARE * sizes, _FEWEST_COPIED)
    return np.where(shared >= np.maximum(enough, _BEYOND_CHANCE * own.most_by_chance(other)), shared, 0)


def _copied(cells: Cells, positions: Positions, sizes: Counts) -> Counts:
    """For each sample, the cells that another sample of its side has too, if chance does not explain them."""
    copied = _beyond_chance(positions.exact.shared, positions.exact, positions.exact, sizes)
    for width, level in positions.on_grids:
        if (suspected := _beyond_chance(level.shared, level, level, sizes)).any():
            twins = _twins(cells.embedding, positions.grid.hashes(cells.embedding, width), cells.sample)
            copied = np.maximum(copied, _confirmed(suspected, cells.sample[twins]))
    return copied


def _repeats(cells: Cells, positions: Positions, sizes: Counts) -> Counts:
    """For each sample, the cells that repeat one of its own, if chance does not explain them."""
    exact, fine, coarse = positions.exact, positions.fine, positions.coarse
    enough = np.maximum(_REPEATED_SHARE * sizes, _PILE)
    # By chance, a cell meets one of another sample more often than one of its own.
    surplus = sizes - exact.occupied
    exactly = (surplus >= enough) & (exact.repeated >= np.maximum(exact.shared, _FEWEST_EXACT))
    # Honest cells meet hundreds of times as often in the coarse boxes, or fill a few of them. Copies do neither.
    meet_in_fine = (fine.repeated >= enough) & (fine.repeated >= fine.shared)
    alike_in_coarse = (sizes - coarse.occupied <= 3 * (sizes - fine.occupied)) & (
        coarse.repeated >= 0.8 * fine.repeated
    )
    repeats = np.where(exactly, surplus, 0)
    if (suspected := np.where(meet_in_fine & alike_in_coarse, sizes - fine.occupied, 0)).any():
        boxes = _with_labels(positions.grid.hashes(cells.embedding, positions.grid.width / _FINER), cells.sample)
        twins = _twins(cells.embedding, boxes, np.arange(len(cells)))
        repeats = np.maximum(repeats, _confirmed(suspected, cells.sample[twins]))
    return repeats


def _confirmed(suspected: Counts, samples_of_twins: NDArray[np.int32]) -> Counts:
    """`suspected`, for the samples in which at least half as many cells have a twin, and zero for the rest."""
    return np.where(2 * np.bincount(samples_of_twins, minlength=len(suspected)) >= suspected, suspected, 0)


def _twins_between(own: NDArray[np.float32], known: NDArray[np.float32], grid: Grid, width: float) -> NDArray[np.bool_]:
    """Which of the `own` cells equal a `known` one, apart from rounding."""
    boxes, known_boxes = grid.hashes(own, width), grid.hashes(known, width)
    near = np.isin(known_boxes, boxes)
    is_known = np.arange(len(own) + near.sum()) >= len(own)
    return _twins(np.vstack([own, known[near]]), np.append(boxes, known_boxes[near]), is_known)[: len(own)]


def _twins(values: NDArray[np.float32], boxes: Hashes, group: NDArray[np.generic]) -> NDArray[np.bool_]:
    """Which cells equal one of another group apart from rounding. Each is compared with the next in its box."""
    order = np.lexsort((values[:, 0], boxes))
    first, second = order[:-1], order[1:]
    comparable = (boxes[first] == boxes[second]) & (group[first] != group[second])
    first, second = first[comparable], second[comparable]
    twins = np.zeros(len(values), bool)
    for pairs in blocks(len(first), 8 * values.shape[1]):
        one, other = values[first[pairs]].astype(float), values[second[pairs]].astype(float)
        tolerance = np.maximum(_decimal_step(one), _decimal_step(other)) / 2 + _RELATIVE_ERROR * np.abs(one)
        equal = (np.abs(one - other) <= tolerance).all(axis=1)
        twins[first[pairs][equal]] = twins[second[pairs][equal]] = True
    return twins


def _decimal_step(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each row, as a column: 0.01 if it has two decimals, and so on. Longer ones count as having four."""
    step = np.full((len(values), 1), 10.0 ** -_DECIMALS[0])
    for decimals in _DECIMALS[1:]:
        step[np.isclose(values, values.round(decimals), rtol=1e-6, atol=0).all(axis=1)] = 10.0**-decimals
    return step


def _piled(cells: Cells, hashes: Hashes, sizes: Counts) -> Counts:
    """For each sample, the cells on a point that so many share that their coordinates must have been filled in."""
    points = np.sort(hashes)
    if len(points) < _PILE or not (points[_PILE - 1 :] == points[: 1 - _PILE]).any():
        return np.zeros_like(sizes)
    _, first, counts = np.unique(_with_labels(hashes, cells.sample), return_index=True, return_counts=True)
    sample = cells.sample[first]
    on_point = np.searchsorted(points, hashes[first], "right") - np.searchsorted(points, hashes[first])
    at_origin = hashes[first] == 0  # such cells got this far only as markers, which can all be zero
    much_of_side = (on_point >= max(_PILE, _PILE_SHARE * len(points))) & ~at_origin
    most_of_sample = (counts >= _PILE) & (2 * counts > sizes[sample])
    piled = much_of_side | most_of_sample
    return np.bincount(sample[piled], counts[piled], len(sizes)).astype(np.intp)


def _by_sample(cells: Cells, counts: Counts) -> str:
    return with_counts(zip(cells.samples["name"], counts.tolist(), strict=True))


def _runs(ordered: Hashes) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each value, whether it is the first of a run of equal ones, and whether that run has several."""
    differs = ordered[1:] != ordered[:-1]
    starts, ends = np.append(True, differs), np.append(differs, True)
    return starts, ~(starts & ends)


def _sample_of(entries: Hashes) -> Counts:
    return (entries - (entries >> _SAMPLE_BITS << _SAMPLE_BITS)).astype(np.intp)


def _hash_rows(values: NDArray[np.float32]) -> Hashes:
    weights = _weights(b"coordinates", values.shape[1])
    hashes = np.empty(len(values), np.uint64)
    for rows in blocks(len(values), 32 * values.shape[1]):  # small enough to stay in the processor's cache
        hashes[rows] = np.einsum("ij,j->i", _bits(values[rows]).astype(np.uint64), weights)
    return hashes


def _with_labels(hashes: Hashes, *columns: NDArray[np.integer]) -> Hashes:
    keys = hashes.copy()
    for weight, column in zip(_weights(b"labels", len(columns)), columns, strict=True):
        for rows in blocks(len(keys)):
            keys[rows] += column[rows].astype(np.uint64) * weight
    return keys


def _bits(values: NDArray[np.float32]) -> NDArray[np.uint32]:
    return (values + np.float32(0)).view(np.uint32)  # adding zero makes -0.0 into 0.0


def _weights(purpose: bytes, count: int) -> Hashes:
    return np.asarray(np.frombuffer(hashlib.shake_128(purpose).digest(8 * count), "<u8") | np.uint64(1))
