"""The odd inputs that labs bring, each with its right result, from the data to the verdict."""

import gzip
from functools import cache

import h5py
import numpy as np
import pandas as pd
import pytest
from input_cases import APART, JOINT, codes, document, is_query, mapping, rebuilt, sides, source, text, written
from scipy import sparse

import mapqc_gate
from mapqc_gate.io.files import sha256_of

SCORING = {"n_neighborhoods": 30, "k_min": 200, "k_max": 600}
QUICK = mapqc_gate.Policy(version=1, scoring=SCORING)


def check(data, flags=JOINT, policy=QUICK, **changes):
    return mapqc_gate.check(data, policy=policy, threads=1, **(flags | changes))


@cache
def clean():
    result = check(mapping())
    assert result.cells["mapqc_score"].notna().mean() > 0.5
    return result


def assert_same(result, expected=None, order=slice(None)):
    expected = expected or clean()
    assert result.verdict == expected.verdict != "invalid", result.findings
    assert result.control.distant_share == pytest.approx(expected.control.distant_share, abs=1e-9)
    scores = expected.cells["mapqc_score"].to_numpy()[order]
    np.testing.assert_allclose(result.cells["mapqc_score"], scores, rtol=1e-3, atol=1e-3)


def assert_invalid(result, code, *words):
    assert result.verdict == "invalid"
    assert code in codes(result)
    for word in words:
        assert word in text(result, code)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
@pytest.mark.parametrize("name", [str, lambda row: "AAACCTG-1"])
def test_barcodes_may_repeat(name):
    query, reference = sides()
    for side in (query, reference):
        side.obs_names = [name(row) for row in range(side.n_obs)]
    assert_same(check(query, APART, reference=reference))


def test_a_sample_is_a_dataset_and_an_id():
    adata = mapping()
    number = adata.obs.groupby("dataset")["sample"].transform(lambda ids: pd.factorize(ids, sort=True)[0])
    adata.obs["sample"] = adata.obs["donor"] = "D" + number.astype(str)
    result = check(adata)
    assert_same(result)
    assert result.provenance.reference.samples == 9


def test_a_query_of_several_datasets_is_reported_by_dataset():
    adata = mapping()
    adata.obs.loc[adata.obs["sample"].isin(["sample 9", "sample 13"]), "dataset"] = "second lab"
    assert sorted(dataset.name for dataset in check(adata).datasets) == ["new study", "second lab"]


def test_row_order_and_unused_categories_play_no_part():
    adata = mapping()
    order = np.random.default_rng(0).permutation(adata.n_obs)
    obs = adata.obs.iloc[order].apply(lambda column: pd.Categorical(column, ["unused", *sorted(set(column))[::-1]]))
    result = check(rebuilt(obs, adata.obsm["X_emb"][order]))
    assert_same(result, order=order[order >= 1500] - 1500)
    assert result.provenance.query == clean().provenance.query
    assert result.provenance.reference == clean().provenance.reference


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("form", ["frame", "csr", "csc", "float64", "fortran", "offset"])
def test_the_embeddings_form_plays_no_part(form, stored, tmp_path):
    adata = mapping()
    adata.obsm["X_emb"] = {
        "frame": lambda values: pd.DataFrame(values, adata.obs_names, list("abcdef")),
        "csr": sparse.csr_matrix,
        "csc": sparse.csc_matrix,
        "float64": lambda values: values.astype(float),
        "fortran": np.asfortranarray,
        "offset": lambda values: values.astype(float) + 1e8,
    }[form](adata.obsm["X_emb"])
    result = check(written(adata, tmp_path / "a.h5ad") if stored else adata)
    if form == "offset":  # centering rounds the coordinates anew
        assert result.verdict == clean().verdict
        assert clean().control.interval[0] <= result.control.distant_share <= clean().control.interval[1]
    else:
        assert_same(result)
        assert result.provenance.query.content_sha256 == clean().provenance.query.content_sha256


@pytest.mark.parametrize(
    ("kind", "control", "label"), [(int, 0, 1), (int, "0", "1"), (bool, "0", "TRUE"), (float, 0, 1)]
)
def test_labels_may_be_numbers_or_booleans(kind, control, label, tmp_path):
    adata = mapping()
    adata.obs["condition"] = (adata.obs["condition"] != "healthy").astype(kind)
    adata.obs["role"] = is_query(adata).astype(kind)
    for name in ("sample", "dataset", "cell_type", "donor"):
        adata.obs[name] = pd.factorize(adata.obs[name], sort=True)[0] + 100
    assert_same(check(written(adata, tmp_path / "a.h5ad"), control=control, query_label=label))


def test_case_and_outer_spaces_of_conditions_and_roles_play_no_part():
    adata = mapping()
    for name in ("condition", "role"):
        labels = adata.obs[name].to_numpy().copy()
        labels[::3], labels[1::7] = [f"{own.title()} " for own in labels[::3]], [f" {own}" for own in labels[1::7]]
        adata.obs[name] = labels
    result = check(adata, control="HEALTHY")
    assert_same(result)
    assert set(result.cells["condition"]) == {"healthy", "disease"}


@pytest.mark.parametrize("value", [None, "nan", "absent"])
def test_reference_cells_without_a_condition_are_controls(value):
    query, reference = sides()
    reference.obs["condition"] = value
    if value == "absent":
        del reference.obs["condition"]
    assert_same(check(query, APART, reference=reference))


def test_reference_cases_are_left_out():
    adata = mapping()
    sick = (adata.obs["sample"] == "sample 0").to_numpy()
    adata.obs.loc[sick, "condition"] = "COPD"
    result = check(adata)
    assert_same(result, check(adata[~sick].copy()))
    assert f"{sick.sum()} reference cells" in text(result, "reference-cases-left-out")

    adata.obs.loc[~is_query(adata) & ~adata.obs["sample"].isin(["sample 1", "sample 2"]), "condition"] = "COPD"
    assert_invalid(check(adata), "reference-too-small")


def test_counts_and_other_elements_are_never_read(tmp_path):
    path = written(mapping(), tmp_path / "a.h5ad")
    with h5py.File(path, "a") as file:
        for name in ("X", "raw", "layers", "uns", "var", "obsp"):
            file.pop(name, None)
        file.create_dataset("X", (2300, 10**9), "f4", chunks=(1, 1000)).attrs["encoding-type"] = "from the future"
        file["raw"] = h5py.SoftLink("/nowhere")
        file["layers"] = file["uns"] = 0
    assert_same(check(path))


def test_pairs_from_one_dataset_are_left_out():
    adata = mapping()
    adata.obs.loc[is_query(adata), "dataset"] = "Study 0"
    result = check(adata)
    assert "'study 0'" in text(result, "dataset-shared")
    assert result.verdict != "invalid"
    assert not np.allclose(result.cells["mapqc_score"], clean().cells["mapqc_score"], atol=0.01, equal_nan=True)


@pytest.mark.parametrize("copies", [800, 20])
def test_copies_of_reference_cells_are_invalid(copies):
    adata = mapping()
    adata.obsm["X_emb"][1500 : 1500 + copies] = adata.obsm["X_emb"][:copies]
    assert_invalid(check(adata), "cells-copied", f"{copies} of 800", "sample 9")


@pytest.fixture
def pinned(tmp_path):
    atlas = written(sides()[1], tmp_path / "atlas.h5ad")
    reference = source("atlas.h5ad", sha256=sha256_of(atlas))
    return document(tmp_path / "mapqc-policy.yaml", reference=reference, scoring=SCORING)


def test_a_joint_file_never_supplies_the_baseline_under_a_policy(pinned):
    adata = mapping()
    adata.obsm["X_emb"][:1500] += np.random.default_rng(0).normal(0, 0.3, (1500, 6)).astype("f4")
    result = check(adata[(adata.obs["cell_type"] == "type 2").to_numpy() | is_query(adata)].copy(), policy=pinned)
    assert_same(result)
    assert "reference-replaced" in codes(result, "info")


@pytest.mark.parametrize(
    "change", [lambda x: x[:, ::-1].copy(), lambda x: x * 5, lambda x: x / 20, lambda x: x + 6, np.negative]
)
def test_a_joint_file_in_another_space_is_invalid(pinned, change):
    adata = mapping()
    adata.obsm["X_emb"] = change(adata.obsm["X_emb"])
    assert_invalid(check(adata, policy=pinned), "reference-other-space")


def test_the_lung_atlas_is_told_from_its_rotation_but_not_from_its_other_studies(lung):
    flags = {"embedding": "X", "role": "r_or_q", "query_label": "q", "sample": "sample", "dataset": "study"}
    flags |= {"condition": "lung_condition", "control": "Healthy"}
    in_query = lung.obs["r_or_q"] == "q"
    study = lung.obs["study"] == lung.obs["study"][~in_query].iloc[0]
    own, others = lung[study | in_query].copy(), lung[~study].copy()
    assert codes(mapqc_gate.validate(own, reference=others, **flags)) == []
    own.X = own.X @ np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10)))[0]
    assert codes(mapqc_gate.validate(own, reference=lung, **flags)) == ["reference-other-space"]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e19, 0])
def test_damaged_query_coordinates_are_invalid(value):
    adata = mapping()
    adata.obsm["X_emb"][-3:, slice(None) if value == 0 else 2] = value
    assert_invalid(check(adata), "coordinates-damaged", "3 of 800", "'sample 16' (3 cells)")


@pytest.mark.parametrize("filler", [np.nan, 0])
@pytest.mark.parametrize(("rows", "count"), [(slice(1500), "1,500 of 1,500"), (slice(1500, None), "800 of 800")])
def test_an_embedding_that_one_side_lacks_is_invalid(rows, count, filler):
    adata = mapping()
    adata.obsm["X_emb"][rows] = filler
    assert_invalid(check(adata), "coordinates-damaged", count)


def test_a_case_sample_filled_with_one_point_is_invalid():
    adata = mapping()
    adata.obsm["X_emb"][(adata.obs["sample"] == "sample 16").to_numpy()] = 3
    assert_invalid(check(adata), "coordinates-damaged", "sample 16")


def test_a_few_damaged_reference_rows_are_left_out():
    adata = mapping()
    adata.obsm["X_emb"][[3, 700], 0] = np.nan
    result = check(adata)
    assert_same(result, check(adata[np.delete(np.arange(2300), [3, 700])].copy()))
    assert "2 of 1,500" in text(result, "reference-cells-left-out")


def test_a_misspelt_control_lists_the_labels():
    assert_invalid(check(mapping(), control="helthy"), "controls-missing", "'disease'", "Did you mean 'healthy'")


def test_a_query_without_controls_is_invalid():
    adata = mapping()
    adata.obs.loc[is_query(adata), "condition"] = "disease"
    assert_invalid(check(adata), "controls-missing", "'disease' (800 cells)")


def test_a_query_without_cases_gets_the_control_test_alone():
    adata = mapping()
    result = check(adata[(adata.obs["condition"] == "healthy").to_numpy()].copy())
    assert result.control.distant_share is not None
    assert {found.name: found.status for found in result.checks}["case-test"] == "skipped"


@pytest.mark.parametrize("value", [None, "nan", " "])
@pytest.mark.parametrize(("column", "advice"), [("sample", "Add it"), ("dataset", "sheet"), ("condition", "sheet")])
def test_query_rows_without_labels_are_invalid(column, advice, value):
    adata = mapping()
    adata.obs.loc[is_query(adata), column] = value
    result = check(adata)
    assert_invalid(result, "labels-missing", "800 query cells", advice)
    assert codes(result) == ["labels-missing"]


def test_a_sample_of_controls_and_cases_is_invalid():
    adata = mapping()
    adata.obs.loc[adata.obs_names[-1], "condition"] = "healthy"
    assert_invalid(check(adata), "sample-mixed", "'sample 16'")


def test_a_donor_may_give_a_control_and_a_case():
    adata = mapping()
    adata.obs.loc[adata.obs["sample"] == "sample 16", "donor"] = "donor 9"
    assert_same(check(adata))


def test_a_reference_needs_three_pairs_across_datasets():
    adata = mapping()
    three_in_two = adata[adata.obs["sample"].isin(["sample 0", "sample 1", "sample 3"]).to_numpy() | is_query(adata)]
    assert_invalid(check(three_in_two), "reference-too-small", "2 pairs", "exclude_same_dataset")
    lenient = mapqc_gate.Policy(version=1, scoring=SCORING | {"exclude_same_dataset": False})
    assert check(three_in_two, policy=lenient).verdict != "invalid"


def test_a_reference_of_one_dataset_is_enough_for_a_verdict_but_not_for_scores():
    adata = mapping()
    adata.obs.loc[~is_query(adata), "dataset"] = "one"
    assert check(adata).verdict != "invalid"
    with pytest.raises(ValueError, match=r"1 dataset.*exclude_same_dataset"):
        mapqc_gate.score(adata, **JOINT)


def test_different_dimensions_are_invalid():
    query, reference = sides()
    query.obsm["X_emb"] = query.obsm["X_emb"][:, :5]
    assert_invalid(check(query, APART, reference=reference), "dimensions-differ", "5 dimensions", "has 6")


def counts(genes):
    return np.random.default_rng(0).poisson(0.4, (2300, genes)).astype("f4")


@pytest.mark.parametrize(
    ("key", "make", "word"),
    [
        ("X_umap", lambda x: x[:, :2], "UMAP"),
        ("X_tsne", lambda x: x[:, :3], "t-SNE"),
        ("renamed", lambda x: x[:, :2], "UMAP"),
        ("X_emb", np.ones_like, "constant"),
        ("X_emb", lambda x: counts(40), "gene matrix"),
        ("X_emb", lambda x: sparse.csr_matrix(np.log1p(counts(300))), "gene matrix"),
        ("X_emb", lambda x: (counts(300) - 0.4) / 0.63, "gene matrix"),
        ("X_emb", lambda x: sparse.csr_matrix((2300, 30_000), dtype="f4"), "gene matrix"),
        ("X_emb", lambda x: x.astype(str), "not a matrix of numbers"),
    ],
)
def test_what_is_no_latent_space_is_invalid(key, make, word):
    adata = mapping()
    adata.obsm[key] = make(adata.obsm["X_emb"])
    assert_invalid(check(adata, embedding=key), "embedding-unsuitable", word)


def test_an_unnamed_embedding_is_never_a_silent_guess():
    adata = mapping()
    adata.obsm["X_umap"] = adata.obsm["X_emb"][:, :2]
    result = check(adata, embedding=None)
    assert_same(result)
    assert "'X_emb'" in text(result, "embedding-chosen")
    adata.obsm["X_pca"] = adata.obsm["X_emb"]
    assert_invalid(check(adata, embedding=None), "embedding-ambiguous", "'X_emb', 'X_pca'")


@pytest.mark.parametrize(
    ("content", "code", "word"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "file-format", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>", "file-format", "HTML"),
        (gzip.compress(b"X\n\0\0\0\3\0\4\3\1", mtime=0), "file-format", ".rds"),
        (b"", "file-format", "empty"),
        (None, "file-damaged", "truncated"),
    ],
)
def test_a_file_that_is_something_else_is_named(content, code, word, tmp_path):
    path = written(mapping(), tmp_path / "a.h5ad")
    path.write_bytes(path.read_bytes()[:50_000] if content is None else content)
    result = check(path)
    assert_invalid(result, code, word)
    assert str(tmp_path) not in result.record.model_dump_json()


def test_hostile_labels_stay_text(tmp_path):
    adata, hostile = mapping(), "=1+1<script>alert(1)</script>\n::error::@name [bold]"
    for name in ("sample", "dataset", "cell_type"):
        adata.obs[name] = hostile + adata.obs[name]
    result = check(adata)
    assert_same(result)
    result.save(tmp_path)
    assert "<script>alert" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    adata.obs.loc[adata.obs_names[-1], "condition"] = "healthy"
    assert "\n" not in text(check(adata), "sample-mixed")
