"""The query's own embedding from before the mapping: named, derived, packed and offered by `init`."""

import shlex

import anndata
import numpy as np
import pytest
import yaml
from scipy import sparse

import mapqc_gate
from mapqc_gate import Result, cli
from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.simulate import COLUMNS, Scenario
from mapqc_gate.simulate_counts import with_counts

PACKED = "X_mapqc_before"
FLAGS = [f"--{key.replace('_', '-')}={value[0] if key == 'control' else value}" for key, value in COLUMNS.items()]


@pytest.fixture(scope="module")
def mapped():
    return Scenario(reference_cells=2400, query_cells=1200, dimensions=8, cell_types=3).build()


@pytest.fixture(scope="module")
def counted(mapped):
    return with_counts(mapped, other_genes=100)


@pytest.fixture
def no_counts_read(monkeypatch):
    monkeypatch.setattr("mapqc_gate.io.expression.read_tiles", lambda *_: pytest.fail("counts were read"))


def is_query(adata):
    return (adata.obs["role"] == "query").to_numpy()


def having(adata, **obsm):
    adata = adata.copy()
    adata.obsm.update(obsm)
    return adata


def rotated(values):
    return values @ np.linalg.qr(np.random.default_rng(0).normal(size=(values.shape[1],) * 2))[0]


def codes(result):
    return [finding.code for finding in result.findings]


def distances(values):
    return np.linalg.norm(values[1:] - values[:-1], axis=1)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda x: x, "copy"),
        (lambda x: x.astype(np.float16), "copy"),
        (lambda x: 0.01 * x.astype(float) + 1e4, "copy"),
        (lambda x: -x / x.std(axis=0), "copy"),
        (np.ones_like, "constant"),
        (np.zeros_like, "1,200 of 1,200"),
        (lambda x: np.vstack([rotated(x)[:-3], 0 * x[-3:]]), "3 of 1,200"),
        (lambda x: np.vstack([rotated(x)[:-1], np.nan * x[-1:]]), "1 of 1,200"),
        (lambda x: rotated(x)[:, :2], "layout"),
    ],
)
def test_one_that_can_show_no_loss_is_invalid(mapped, change, problem):
    adata = having(mapped, X_pca=change(mapped.obsm["X_emb"]))
    result = mapqc_gate.check(adata, **COLUMNS, embedding_before="X_pca")
    assert (result.verdict, codes(result)) == ("invalid", ["before-unsuitable"])
    assert problem in result.findings[0].message


def test_naming_the_mapped_embedding_is_invalid(mapped):
    assert codes(mapqc_gate.validate(mapped, **COLUMNS, embedding_before="X_emb")) == ["before-unsuitable"]


def test_a_rotation_is_accepted_and_named_in_the_report(mapped, tmp_path):
    values = np.where(is_query(mapped)[:, None], rotated(mapped.obsm["X_emb"]), 0)
    result = mapqc_gate.check(having(mapped, X_own=values), **COLUMNS | {"embedding": None}, embedding_before="X_own")
    assert result.verdict != "invalid"
    assert (result.provenance.query.embedding, result.provenance.query.embedding_before) == ("X_emb", "X_own")
    result.save(tmp_path)
    assert "Embedding before the mapping</th><td><code>X_own" in (tmp_path / "report.html").read_text()


def test_counts_are_not_read_unless_asked_for(counted, no_counts_read):
    assert prepare(counted, **COLUMNS).mapping.before is None
    named = having(counted, X_pca=rotated(counted.obsm["X_emb"]))
    prepared = prepare(named, **COLUMNS, embedding_before="X_pca", layer="X")
    assert (codes(prepared), prepared.provenance.query.embedding_before) == (["before-not-derived"], "X_pca")


def test_it_is_the_pca_of_the_query_alone(counted):
    prepared = prepare(counted, **COLUMNS, layer="X")
    counts = counted.X[is_query(counted)].toarray().astype(float)
    logged = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    left, lengths, _ = np.linalg.svd((logged - logged.mean(axis=0)) / logged.std(axis=0, ddof=1), full_matrices=False)
    np.testing.assert_allclose(distances(prepared.mapping.before), distances((left * lengths)[:, :50]), rtol=1e-3)
    assert codes(prepared) == ["before-derived"]
    assert prepared.provenance.query.before_derived_from == "X of the AnnData"


def test_the_order_of_cells_plays_no_part(mapped, counted, monkeypatch):
    monkeypatch.setattr("mapqc_gate.data.expression.FITTED_CELLS", 400)
    order = np.random.default_rng(0).permutation(counted.n_obs)
    expected = prepare(counted, **COLUMNS, layer="X").mapping
    matched_by_name = prepare(mapped, **COLUMNS, expression=counted[order].copy()).mapping
    shuffled = prepare(counted[order].copy(), **COLUMNS, layer="X").mapping
    np.testing.assert_allclose(matched_by_name.before, expected.before, atol=1e-4)
    np.testing.assert_allclose(shuffled.before[shuffled.names.get_indexer(expected.names)], expected.before, atol=1e-4)


@pytest.mark.parametrize("call", [mapqc_gate.check, mapqc_gate.explain, mapqc_gate.validate])
@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        (lambda _: {"layer": "counts"}, "no expression named 'counts'"),
        (lambda _: {"expression": "absent.h5ad"}, "absent.h5ad"),
        (lambda counted: {"expression": counted[:-1].copy()}, "lacks 1 of"),
        (lambda counted: {"expression": anndata.AnnData(-counted.X, counted.obs)}, "negative"),
        (lambda counted: {"expression": anndata.AnnData(np.ones(counted.shape), counted.obs)}, "No gene varies"),
    ],
)
def test_one_that_was_asked_for_and_cannot_be_derived_is_invalid(mapped, counted, call, keywords, cause):
    (finding,) = call(mapped, **COLUMNS, **keywords(counted)).findings
    assert (finding.code, finding.severity) == ("before-underivable", "error")
    assert cause in finding.message


def test_the_commands_agree_and_can_be_run_again(mapped, counted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mapped.write_h5ad("mapped.h5ad")
    counted.write_h5ad("my counts.h5ad")
    words = ["mapped.h5ad", *FLAGS, "--expression", "my counts.h5ad", "--layer", "X"]
    assert cli.main(["validate", *words]) == 0
    assert cli.main(["validate", *words[:-1], "absent"]) == 2
    cli.main(["check", *words, "--out", "checked"])
    cli.main(["explain", *words, "--out", "explained"])
    checked = Result.load("checked")
    cli.main([*shlex.split(checked.provenance.command)[1:], "--out", "again"])
    assert Result.load("again").record == checked.record
    assert Result.load("explained").checks == checked.checks
    assert "A PCA of the expression in X of &#39;my counts.h5ad" in (tmp_path / "checked/report.html").read_text()


@pytest.mark.parametrize("keywords", [{}, {"layer": "X"}])
def test_pack_derives_it_and_the_same_flags_read_the_packed_file(counted, tmp_path, keywords):
    flags = COLUMNS | {"embedding": None} | keywords
    packed = mapqc_gate.pack(counted, tmp_path / "packed.h5ad", **flags)
    stored = anndata.read_h5ad(packed.path)
    assert (stored.X, stored.raw, stored.n_vars, set(stored.obsm)) == (None, None, 0, {"X_emb", PACKED})

    prepared = prepare(packed.path, **flags)
    np.testing.assert_array_equal(prepared.mapping.before, prepare(counted, **COLUMNS, layer="X").mapping.before)
    assert sorted(codes(prepared)) == ["before-packed", "embedding-chosen"]
    assert prepared.provenance.query.embedding_before == PACKED
    assert mapqc_gate.pack(packed.path, tmp_path / "again.h5ad", **flags).sha256 == packed.sha256
    assert "embedding-unsuitable" in codes(prepare(packed.path, **flags | {"embedding": PACKED}))


def test_pack_takes_counts_from_another_file_and_never_writes_over_it(mapped, counted, tmp_path):
    counts = tmp_path / "counts.h5ad"
    counted.write_h5ad(counts)
    assert PACKED in mapqc_gate.pack(mapped, tmp_path / "packed.h5ad", **COLUMNS, expression=counts).embeddings
    with pytest.raises(ValueError, match="input"):
        mapqc_gate.pack(mapped, counts, **COLUMNS, expression=counts, overwrite=True)


def test_pack_without_counts_says_so_and_fails_only_if_asked(mapped, tmp_path):
    with pytest.raises(ValueError, match="before-underivable"):
        mapqc_gate.pack(mapped, tmp_path / "packed.h5ad", **COLUMNS, layer="counts")
    assert not list(tmp_path.iterdir())
    packed = mapqc_gate.pack(mapped, tmp_path / "packed.h5ad", **COLUMNS)
    assert packed.embeddings == ("X_emb",)
    assert "`expression=`" in packed.before_note


def test_a_small_gene_panel_does_not_leave_in_other_axes(counted, tmp_path):
    panel = anndata.AnnData(sparse.csr_matrix(counted.X[:, :30]), counted.obs, obsm=dict(counted.obsm))
    packed = mapqc_gate.pack(panel, tmp_path / "packed.h5ad", **COLUMNS)
    assert anndata.read_h5ad(packed.path).obsm[PACKED].shape[1] == 15


def test_packing_a_reference_reads_no_counts(counted, tmp_path, monkeypatch, capsys, no_counts_read):
    monkeypatch.chdir(tmp_path)
    counted[~is_query(counted)].copy().write_h5ad("atlas.h5ad")
    assert cli.main(["pack", "atlas.h5ad", "--sample=sample", "--dataset=dataset", "--condition=condition"]) == 0
    assert "taken for a reference" in capsys.readouterr().out
    assert set(anndata.read_h5ad("atlas.packed.h5ad").obsm) == {"X_emb"}


def test_a_packed_manifest_needs_only_its_data_changed(counted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    counted.write_h5ad("lab.h5ad")
    assert cli.main(["init", "lab.h5ad"]) == 0
    assert "`mapqc-gate pack` derives one" in capsys.readouterr().out
    assert cli.main(["pack", "lab.mapqc.yaml"]) == 0
    assert "a PCA of the expression in X of 'lab.h5ad'" in capsys.readouterr().out
    manifest = tmp_path / "lab.mapqc.yaml"
    manifest.write_text(manifest.read_text().replace("lab.h5ad", "lab.packed.h5ad"))
    assert codes(mapqc_gate.validate(manifest)) == ["before-packed"]


@pytest.mark.parametrize(
    ("others", "written"),
    [
        ({"X_pca": rotated}, "X_pca"),
        ({"X_before": rotated, "X_other": rotated}, "X_before"),
        ({"X_pca": rotated, "X_before": rotated}, None),
        ({"X_other": rotated}, None),
        ({"X_pca": lambda x: 2 * x}, None),
        ({"X_pca": lambda x: np.vstack([rotated(x)[:2400], 0 * x[2400:]])}, None),  # the reference's PCA
    ],
)
def test_init_writes_a_likely_one_and_lists_the_rest(mapped, tmp_path, capsys, others, written):
    adata = having(mapped, **{key: change(mapped.obsm["X_emb"]) for key, change in others.items()})
    adata.write_h5ad(tmp_path / "lab.h5ad")
    named = ["--embedding", "X_emb"] if "X_other" in others else []  # which could be the mapped one too
    assert cli.main(["init", str(tmp_path / "lab.h5ad"), *named]) == 0
    manifest = tmp_path / "lab.mapqc.yaml"
    assert yaml.safe_load(manifest.read_text()).get("embedding_before") == written
    assert all(key in manifest.read_text() for key in others)
    assert next(iter(others)) in capsys.readouterr().out
    assert mapqc_gate.validate(manifest)


def test_init_does_not_take_the_pca_of_an_embedding_in_x(mapped, tmp_path):
    latent = mapped.obsm["X_emb"]
    anndata.AnnData(latent, mapped.obs, obsm={"X_pca": rotated(latent)}).write_h5ad(tmp_path / "lab.h5ad")
    assert cli.main(["init", str(tmp_path / "lab.h5ad"), "--embedding=X"]) == 0
    assert "embedding_before" not in yaml.safe_load((tmp_path / "lab.mapqc.yaml").read_text())
