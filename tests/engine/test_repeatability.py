"""The same input and seed give the same result, and the input stays as it was."""

import json

import numpy as np
import pandas as pd
import pytest
from clouds import KEYS, clouds, reference

import mapqc_gate
from mapqc_gate.simulate import COLUMNS

SIZES = {"n_neighborhoods": 60, "k_min": 300, "k_max": 1500}


def score(adata, **keywords):
    return mapqc_gate.score(adata, **KEYS, **SIZES | keywords)


def shuffled(adata):
    return adata[np.random.default_rng(1).permutation(adata.n_obs)].copy()


def figures(result):
    """To nine decimals, since a sum's last bit follows the order of its terms."""
    return json.loads(result.model_dump_json(), parse_float=lambda text: round(float(text), 9))


def assert_identical(first, second):
    pd.testing.assert_frame_equal(first.cells, second.cells.loc[first.cells.index], check_exact=True)
    pd.testing.assert_frame_equal(first.neighborhoods, second.neighborhoods, check_exact=True)
    pd.testing.assert_frame_equal(first.z_scores, second.z_scores, check_exact=True)


@pytest.mark.parametrize("cell_type", [None, "cell_type"])
def test_score_ignores_threads_and_row_order(good_mapping, cell_type):
    first = score(good_mapping, cell_type=cell_type, threads=1)
    assert first.cells["mapqc_score"].notna().any()
    assert_identical(first, score(good_mapping, cell_type=cell_type, threads=5))
    assert_identical(first, score(shuffled(good_mapping), cell_type=cell_type, threads=2))


def test_ties_do_not_depend_on_row_order():
    adata = clouds(reference(cells=300) | {"q0": ("Q", 300, 0), "q1": ("Q", 300, 0)}, dimensions=6)
    adata.obsm["X_emb"] = adata.obsm["X_emb"].round()
    adata = adata[~pd.DataFrame(adata.obsm["X_emb"]).duplicated().to_numpy()].copy()
    first = score(adata)
    assert first.cells["mapqc_score"].notna().any()
    assert_identical(first, score(shuffled(adata)))


def test_centers_follow_the_seed_and_not_the_names(good_mapping):
    renamed = good_mapping.copy()
    renamed.obs_names = good_mapping.obs_names[::-1]
    first = score(good_mapping, seed=3)
    np.testing.assert_array_equal(first.cells["mapqc_score"], score(renamed, seed=3).cells["mapqc_score"])
    assert set(first.neighborhoods.index) != set(score(good_mapping, seed=4).neighborhoods.index)


@pytest.mark.parametrize(("rare_cells", "expected"), [(100, [40, 30, 30]), (5, [60, 35, 5])])
def test_groups_share_the_centers(rare_cells, expected):
    # Each group gets the mean of its shares of the two sides; what one cannot supply goes to the others.
    adata = clouds(reference(cells=100) | {"q0": ("Q", 500, 0)})
    in_query = [300, 100, 100] if rare_cells == 100 else [400, 95, 5]
    adata.obs["type"] = np.repeat(list("abcabc"), [120, 240, 240, *in_query])
    centers = score(adata, cell_type="type", n_neighborhoods=100).neighborhoods.index
    assert centers.is_unique
    assert set(adata.obs.loc[centers, "role"]) == {"query"}
    counts = adata.obs.loc[centers, "type"].value_counts()[list("abc")]
    assert counts.sum() == 100
    assert list(counts) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("cell_type", [None, "cell_type"])
def test_check_ignores_threads_and_row_order(good_mapping, cell_type):
    keywords = COLUMNS | {"cell_type": cell_type}
    first = mapqc_gate.check(good_mapping, **keywords, threads=1)
    second = mapqc_gate.check(shuffled(good_mapping), **keywords, threads=3)
    assert first.verdict == "pass"
    assert figures(first) == figures(second)
    pd.testing.assert_frame_equal(first.cells, second.cells.loc[first.cells.index], check_exact=True)


def test_nothing_is_changed_or_printed(good_mapping, capfd):
    adata = good_mapping.copy()
    adata.obsm["X_emb"].setflags(write=False)
    state = np.random.get_state()[1].copy()

    score(adata, cell_type="cell_type")
    assert mapqc_gate.check(adata, **COLUMNS).verdict == "pass"

    pd.testing.assert_frame_equal(adata.obs, good_mapping.obs)
    np.testing.assert_array_equal(adata.obsm["X_emb"], good_mapping.obsm["X_emb"])
    assert (list(adata.obsm), list(adata.obsp), list(adata.uns)) == (["X_emb"], [], [])
    np.testing.assert_array_equal(np.random.get_state()[1], state)
    assert capfd.readouterr() == ("", "")
