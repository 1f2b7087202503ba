"""Checksums of cells that do not depend on their order, and the search for identical cells."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.io.cells import blocks
from mapqc_gate.mapping import Cells


@dataclass(frozen=True, eq=False)
class Fingerprint:
    sha256: str
    """Of the coordinates and labels. Waivers store it, so its definition must never change."""
    points: NDArray[np.uint64]
    """The sorted hashes of the cells' coordinates."""


def hash_rows(values: NDArray[np.float32]) -> NDArray[np.uint64]:
    weights = _weights(b"coordinates", values.shape[1])
    hashes = np.empty(len(values), np.uint64)
    for rows in blocks(len(values), 32 * values.shape[1]):  # small enough to stay in the processor's cache
        hashes[rows] = np.einsum("ij,j->i", _bits(values[rows]).astype(np.uint64), weights)
    return hashes


def with_labels(hashes: NDArray[np.uint64], *columns: NDArray[np.integer]) -> NDArray[np.uint64]:
    keys = hashes.copy()
    for weight, column in zip(_weights(b"labels", len(columns)), columns, strict=True):
        for rows in blocks(len(keys)):
            keys[rows] += column[rows].astype(np.uint64) * weight
    return keys


def take(cells: Cells) -> Fingerprint:
    """The quick hashes only put the cells in order. The checksum covers every value."""
    types = cells.cell_type
    columns = [cells.sample] if types is None else [cells.sample, types.codes]
    hashes = hash_rows(cells.embedding)
    order = with_labels(hashes, *columns).argsort()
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


def _bits(values: NDArray[np.float32]) -> NDArray[np.uint32]:
    return (values + np.float32(0)).view(np.uint32)  # adding zero makes -0.0 into 0.0


def _weights(purpose: bytes, count: int) -> NDArray[np.uint64]:
    return np.asarray(np.frombuffer(hashlib.shake_128(purpose).digest(8 * count), "<u8") | np.uint64(1))
