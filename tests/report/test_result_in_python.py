"""What a result offers in a notebook: columns for the AnnData, DataFrames, and a neighborhood's cells."""

from dataclasses import replace
from pathlib import Path

import anndata
import made_up
import numpy as np
import pandas as pd
import pytest

import mapqc_gate
from mapqc_gate import simulate
from mapqc_gate.results.frames import Frames
from mapqc_gate.results.result import Result

STORED = Path(__file__).parents[1] / "stored/v1/result"
FRAMES = [name for name, kind in vars(Frames).items() if isinstance(kind, property)]


@pytest.fixture(scope="module")
def checked(good_mapping):
    return mapqc_gate.check(good_mapping, **simulate.COLUMNS)


@pytest.mark.parametrize("verdict", mapqc_gate.Verdict)
def test_only_a_pass_is_true(verdict):
    assert bool(made_up.result(verdict)) == (verdict == "pass")


def test_the_flags_select_query_cells_of_a_joint_file(checked, good_mapping, tmp_path):
    adata = good_mapping.copy()
    checked.annotate(adata)
    adata.write_h5ad(tmp_path / "annotated.h5ad")
    adata = anndata.read_h5ad(tmp_path / "annotated.h5ad")
    for flag in ("usable", "case_specific"):
        assert adata.obs[f"mapqc_{flag}"].dtype == bool
        chosen = adata[adata.obs[f"mapqc_{flag}"]].obs_names
        assert chosen.tolist() == checked.cells.index[checked.cells[flag]].tolist() != []
    run = adata.uns["mapqc_run"]
    assert (run["verdict"], run["embedding"], run["parameters"]["seed"]) == ("pass", "X_emb", 0)
    assert run["query_sha256"] == checked.provenance.query.content_sha256


def test_a_prefix_renames_everything_and_replaces_only_our_own(checked, good_mapping):
    adata = good_mapping.copy()
    adata.obs["disease_state"] = "theirs"
    before = list(adata.obs)
    checked.annotate(adata, prefix="scvi_")
    checked.annotate(adata, prefix="scvi")
    added = ["score", "distant_share", "state", "reason", "usable", "case_specific"]
    for prefix, said in (("disease", "'disease_state' already"), ("", "must be a name"), ("a/b", "without a slash")):
        with pytest.raises(ValueError, match=said):
            checked.annotate(adata, prefix=prefix)
    assert list(adata.obs) == before + [f"scvi_{name}" for name in added]
    assert set(adata.uns) - set(good_mapping.uns) == {"scvi_run"}


def test_a_view_is_annotated_and_its_parent_is_not(checked, good_mapping):
    view = good_mapping[good_mapping.obs["role"] == "query"]
    checked.annotate(view)
    assert view.obs["mapqc_usable"].any()
    assert "mapqc_run" in view.uns
    assert "mapqc_usable" not in good_mapping.obs
    assert "mapqc_run" not in good_mapping.uns


def test_a_version_1_result_annotates(tmp_path):
    result = Result.load(STORED)
    adata = anndata.AnnData(obs=result.cells[["cell_type", "control", "state"]].rename_axis(None))
    result.annotate(adata)
    assert not adata.obs["mapqc_usable"].any()  # it is inconclusive
    Result.of(result.model_copy(update={"verdict": mapqc_gate.Verdict.PASS}), result.tables).annotate(adata)
    adata.write_h5ad(tmp_path / "annotated.h5ad")
    obs, status = adata.obs, {group.name: group.status for group in result.groups}
    assert obs["mapqc_usable"].tolist() == [status[kind] in ("usable", "case-specific") for kind in obs["cell_type"]]
    specific = obs[obs["mapqc_case_specific"]]
    assert {status[kind] for kind in specific["cell_type"]} == {"case-specific"}
    assert not specific["control"].any()
    assert "close" not in set(specific["state"])


def test_annotate_fills_the_query_rows_though_names_repeat(checked, good_mapping):
    adata = good_mapping.copy()
    in_query = (adata.obs["role"] == "query").to_numpy()
    adata.obs_names = np.where(in_query, adata.obs_names, checked.cells.index[0])
    checked.annotate(adata)
    np.testing.assert_array_equal(adata.obs["mapqc_score"][in_query], checked.cells["mapqc_score"])
    assert adata.obs["mapqc_state"][in_query].tolist() == checked.cells["state"].tolist()
    assert adata.obs[~in_query][["mapqc_score", "mapqc_state"]].isna().all(axis=None)


def test_annotate_matches_a_shuffled_subset_by_name(checked, good_mapping, tmp_path):
    adata = good_mapping[::-7].copy()
    checked.annotate(adata)
    np.testing.assert_array_equal(adata.obs["mapqc_score"], checked.cells["mapqc_score"].reindex(adata.obs_names))
    adata.write_h5ad(tmp_path / "annotated.h5ad")


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_annotate_refuses_to_guess():
    result = made_up.result(cells=60)
    repeated = Result.of(result, replace(result.tables, cells=result.cells.set_axis(["a", "b"] * 30)))
    other = anndata.AnnData(obs=pd.DataFrame(index=["b", "a"] * 30))
    for source, said in ((repeated, "names repeat"), (made_up.result("invalid"), "no scores")):
        with pytest.raises(ValueError, match=said):
            source.annotate(other)
    with pytest.raises(ValueError, match="None of these cells"):
        result.annotate(other[:2].copy())
    assert other.obs.columns.empty


def test_frames_hold_the_figures_of_the_record(checked):
    frames, control = checked.frames, checked.control
    test = frames.checks.loc["control-test"]
    assert (test["status"], test["value"], test["low"], test["high"]) == (
        "passed",
        control.distant_share,
        *control.interval,
    )
    assert type(test["status"]) is str
    assert frames.samples["cells"].to_dict() == checked.cells["sample"].value_counts().to_dict()
    assert frames.cell_types["usable_cells"].sum() == checked.cells["usable"].sum()
    best = checked.case.labels[0].best
    assert frames.contrasts.set_index(["label", "cell_type"]).loc[(best.label, best.group), "excess"] == best.excess
    assert frames.samples_by_cell_type.iloc[0].dropna().to_dict() == checked.samples[0].by_group
    assert frames.cell_types["kept_structure"].dtype == float  # though nothing was measured
    assert f"{len(checked.cells):,} query cells" in checked.methods


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_has_its_columns_whatever_the_result(checked, name):
    usual, invalid, old = (
        getattr(each.frames, name) for each in (checked, made_up.result("invalid"), Result.load(STORED))
    )
    if name != "samples_by_cell_type":
        assert list(invalid) == list(usual)
        assert set(old) >= set(usual)
    assert not usual.map(lambda value: isinstance(value, dict)).any(axis=None)


def test_the_evaluation_agrees_with_the_record(checked):
    evaluation = checked.evaluate()
    assert evaluation.control_above_cutoff == pytest.approx(checked.control.above_cutoff)
    assert evaluation.above_cutoff_by_condition["disease"] == pytest.approx(checked.case.labels[0].above_cutoff)


def test_a_neighborhood_is_the_nearest_cells_to_its_center(checked, good_mapping, tmp_path):
    checked.save(tmp_path)
    loaded, points = Result.load(tmp_path), good_mapping.obsm["X_emb"].astype(float)
    for center, k in checked.tables.neighborhoods.dropna(subset="k")[["center", "k"]][::25].to_numpy():
        distances = np.linalg.norm(points - points[good_mapping.obs_names.get_loc(center)], axis=1)
        inside = loaded.neighborhood_cells(good_mapping, center)
        assert set(np.flatnonzero(inside)) == set(distances.argsort()[:k])
    in_query = (good_mapping.obs["role"] == "query").to_numpy()
    assert loaded.neighborhood_cells(good_mapping[in_query], center).tolist() == inside[in_query].tolist()
    with pytest.raises(ValueError, match="not the center"):
        loaded.neighborhood_cells(good_mapping, good_mapping.obs_names[~in_query][0])
    with pytest.raises(ValueError, match="Run `check` again"):
        Result.load(STORED).neighborhood_cells(good_mapping, center)
