"""`score` beside the naive implementation, on data made to reach each step of the method."""

import numpy as np
import pytest
from clouds import KEYS, agree, assert_close, assert_same_neighborhoods, clouds, reference, some_centers
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import FEW_QUERY, FEW_REFERENCE, FEW_STUDIES, NO_BASELINE, REASONS, Naive

import mapqc_gate

QUERY = {"q0": ("Q", 90, 0), "q1": ("Q", 60, 0.5)}
PLAIN = reference() | QUERY
SPARSE_QUERY = reference(cells=200) | {"q0": ("Q", 45, 0)}
CROWDED = reference(cells=40) | {"q0": ("Q", 400, 0)}

BRANCHES = {
    "grown for the query": (SPARSE_QUERY, {"k_min": 100, "k_max": 600}),
    FEW_QUERY: (SPARSE_QUERY, {"k_min": 100, "k_max": 220}),
    "grown for the reference": (CROWDED, {"k_min": 60, "k_max": 500}),
    FEW_REFERENCE: (CROWDED, {"k_min": 60, "k_max": 160}),
    "reference within the margin": (PLAIN, {"k_min": 75, "k_max": 400}),
    "k beyond the data": (PLAIN, {"k_min": 700, "k_max": 900}),
    "high outlier": (reference("ABCD" * 3, 30) | {"r0": ("E", 30, 3)} | QUERY, {"k_min": 510, "k_max": 600}),
    "low outlier": (reference("ABCD" * 3, 30) | QUERY, {"k_min": 300, "k_max": 600, "outlier_fence": 0.2}),
    NO_BASELINE: (reference("AB") | QUERY, {"k_min": 100, "k_max": 200, "min_reference_samples": 2}),
}


@pytest.mark.parametrize("metric", ["energy", "mean"])
@pytest.mark.parametrize("exclude", [True, False])
@pytest.mark.parametrize("branch", BRANCHES)
def test_branch(branch, exclude, metric):
    samples, parameters = BRANCHES[branch]
    assert branch in agree(clouds(samples), **parameters, exclude_same_dataset=exclude, metric=metric).branches


def test_reference_samples_of_one_study_are_not_enough():
    adata = clouds(reference("AAAA") | {"r4": ("B", 50, 40), "r5": ("C", 50, 40)} | QUERY)
    assert set(agree(adata, k_min=100, k_max=400).neighborhoods["status"]) == {FEW_STUDIES}
    assert set(agree(adata, k_min=100, k_max=400, exclude_same_dataset=False).neighborhoods["status"]) == {"pass"}


def test_a_fixed_size_never_grows():
    naive = agree(clouds(PLAIN), k_min=100, k_max=100)
    assert "reference within the margin" in naive.branches
    assert set(naive.neighborhoods["k"].dropna()) == {100}


def test_outliers_can_leave_samples_without_partners():
    adata = clouds(reference("AAAAAAAB", 30) | {"r0": ("A", 30, 4)} | QUERY)
    assert "sample without partners" in agree(adata, k_min=390, k_max=390, outlier_fence=0.5).branches


def test_a_query_is_not_compared_with_its_own_dataset():
    inside = agree(clouds(reference() | {"q0": ("A", 90, 0)}), k_min=200, k_max=400)
    outside = agree(clouds(reference() | {"q0": ("Q", 90, 0)}), k_min=200, k_max=400)
    assert (inside.z_scores["q0"] != outside.z_scores["q0"]).all()


def test_every_reason_for_a_missing_score():
    islands = {
        "r6": ("A", 60, 30),  # two reference samples give no spread
        "r7": ("B", 60, 30),
        "q2": ("Q", 100, 30),
        "q3": ("Q", 300, -30),  # no reference at all
        "q4": ("Q", 5, 0),
    }
    adata = clouds(PLAIN | islands)
    centers = list(adata.obs[adata.obs["role"] == "query"].groupby("sample").head(1).index)
    naive = agree(adata, centers, k_min=120, k_max=200, min_reference_samples=2)
    assert set(naive.cells["reason"].dropna()) == set(REASONS)


@pytest.mark.parametrize("shift", [5, 1e2, 1e4])
def test_far_cells_inside_a_neighborhood(shift):
    adata = clouds(PLAIN | {"q2": ("Q", 15, shift)})
    naive = agree(adata, list(adata.obs_names[[500, 560, -1, -2]]), k_min=645, k_max=645)
    assert (naive.z_scores["q2"] > 2).all()


@pytest.mark.parametrize("shift", [1e2, 1e4])
def test_two_tissues_far_apart(shift):
    adata = clouds(reference(cells=160) | {"q0": ("Q", 200, 0)})
    adata.obsm["X_emb"][::2] += shift
    assert set(agree(adata, k_min=200, k_max=400).neighborhoods["status"]) == {"pass"}


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e3), (1, -1e6), (1e-6, 0), (1e6, 0), (1e-3, 1e3)])
def test_units_and_offsets_change_nothing(scale, offset):
    adata = clouds(PLAIN)
    centers = some_centers(adata)
    naive = Naive(adata, centers, k_min=150, k_max=400)
    adata.obsm["X_emb"] = adata.obsm["X_emb"].astype(np.float64) * scale + offset
    scores = mapqc_gate.score(adata, **KEYS, centers=centers, k_min=150, k_max=400)
    assert_same_neighborhoods(scores, naive.neighborhoods, naive.z_scores)
    assert_close(scores.cells["mapqc_score"], naive.cells["mapqc_score"])


def test_cells_that_share_their_coordinates():
    # Twins are of one sample, so whichever of them falls inside, the sizes and z-scores are the same.
    adata = clouds(PLAIN)
    adata.obsm["X_emb"][1::2] = adata.obsm["X_emb"][::2]
    centers = some_centers(adata)
    naive = Naive(adata, centers, k_min=151, k_max=400)
    scores = mapqc_gate.score(adata, **KEYS, centers=centers, k_min=151, k_max=400)
    assert_same_neighborhoods(scores, naive.neighborhoods, naive.z_scores)
    assert scores.cells["n_neighborhoods"].sum() == naive.cells["n_neighborhoods"].sum()


def test_an_atlas_with_clusters(good_mapping):
    assert "pass" in set(agree(good_mapping, some_centers(good_mapping, 40), k_min=300, k_max=900).neighborhoods.status)


@st.composite
def mappings(draw):
    cloud = st.tuples(st.integers(15, 120), st.sampled_from([0, 0, 0, 0.5, 2, 10]))
    datasets = ["A", "B", "C", "A", *draw(st.lists(st.sampled_from("ABCD"), min_size=2, max_size=6))]
    samples = {f"r{number}": (dataset, *draw(cloud)) for number, dataset in enumerate(datasets)}
    for number in range(draw(st.integers(1, 4))):
        samples[f"q{number}"] = (draw(st.sampled_from("QQPA")), *draw(cloud))
    return clouds(samples, dimensions=draw(st.sampled_from([3, 5, 17])), seed=draw(st.integers(0, 1000)))


@st.composite
def parameters(draw):
    k_min = draw(st.integers(50, 250))
    return {
        "k_min": k_min,
        "k_max": k_min + draw(st.sampled_from([0, 1, 10, 100, 1000])),
        "min_cells": draw(st.integers(2, 10)),
        "min_reference_samples": draw(st.integers(2, 4)),
        "metric": draw(st.sampled_from(["energy", "mean"])),
        "exclude_same_dataset": draw(st.booleans()),
        "margin": draw(st.sampled_from([0.1, 0, 0.5])),
        "outlier_fence": draw(st.sampled_from([3.5, 1.5, 0.3])),
    }


@settings(max_examples=80)
@given(mappings(), parameters())
def test_any_mapping_with_any_parameters(adata, parameters):
    agree(adata, some_centers(adata, 6), **parameters)
