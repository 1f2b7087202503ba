"""One modality of a MuData file, as mudata writes it."""

import anndata
import numpy as np
import pandas as pd
import pytest
from input_cases import APART, JOINT, assert_clean, codes, document, mapping, sides, source, text, written

from mapqc_gate import explain, pack
from mapqc_gate.inputs.drafting import draft_manifest
from mapqc_gate.inputs.prepare import prepare

# mudata 0.4 fails to import beside anndata 0.14, so CI runs this file with its older libraries.
mudata = pytest.importorskip("mudata", exc_type=TypeError)
pytestmark = pytest.mark.filterwarnings("ignore")
COUNTS = np.random.default_rng(0).poisson(2, (2300, 30)).astype(np.float32)


def rna(adata=None):
    adata = mapping() if adata is None else adata
    var = pd.DataFrame(index=[f"gene{i}" for i in range(30)])
    return anndata.AnnData(COUNTS[: adata.n_obs], adata.obs.astype("category"), var, obsm=dict(adata.obsm))


def protein():
    """Some of the same cells in another order, and some others."""
    names = ["other", *mapping().obs_names[::-2]]
    return anndata.AnnData(np.ones((len(names), 2)), pd.DataFrame(index=names), pd.DataFrame(index=["CD4", "CD8"]))


def saved(mdata, path):
    mdata.write_zarr(path) if path.suffix == ".zarr" else mdata.write(path)
    return path


@pytest.fixture
def path(tmp_path):
    return saved(mudata.MuData({"prot": protein(), "rna": rna()}), tmp_path / "a.h5mu")


@pytest.mark.parametrize("name", ["a.h5mu", "a.zarr"])
def test_the_named_modality_is_read(name, tmp_path):
    path = saved(mudata.MuData({"prot": protein(), "rna": rna()}), tmp_path / name)
    prepared = prepare(path, modality="rna", **JOINT | {"embedding": None})
    assert_clean(prepared)
    assert (prepared.name, prepared.provenance.query.modality) == ("a", "rna")
    assert list(prepared.mapping.names) == list(mapping().obs_names[1500:])


@pytest.mark.parametrize("modality", [None, "RNA", "../obs"])
def test_without_the_right_name_the_modalities_are_listed(modality, path):
    prepared = prepare(path, modality=modality, **JOINT)
    assert codes(prepared) == ["modality-unknown"]
    assert "'prot', 'rna'" in text(prepared, "modality-unknown")


def test_a_lone_modality_needs_no_name(tmp_path):
    assert_clean(prepare(saved(mudata.MuData({"rna": rna()}), tmp_path / "a.h5mu"), **JOINT))


def test_shared_columns_and_embeddings_are_matched_by_cell_name(tmp_path):
    own = rna()
    embedding = pd.DataFrame(own.obsm.pop("X_emb"), own.obs_names)
    samples = own.obs.pop("sample")
    mdata = mudata.MuData({"prot": protein(), "rna": own})
    assert list(mdata.obs_names[:2]) == ["other", "cell2299"]
    mdata.obs["sample"], mdata.obs["condition"] = samples, "not the modality's own"
    mdata.obsm["X_emb"] = embedding.reindex(mdata.obs_names).to_numpy()
    assert_clean(prepare(saved(mdata, tmp_path / "a.h5mu"), modality="rna", **JOINT))


def test_the_same_flags_read_a_plain_reference_and_a_packed_copy(tmp_path):
    query, reference = sides()
    path = saved(mudata.MuData({"prot": protein(), "rna": rna(query)}), tmp_path / "a.h5mu")
    flags = APART | {"modality": "rna"}
    for data in (path, pack(path, tmp_path / "packed.h5ad", **flags).path):
        assert_clean(prepare(data, reference=written(reference, tmp_path / "reference.h5ad"), **flags))


def test_a_manifest_names_the_modality(path):
    assert_clean(prepare(document(path.with_name("a.mapqc.yaml"), **source(path.name, JOINT, modality="rna"))))
    path.with_name("b.mapqc.yaml").write_text(draft_manifest(path, path.parent, modality="rna").text)
    assert_clean(prepare(path.with_name("b.mapqc.yaml")))


def test_expression_comes_from_the_modality(path):
    for data, options, plain in ((path, {}, {}), (mapping(), {"expression": path}, {"expression": rna()})):
        expected = explain(rna(), **JOINT, **plain).explanation.model_dump_json()
        found = explain(data, modality="rna", **JOINT, **options).explanation.model_dump_json()
        assert "a.h5mu" in found
        assert found.replace("'a.h5mu'", "the AnnData") == expected
