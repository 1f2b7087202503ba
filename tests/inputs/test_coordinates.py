"""Which embedding is meant on each side, and which of its columns."""

import anndata
import numpy as np
import pandas as pd
import pytest
from input_cases import APART, JOINT, as_table, assert_clean, codes, is_query, mapping, sides, text, written

import mapqc_gate
from mapqc_gate.cli import main
from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.io.documents import read_manifest

MARKERS = ["CD3", "CD4", "CD8", "CD19", "HLA-DR", "CD45RA/RO"]
NUMBERED = [f"PC_{number}" for number in range(1, 7)]
SHUFFLE = [3, 0, 5, 1, 2, 4]


def named(adata, names, order=range(6)):
    if names is not None:
        adata.obsm["X_emb"] = pd.DataFrame(adata.obsm["X_emb"], adata.obs_names, names).iloc[:, list(order)]
    return adata


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        (MARKERS, MARKERS),
        ([name.lower().replace("-", ".") for name in MARKERS], MARKERS),
        (NUMBERED, NUMBERED),
        ([f"latent{number}" for number in range(6)], NUMBERED),
        (NUMBERED, None),
    ],
)
def test_columns_are_matched_by_name_also_after_packing(own, theirs, tmp_path):
    query, reference = sides()
    query, reference = named(query, own, SHUFFLE), named(reference, theirs)
    assert_clean(prepare(query, reference=reference, **APART))
    packed = [mapqc_gate.pack(side, tmp_path / f"{side.n_obs}.h5ad", **APART).path for side in (query, reference)]
    assert_clean(prepare(packed[0], reference=packed[1], **APART))
    assert list(anndata.read_h5ad(packed[0]).obsm["X_emb"].shape) == [800, 6]


def test_a_plain_query_follows_the_references_numbers():
    query, reference = sides()
    prepared = prepare(query, reference=named(reference, NUMBERED, SHUFFLE), **APART)
    np.testing.assert_array_equal(prepared.mapping.query.embedding, query.obsm["X_emb"][:, SHUFFLE])
    assert codes(prepared, "warning") == ["dimensions-matched"]


def test_the_columns_of_x_go_by_their_variable_names(tmp_path):
    query, reference = (anndata.AnnData(side.obsm["X_emb"], side.obs, pd.DataFrame(index=MARKERS)) for side in sides())
    path = written(query[:, SHUFFLE], tmp_path / "query.h5ad")
    packed = mapqc_gate.pack(path, tmp_path / "packed.h5ad", **APART | {"embedding": "X"}).path
    for data in (path, packed):
        assert_clean(prepare(data, reference=reference, **APART | {"embedding": "X"}))


def test_other_markers_are_refused():
    query, reference = sides()
    prepared = prepare(named(query, [*MARKERS[:5], "CD14"]), reference=named(reference, MARKERS), **APART)
    assert "Only the query has: 'CD14'" in text(prepared, "dimensions-differ")


def test_fewer_components_get_the_offer_to_cut_the_reference():
    query, reference = sides()
    query.obsm["X_emb"] = query.obsm["X_emb"][:, :4]
    assert "only the first 4 components, cut" in text(prepare(query, reference=reference, **APART), "dimensions-differ")


def test_each_sides_embedding_can_be_named():
    query, reference = sides()
    reference.obsm["X_atlas"] = reference.obsm.pop("X_emb")
    prepared = prepare(query, reference=reference, reference_embedding="X_atlas", **APART)
    assert_clean(prepared)
    assert (prepared.provenance.query.embedding, prepared.provenance.reference.embedding) == ("X_emb", "X_atlas")
    joint = mapping()
    values, in_query = joint.obsm["X_emb"], is_query(joint)[:, None]
    joint.obsm = {"X_emb": np.where(in_query, values, np.nan), "X_atlas": np.where(in_query, np.nan, values)}
    assert_clean(prepare(joint, reference_embedding="X_atlas", **JOINT))


@pytest.mark.parametrize("key", ["X_emb", "X", None])
def test_a_join_that_dropped_the_embedding_is_named(key):
    adata = mapping()
    del adata.obsm["X_emb"]
    words = text(prepare(adata, **JOINT | {"embedding": key}), "embedding-missing")
    assert "no embedding at all" in words
    assert "Joining two files" in words


@pytest.mark.parametrize(
    ("key", "valid"),
    [
        ("X_spatial_scvi", True),
        ("X_pca_for_umap", True),
        ("X_scanvi_umap", False),
        ("refUMAP", False),
        ("a_tSNE", False),
    ],
)
def test_a_wide_layout_is_told_by_its_name(key, valid):
    adata = mapping()
    adata.obsm[key] = adata.obsm["X_emb"]
    assert codes(prepare(adata, **JOINT | {"embedding": key})) == ([] if valid else ["embedding-unsuitable"])


@pytest.mark.parametrize(("cells", "valid"), [(9, True), (30, True), (200, False)])
def test_a_few_cells_can_have_no_marker(cells, valid):
    adata, rng = mapping(), np.random.default_rng(0)
    adata.obsm["X_emb"] = np.maximum(rng.normal(2, 1.5, (2300, 9)), 0)
    adata.obsm["X_emb"][rng.choice(np.arange(1500, 2300), cells, replace=False)] = 0
    assert codes(prepare(adata, **JOINT)) == ([] if valid else ["coordinates-damaged"])


@pytest.mark.parametrize(
    ("keys", "taken"),
    [
        *(([key, "X_pca"], key) for key in ("X_scVI", "X_scANVI", "refpca", "integrated_dr")),
        (["X_pca_harmony", "X_scVI"], None),
        (["X_pca_harmony", "X_mapped"], None),
    ],
)
def test_init_takes_an_embedding_only_if_no_other_could_be_meant(keys, taken, tmp_path):
    adata = mapping()
    adata.obsm = dict.fromkeys(keys, adata.obsm["X_emb"])
    assert main(["init", str(written(adata, tmp_path / "lab.h5ad"))]) == 0
    assert read_manifest(tmp_path / "lab.mapqc.yaml").submission.embedding == taken


def test_pack_writes_either_side_of_a_joint_file(tmp_path):
    adata = mapping()[np.random.default_rng(0).permutation(2300)].copy()
    as_table(adata).to_csv(tmp_path / "joint.csv")
    flags = [word for key in ("embedding", "role", "sample", "dataset") for word in (f"--{key}", JOINT[key])]
    flags += ["--query-label", "query", "--condition", "condition", "--donor", "donor", "--cell-type", "cell_type"]
    for side in ("query", "reference"):
        assert (
            main(["pack", str(tmp_path / "joint.csv"), "--only", side, "--out", str(tmp_path / f"{side}.h5ad"), *flags])
            == 0
        )
        assert list(anndata.read_h5ad(tmp_path / f"{side}.h5ad").obs_names) == list(
            adata.obs_names[adata.obs["role"] == side]
        )
    for keywords in (JOINT, APART):
        assert_clean(
            prepare(tmp_path / "query.h5ad", reference=tmp_path / "reference.h5ad", **keywords), prepare(adata, **JOINT)
        )
    with pytest.raises(ValueError, match="No role column"):
        mapqc_gate.pack(adata, tmp_path / "none.h5ad", only="reference", **APART)
