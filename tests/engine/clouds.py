"""Made-up mappings for the engine's tests, and what it means for two sets of scores to agree."""

import numpy as np
import pandas as pd
from anndata import AnnData
from naive import Naive

import mapqc_gate

KEYS = {"embedding": "X_emb", "role": "role", "query_label": "query", "sample": "sample", "dataset": "dataset"}


def clouds(samples, *, dimensions=4, seed=0):
    """A Gaussian cloud for each `name: (dataset, cells, shift)`. Names that start with q are the query."""
    rng = np.random.default_rng(seed)
    points, rows = [], []
    for name, (dataset, cells, shift) in samples.items():
        points.append(rng.normal(size=(cells, dimensions)) + rng.normal(0, 0.3, dimensions) + shift)
        rows += [("query" if name.startswith("q") else "reference", name, dataset)] * cells
    obs = pd.DataFrame(rows, columns=["role", "sample", "dataset"], index=[f"c{row}" for row in range(len(rows))])
    return AnnData(obs=obs, obsm={"X_emb": np.vstack(points).astype(np.float32)})


def reference(datasets="ABCABC", cells=80):
    """One sample for each letter, in the dataset of that letter."""
    return {f"r{number}": (dataset, cells, 0) for number, dataset in enumerate(datasets)}


def some_centers(adata, count=12):
    query = adata.obs_names[adata.obs["role"] == "query"]
    return list(np.random.default_rng(0).permutation(query)[:count])


def assert_close(found, expected):
    """Within 1e-3 x max(1, |value|), and missing in the same places: a small baseline spread magnifies rounding."""
    found, expected = (np.asarray(table.astype(float)) for table in (found, expected))
    scale = np.fmax(1, np.abs(expected))
    np.testing.assert_allclose(found / scale, expected / scale, rtol=0, atol=1e-3)


def assert_same_neighborhoods(scores, neighborhoods, z_scores):
    assert list(scores.neighborhoods.index) == list(neighborhoods.index)
    assert list(scores.neighborhoods["status"]) == list(neighborhoods["status"])
    np.testing.assert_array_equal(scores.neighborhoods["k"].astype(float), neighborhoods["k"])
    assert sorted(scores.z_scores.columns) == sorted(z_scores.columns)
    assert_close(scores.z_scores[z_scores.columns], z_scores)


def agree(adata, centers=None, **parameters):
    """Score with both implementations, require the same answer, and return the naive one."""
    centers = centers or some_centers(adata)
    scores = mapqc_gate.score(adata, **KEYS, centers=centers, **parameters)
    naive = Naive(adata, centers, **parameters)
    assert_same_neighborhoods(scores, naive.neighborhoods, naive.z_scores)
    assert list(scores.cells.index) == list(naive.cells.index)
    assert_close(scores.cells["mapqc_score"], naive.cells["mapqc_score"])
    assert list(scores.cells["n_neighborhoods"]) == list(naive.cells["n_neighborhoods"])
    assert list(scores.cells["reason"].astype(object).fillna("")) == list(naive.cells["reason"].fillna(""))
    return naive
