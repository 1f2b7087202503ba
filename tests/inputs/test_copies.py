"""Copies are not evidence, and cells that coincide by chance are no copies."""

import numpy as np
import pytest
from input_cases import JOINT, codes, is_query, mapping, of_samples, rebuilt, text, with_copy

from mapqc_gate.inputs import copies
from mapqc_gate.inputs.prepare import prepare

ROUNDINGS = {
    "exact": lambda values: values,
    "4 decimals": lambda values: values.round(4),
    "2 decimals": lambda values: values.round(2),
    "3 digits": np.vectorize(lambda value: float(f"{value:.3g}")),
    "half precision": lambda values: values.astype("f2"),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(
    ("sample", "labels", "words"),
    [
        (9, {"sample": "again", "role": "reference", "dataset": "study 0"}, "reference cells. By sample: 'sample 9'"),
        (13, {"sample": "again", "donor": "another"}, "query samples share cells"),
        (0, {"sample": "again", "dataset": "study 1"}, "reference samples share cells"),
        (13, {}, "repeat within these query samples"),
        (0, {}, "repeat within these reference samples"),
    ],
)
def test_a_sample_that_stands_twice_is_invalid(sample, labels, words, rounding):
    adata = mapping()
    prepared = prepare(with_copy(adata, of_samples(adata, sample), ROUNDINGS[rounding], **labels), **JOINT)
    assert codes(prepared) == ["cells-copied"]
    assert words in text(prepared, "cells-copied")


def test_cells_that_only_lie_close_are_no_copies():
    adata, rng = mapping(), np.random.default_rng(0)
    for sample, labels in ((9, {"sample": "close"}), (0, {"sample": "close", "role": "query"}), (9, {})):
        close = with_copy(adata, of_samples(adata, sample), lambda x: x + rng.normal(0, 0.02, x.shape), **labels)
        assert codes(prepare(close, **JOINT)) == []


def test_a_sample_made_of_bits_of_the_others_is_invalid():
    adata = mapping()
    some = is_query(adata) & (np.arange(2300) % 10 == 0)
    pooled = with_copy(adata, some, ROUNDINGS["4 decimals"], sample="pool", donor="another", condition="disease")
    assert "'pool'" in text(prepare(pooled, **JOINT), "cells-copied")


@pytest.mark.parametrize("times", [2, 5, 150])
@pytest.mark.parametrize("order", ["runs", "shuffled"])
def test_every_point_repeated_is_invalid(times, order):
    rng = np.random.default_rng(0)
    obs = mapping().obs.iloc[np.arange(2300).repeat(15)].reset_index(drop=True).rename(index=str)
    points = np.arange(len(obs)) // times
    if order == "shuffled":
        points = np.concatenate([rng.permutation(points[:22_500]), rng.permutation(points[22_500:])])
    prepared = prepare(rebuilt(obs, rng.normal(size=(len(obs), 6)).astype("f4")[points]), **JOINT)
    assert len(codes(prepared)) == 2
    assert set(codes(prepared)) <= {"cells-copied", "coordinates-damaged"}


def markers(rng, cells=2300):
    """Counted proteins, of which a few poor cells have almost none."""
    depth = np.where(rng.random((cells, 1)) < 0.06, 0.6, 30)
    return np.log1p(rng.poisson(depth * rng.gamma(2, 0.5, (cells, 6)))).astype("f4")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "change",
    [
        lambda values, rng: values.astype("f2"),
        lambda values, rng: values.round(1),
        lambda values, rng: values[:, :3].round(1),
        lambda values, rng: markers(rng),
        lambda values, rng: np.where(np.arange(2300)[:, None] < 1500, values, values / 100),
    ],
)
def test_chance_is_not_copying(change, seed):
    adata, rng = mapping(), np.random.default_rng(seed)
    adata.obsm["X_emb"] = change(adata.obsm["X_emb"] + rng.normal(0, 0.1, (2300, 6)), rng)
    assert codes(prepare(adata, **JOINT)) == []


@pytest.mark.parametrize("seed", range(5))
def test_occupancy_equals_a_count_with_sets(seed):
    found, rng = prepare(mapping(), **JOINT).mapping, np.random.default_rng(seed)
    boxes = [rng.integers(0, 3000, len(cells)) for cells in (found.query, found.reference)]
    query, reference = (
        copies.Occupancy.of(own.astype(np.uint64) << np.uint64(40), cells)
        for own, cells in zip(boxes, (found.query, found.reference), strict=True)
    )
    for sample in range(8):
        own, others = boxes[0][found.query.sample == sample].tolist(), set(boxes[0][found.query.sample != sample])
        assert query.occupied[sample] == len(set(own))
        assert query.repeated[sample] == sum(own.count(box) > 1 for box in set(own))
        assert query.shared[sample] == len(set(own) & others)
        assert query.shared_with(reference)[sample] == len(set(own) & set(boxes[1]))
    assert (query.boxes, query.crowded) == (len(set(boxes[0])), (np.bincount(boxes[0]) > 1).sum())
