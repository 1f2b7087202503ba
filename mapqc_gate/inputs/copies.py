"""Cells that stand twice, and a checksum of cells that does not depend on their order."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.flags import FLAGS
from mapqc_gate.inputs.labels import with_counts
from mapqc_gate.io.cells import blocks
from mapqc_gate.mapping import Cells
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, counted

_CHANCE = 0.01  # the share of cells that may coincide, as rounded coordinates do
_PILE = 10  # cells on one point, at least


@dataclass(frozen=True, eq=False)
class Fingerprint:
    sha256: str
    """Of the coordinates and labels. Waivers store it, so its definition must never change."""
    points: NDArray[np.uint64]
    """The sorted hashes of the cells' coordinates."""


def _hash_rows(values: NDArray[np.float32]) -> NDArray[np.uint64]:
    weights = _weights(b"coordinates", values.shape[1])
    hashes = np.empty(len(values), np.uint64)
    for rows in blocks(len(values), 32 * values.shape[1]):  # small enough to stay in the processor's cache
        hashes[rows] = np.einsum("ij,j->i", _bits(values[rows]).astype(np.uint64), weights)
    return hashes


def _with_labels(hashes: NDArray[np.uint64], *columns: NDArray[np.integer]) -> NDArray[np.uint64]:
    keys = hashes.copy()
    for weight, column in zip(_weights(b"labels", len(columns)), columns, strict=True):
        for rows in blocks(len(keys)):
            keys[rows] += column[rows].astype(np.uint64) * weight
    return keys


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
    hashes.sort()
    return Fingerprint(digest.hexdigest(), hashes)


def check_piles(cells: Cells, points: NDArray[np.uint64], role: str, findings: Findings) -> None:
    """Many cells on one point had their coordinates filled in, and would pass for a tight cell state."""
    if len(points) < _PILE or not (points[_PILE - 1 :] == points[: 1 - _PILE]).any():
        return
    hashes = _hash_rows(cells.embedding)
    _, first, counts = np.unique(_with_labels(hashes, cells.sample), return_index=True, return_counts=True)
    sample = cells.sample[first]
    on_point = np.searchsorted(points, hashes[first], "right") - np.searchsorted(points, hashes[first])
    piled = (on_point >= max(_PILE, _CHANCE * len(points))) | (
        (counts >= _PILE) & (2 * counts > np.bincount(cells.sample)[sample])
    )
    if piled.any():
        samples = _by_sample(cells, np.bincount(sample[piled], counts[piled], len(cells.samples)))
        message = f"Many {role} cells have exactly the same coordinates. By sample: {samples}."
        fix = "Map these cells again. Gaps that were filled with a constant look like this."
        findings.append(codes.COORDINATES_DAMAGED(message, fix, key="embedding"))


def check_copies(cells: Cells, own: NDArray[np.uint64], known: NDArray[np.uint64], findings: Findings) -> None:
    """`own` and `known` are the points of the query's and the reference's fingerprints."""
    shared = own[known.take(np.searchsorted(known, own), mode="clip") == own]
    if not len(shared):
        return
    copies = np.bincount(cells.sample[np.isin(_hash_rows(cells.embedding), shared)], minlength=len(cells.samples))
    message = (
        f"{len(shared):,} of {counted(len(cells), 'query cell')} are exact copies of reference cells. "
        f"By sample: {_by_sample(cells, copies)}."
    )
    fix = f"Remove them. If the file holds the reference too, tell the two apart with {FLAGS['role'].setting}."
    code = codes.CELLS_COPIED if (copies >= _CHANCE * np.bincount(cells.sample)).any() else codes.CELLS_COINCIDE
    findings.append(code(message, fix, key="data"))


def _by_sample(cells: Cells, counts: NDArray[np.number]) -> str:
    return with_counts(zip(cells.samples["name"], counts.astype(int).tolist(), strict=True))


def _bits(values: NDArray[np.float32]) -> NDArray[np.uint32]:
    return (values + np.float32(0)).view(np.uint32)  # adding zero makes -0.0 into 0.0


def _weights(purpose: bytes, count: int) -> NDArray[np.uint64]:
    return np.asarray(np.frombuffer(hashlib.shake_128(purpose).digest(8 * count), "<u8") | np.uint64(1))
