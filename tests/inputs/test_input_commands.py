"""`validate`, `init` and `pack`."""

import anndata
import numpy as np
import pytest
import yaml
from input_cases import APART, JOINT, as_table, assert_clean, document, is_query, mapping, sides, source, written

import mapqc_gate
from mapqc_gate.cli import main
from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.io.documents import read_manifest
from mapqc_gate.io.files import sha256_of


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")


def test_validate(tmp_path, capsys):
    written(mapping(), tmp_path / "a.h5ad")
    good = document(tmp_path / "good.mapqc.yaml", **source("a.h5ad", JOINT))
    bad = document(tmp_path / "bad.mapqc.yaml", **source("a.h5ad", JOINT, embedding="X_emd"))
    assert main(["validate", str(good)]) == 0
    assert "800 cells, 8 samples, 1 dataset, 6 dimensions" in capsys.readouterr().out
    assert main(["validate", str(bad), str(good)]) == 2
    out = capsys.readouterr().out
    assert "[embedding-missing, line 3]" in out
    assert "invalid: bad has 1 error" in out
    assert mapqc_gate.validate(good)
    assert not mapqc_gate.validate(bad)


def init(adata, tmp_path, *flags):
    assert main(["init", str(written(adata, tmp_path / "lab.h5ad")), *flags]) == 0
    return read_manifest("lab.mapqc.yaml").submission


def renamed(embeddings, healthy="healthy", roles=("reference", "query"), **columns):
    adata = mapping()
    adata.obs["condition"] = adata.obs["condition"].replace("healthy", healthy)
    adata.obs["role"] = np.where(is_query(adata), roles[1], roles[0])
    obs, values = adata.obs[list(columns)].rename(columns=columns), adata.obsm["X_emb"]
    obsm = {key: values for key in embeddings if key != "X"} | {"X_umap": values[:, :2]}
    return anndata.AnnData(values if "X" in embeddings else None, obs, obsm=obsm)


def test_init_writes_a_manifest_that_works(tmp_path):
    init(mapping(), tmp_path)
    assert_clean(prepare("lab.mapqc.yaml"))


def test_init_knows_the_hlca(tmp_path):
    columns = {"sample": "sample", "dataset": "study", "donor": "subject_ID", "condition": "lung_condition"}
    columns |= {"role": "ref_or_query", "cell_type": "ann_level_3_transferred_label"}
    adata = renamed(["X", "X_pca"], "Healthy (tumor adjacent)", ("ref", "query"), **columns)
    adata.obs["dataset"] = "finer"
    manifest = init(adata, tmp_path)
    assert manifest.columns.by_field == columns
    assert (manifest.embedding, manifest.query_label, manifest.control) == ("X", "query", ("Healthy (tumor adjacent)",))


def test_init_knows_hca_tier_1(tmp_path):
    columns = {"sample": "sample_id", "dataset": "dataset_id", "donor": "donor_id", "cell_type": "author_cell_type"}
    columns["condition"] = "disease_ontology_term_id"
    manifest = init(renamed(["X_emb"], "PATO:0000461", **columns), tmp_path)
    assert (manifest.columns.by_field, manifest.control) == (columns | {"role": None}, ("PATO:0000461",))


def test_init_knows_that_cellxgene_has_no_sample(tmp_path, capsys):
    adata = renamed(["X_scVI"], "normal", donor="donor_id", condition="disease", cell_type="cell_type")
    adata.obs["disease_ontology_term_id"] = adata.obs["cell_type_ontology_term_id"] = "term"
    manifest = init(adata, tmp_path)
    assert (manifest.columns.sample, manifest.columns.condition, manifest.control) == (None, "disease", ("normal",))
    assert "Fill in `sample`, from: 'donor_id'" in capsys.readouterr().out


@pytest.mark.parametrize(
    "key", ["X_scarches_emb", "scanvi_latent_qzm", "latent_rep", "X_pca_harmony", "X_latent", "X_emb"]
)
def test_init_knows_the_mapping_tools(key, tmp_path):
    manifest = init(renamed([key, "X_pca", "X_pca_reference"], sample="sample", role="type"), tmp_path)
    assert (manifest.embedding, manifest.columns.role) == (key, "type")


def test_init_prefers_harmony_in_a_table(tmp_path):
    table = as_table(mapping()).rename(columns=lambda name: name.replace("X_emb", "harmony"))
    table.assign(PC_1=0.1, PC_2=0.2, PC_3=0.3).to_csv("lab.csv")
    assert main(["init", "lab.csv"]) == 0
    assert_clean(prepare("lab.mapqc.yaml"))


@pytest.mark.parametrize("keys", [["X_emb", "X_latent"], ["X_pca_reference"]])
def test_init_leaves_what_is_ambiguous(keys, tmp_path):
    manifest = init(renamed(keys, "wt", sample="sample", donor="Sample_ID", condition="condition"), tmp_path)
    assert (manifest.embedding, manifest.columns.sample, manifest.control) == (None, None, ())
    content = (tmp_path / "lab.mapqc.yaml").read_text()
    for candidates in (str(keys)[1:-1], "'sample', 'Sample_ID'", "'disease', 'wt'"):
        assert f"CHOOSE from: {candidates}" in content


@pytest.mark.parametrize("label", ["no", "01", "a: b\nseed: 1", "null", "é #'\"\u2028, x"])
def test_init_keeps_labels_as_text(label, tmp_path):
    adata = renamed(["X_emb"], label, sample="sample", condition=label)
    adata.obs["other\nseed: 1"] = 1
    manifest = init(adata, tmp_path, "--control", label, "--condition", label)
    assert (manifest.control, manifest.columns.condition) == ((label,), label)
    assert yaml.safe_load((tmp_path / "lab.mapqc.yaml").read_bytes())["control"] == [label]


def test_init_replaces_nothing_unasked(tmp_path):
    written(mapping(), tmp_path / "lab.h5ad")
    (tmp_path / "lab.mapqc.yaml").write_text("mine")
    for arguments in (["lab.h5ad"], ["lab.h5ad", "--out", "lab.h5ad", "--force"], ["absent.h5ad"], []):
        assert main(["init", *arguments]) == 2
    assert (tmp_path / "lab.mapqc.yaml").read_text() == "mine"
    assert main(["init", "lab.h5ad", "--force"]) == 0


def test_init_lays_out_a_consortium():
    assert main(["init", "--consortium", "atlas"]) == 0
    assert main(["validate", "atlas/submissions/lab-a.mapqc.yaml", "--policy", "atlas/mapqc-policy.yaml"]) == 0


@pytest.mark.parametrize("key", ["X", "X_emb"])
def test_pack_keeps_what_the_gate_reads_and_nothing_else(key, tmp_path):
    adata = mapping()
    values = adata.obsm["X_emb"].astype(float) * np.pi + 1e7
    obsm = {"X_emb": values, "X_pca": values[:, :3], "X_umap": values[:, :2], "other": values}
    obs = adata.obs.astype("category").assign(age=40)
    obs["donor"] = obs["donor"].cat.add_categories("withdrawn")
    adata = anndata.AnnData(values if key == "X" else np.ones((2300, 50)), obs, obsm=obsm, uns={"note": "private"})
    flags = JOINT | {"embedding": key, "embedding_before": "X_pca"}

    packed = mapqc_gate.pack(written(adata, tmp_path / "a.h5ad"), "packed.h5ad", **flags)
    ours, theirs = prepare("packed.h5ad", **flags), prepare(adata, **flags)
    assert_clean(ours, theirs)
    assert list(ours.mapping.names) == list(theirs.mapping.names)
    np.testing.assert_array_equal(ours.mapping.before, theirs.mapping.before)
    np.testing.assert_array_equal(ours.mapping.query.umap, theirs.mapping.query.umap)

    opened = anndata.read_h5ad("packed.h5ad")
    assert set(opened.obs) == {"sample", "dataset", "condition", "donor", "cell_type", "role"}
    assert set(opened.obsm) == {key, "X_pca", "X_umap"} - {"X"}
    assert (opened.X is None, dict(opened.uns)) == (key != "X", {})
    assert "withdrawn" not in opened.obs["donor"].cat.categories
    assert list(opened.obs_names) == list(adata.obs_names)
    assert mapqc_gate.pack(adata, "again.h5ad", **flags).sha256 == packed.sha256 == sha256_of(packed.path)


def test_pack_takes_in_the_sample_sheet(tmp_path, capsys):
    adata = mapping()
    sides()[0].obs.drop(columns="cell_type").drop_duplicates().to_csv("sheet.csv")
    adata.obs.loc[is_query(adata), ["dataset", "condition", "donor"]] = None
    as_table(adata).to_csv("a.csv")
    document(tmp_path / "lab.mapqc.yaml", **source("a.csv", JOINT, sample_sheet="sheet.csv"))
    assert main(["pack", "lab.mapqc.yaml"]) == 0
    assert sha256_of(tmp_path / "lab.packed.h5ad") in capsys.readouterr().out
    assert_clean(prepare("lab.packed.h5ad", **JOINT))


def test_a_packed_reference_gives_the_same_result(tmp_path):
    query, reference = sides()
    mapqc_gate.pack(reference, "atlas.h5ad", **APART)
    assert_clean(prepare(query, reference="atlas.h5ad", **APART))


def test_pack_refuses_counts_and_its_own_input(tmp_path):
    counts = np.random.default_rng(0).poisson(1, (2300, 20))
    path = written(anndata.AnnData(counts, mapping().obs, obsm=dict(mapping().obsm)), tmp_path / "a.h5ad")
    checksum = sha256_of(path)
    assert main(["pack", "a.h5ad", "--sample", "sample", "--embedding", "X"]) == 2
    assert main(["pack", "a.h5ad", "--sample", "sample", "--out", "a.h5ad"]) == 2
    assert list(tmp_path.iterdir()) == [path]
    assert sha256_of(path) == checksum
