"""The simulator's settings do what they say."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from mapqc_gate.simulate import Scenario

ONE_STUDY = {"datasets": 1, "reference_samples": 40, "reference_cells": 40_000, "cell_types": 2, "unevenness": 0}


def disease_length(adata, embedding):
    query = adata[(adata.obs["role"] == "query") & (adata.obs["cell_type"] == "type 2")]
    points, diseased = np.asarray(query.obsm[embedding]), query.obs["diseased"].to_numpy()
    return np.linalg.norm(points[diseased].mean(axis=0) - points[~diseased].mean(axis=0))


def by_sample(adata, role, cell_type="type 0"):
    part = adata[(adata.obs["role"] == role) & (adata.obs["cell_type"] == cell_type)]
    return pd.DataFrame(np.asarray(part.obsm["X_emb"])).groupby(part.obs["sample"].to_numpy(), sort=False)


def shifts(adata, cell_type="type 0"):
    means = by_sample(adata, "reference", cell_type).mean()
    return (means - means.mean()).to_numpy()


def test_the_earlier_embedding_leaves_the_mapping_as_it_is(small_scenario, good_mapping):
    adata = replace(small_scenario, before=True, case_effect_before=1).build()
    assert np.array_equal(adata.obsm["X_emb"], good_mapping.obsm["X_emb"])
    assert adata.obs.equals(good_mapping.obs)
    assert "X_before" not in good_mapping.obsm
    assert np.array_equal(adata.obsm["X_before"].any(axis=1), adata.obs["role"] == "query")


@pytest.mark.parametrize(("after", "before", "expected"), [(6, None, 6), (0, 6, 6), (0, None, 0)])
def test_the_disease_has_its_own_size_before_the_mapping(small_scenario, after, before, expected):
    adata = replace(small_scenario, donor_effect=0, before=True, case_effect=after, case_effect_before=before).build()
    assert disease_length(adata, "X_emb") == pytest.approx(after, abs=0.5)
    assert disease_length(adata, "X_before") == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize(("scattered", "agreement"), [(False, 1), (True, 0)])
def test_the_earlier_embedding_has_the_true_structure(small_scenario, scattered, agreement):
    query = replace(small_scenario, before=True, scattered=scattered).build()[6000::10]
    correlation = np.corrcoef(pdist(query.obsm["X_emb"]), pdist(query.obsm["X_before"]))[0, 1]
    assert correlation == pytest.approx(agreement, abs=0.1)


def test_a_donors_two_samples_lie_near_each_other():
    adata = Scenario.lifelike(paired=True, control_samples=8, case_samples=10, query_cells=18_000).build()
    query = adata.obs[adata.obs["role"] == "query"]
    assert sorted(query.groupby("donor", observed=True)["condition"].nunique()) == [1] * 2 + [2] * 8
    means = by_sample(adata, "query").mean().to_numpy()
    controls, cases = means[:8], means[8:16]
    assert np.linalg.norm(controls - cases) < 0.6 * np.linalg.norm(controls - np.roll(cases, 1, axis=0))


def test_donors_differ_in_the_stated_number_of_directions():
    adata = Scenario(**ONE_STUDY, donor_effect=3, donor_directions=3).build()
    sizes = np.linalg.svd(shifts(adata), compute_uv=False)
    assert sizes[2] > 5 * sizes[3]


@pytest.mark.parametrize("sharing", [0, 0.9])
def test_cell_types_share_the_stated_part_of_a_shift(sharing):
    adata = Scenario(**ONE_STUDY, donor_effect=3, donor_sharing=sharing).build()
    correlation = np.corrcoef(shifts(adata).ravel(), shifts(adata, "type 1").ravel())[0, 1]
    assert correlation == pytest.approx(sharing, abs=0.1)


def test_lifelike_donors_vary_more_in_shift_noise_and_abundance():
    def variation(adata):
        samples = by_sample(adata, "reference")
        return np.log([np.linalg.norm(shifts(adata), axis=1), samples.std().mean(axis=1), samples.size()]).std(axis=1)

    plain, lifelike = (variation(make(**ONE_STUDY).build()) for make in (Scenario, Scenario.lifelike))
    assert (lifelike > 1.5 * plain).all()
