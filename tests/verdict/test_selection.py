"""The cells that are usable, and those that show the disease, against the simulator's truth."""

from dataclasses import replace

import pytest

import mapqc_gate
from mapqc_gate.simulate import COLUMNS


def checked(adata):
    result = mapqc_gate.check(adata, **COLUMNS)
    return result, result.cells.assign(diseased=adata.obs["diseased"])


@pytest.mark.parametrize("fraction", [1, 0.5])
def test_the_case_specific_cells_are_the_diseased_ones(small_scenario, fraction):
    _, cells = checked(replace(small_scenario, query_cells=6000, case_effect=8, case_fraction=fraction).build())
    assert cells.loc[cells["diseased"], "case_specific"].mean() > 0.95
    assert cells.loc[cells["case_specific"], "diseased"].mean() > 0.9
    assert cells["usable"].all()


def test_a_control_sample_that_does_not_mix_is_left_out_whole(small_scenario):
    adata = replace(small_scenario, control_samples=6, query_cells=5000).build()
    odd = adata.obs.loc[(adata.obs["role"] == "query") & (adata.obs["condition"] == "healthy"), "sample"].iloc[0]
    adata.obsm["X_emb"][(adata.obs["sample"] == odd).to_numpy(), 0] += 5
    result, cells = checked(adata)
    assert result.verdict == "pass" and [sample.name for sample in result.samples if sample.set_aside] == [odd]
    assert not cells.loc[cells["sample"] == odd, "usable"].any() and cells["usable"].mean() > 0.5


def test_no_cell_of_a_failed_mapping_is_usable(over_integrated_mapping):
    _, cells = checked(over_integrated_mapping)
    assert not cells["usable"].any() and not cells["case_specific"].any()
