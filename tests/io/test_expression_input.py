"""Expression as people store it gives the same values, or a finding that names the cause."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mapqc_gate.io.expression import matching_rows, read_expression
from mapqc_gate.models.findings import InvalidInput

COUNTS = np.random.default_rng(0).poisson(np.geomspace(0.1, 30, 40), (60, 40)).astype(np.float32)
COUNTS[7] = 0
LOGGED = np.log1p(1e4 * COUNTS / np.maximum(COUNTS.sum(axis=1, keepdims=True), 1))
ROWS = np.array([50, 3, 7, 41, 42, 43, 4, 59])


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr("mapqc_gate.io.expression.VALUES_A_TILE", 300)


def make(x=COUNTS, **parts):
    obs, var = pd.DataFrame(index=[f"c{i}" for i in range(60)]), pd.DataFrame(index=[f"g{i}" for i in range(40)])
    return anndata.AnnData(x, obs=obs, var=var, **parts)


def stored(adata, form, folder):
    if form == "memory":
        return adata
    path = folder / ("a.zarr" if form == "zarr" else "a.h5ad")
    adata.write_zarr(path) if form == "zarr" else adata.write_h5ad(path, compression="gzip")
    return anndata.read_h5ad(path, backed="r") if form == "backed" else path


def dense(expression):
    values = np.zeros((len(expression.detected), len(expression.genes)))
    for tile in expression.tiles():
        values[np.ix_(tile.cells, tile.genes)] += tile.values.toarray()
    return values


def refusal(data, layer=None, **keywords):
    with pytest.raises(InvalidInput) as caught:
        read_expression(data, ROWS, layer, **keywords)
    return caught.value.findings[0]


@pytest.mark.parametrize("form", ["memory", "h5ad", "backed", "zarr"])
@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_every_layout_gives_the_same_values(form, kind, tmp_path):
    adata = make(kind(COUNTS.astype(np.uint8)), layers={"logged": kind(LOGGED)})
    data = stored(adata, form, tmp_path)
    counts, logged = read_expression(data, ROWS), read_expression(data, ROWS, "logged")
    np.testing.assert_allclose(dense(counts), LOGGED[ROWS], rtol=1e-6)
    np.testing.assert_array_equal(dense(logged), LOGGED[ROWS])
    np.testing.assert_array_equal(counts.counts, COUNTS[ROWS].sum(axis=1))
    np.testing.assert_array_equal(logged.detected, (COUNTS[ROWS] > 0).sum(axis=1))
    assert logged.counts is None
    assert len(list(counts.tiles())) > 1 or (kind is np.array and form != "memory")


def test_counts_need_not_be_whole():
    np.testing.assert_allclose(dense(read_expression(make(COUNTS * 0.93), ROWS)), LOGGED[ROWS], rtol=1e-5)


def test_stored_zeros_and_split_entries_are_tidied_in_a_copy():
    halves = np.hstack([COUNTS - COUNTS // 2, COUNTS // 2])
    matrix = sparse.csr_matrix((halves.ravel(), np.tile(np.arange(40), 120), np.arange(61) * 80), (60, 40))
    expression = read_expression(make(matrix), np.arange(60))
    np.testing.assert_allclose(dense(expression), LOGGED, rtol=1e-6)
    np.testing.assert_array_equal(expression.detected, (COUNTS > 0).sum(axis=1))
    np.testing.assert_array_equal(matrix.data, halves.ravel())


@pytest.mark.parametrize("form", ["memory", "h5ad", "backed", "zarr"])
def test_raw_and_its_symbols_serve_beside_an_embedding_in_x(form, tmp_path):
    genes = make(sparse.csr_matrix(COUNTS))
    genes.var["feature_name"] = pd.Categorical(["MALAT1", None, *["A"] * 38])
    adata = anndata.AnnData(np.abs(LOGGED[:, :5]), obs=genes.obs, layers={"counts": LOGGED[:, :5]})
    assert refusal(adata, x_is_embedding=True).code == "expression-absent"
    assert refusal(adata, "X", x_is_embedding=True).code == "expression-unreadable"
    adata.raw = genes
    expression = read_expression(stored(adata, form, tmp_path), ROWS, x_is_embedding=True)
    assert list(expression.genes[:3]) == ["MALAT1", "g1", "A"]
    np.testing.assert_allclose(dense(expression), LOGGED[ROWS], rtol=1e-6)


def test_scaled_genes_give_way_to_counts_or_name_the_layers():
    assert "layer 'counts'" in read_expression(make(LOGGED - 3, layers={"counts": COUNTS}), ROWS).source
    found = refusal(make(LOGGED - 3, layers={"umi": COUNTS}))
    assert found.code == "expression-values"
    assert "negative" in found.message and "'umi'" in found.message
    assert "Did you mean 'umi'?" in refusal(make(layers={"umi": COUNTS}), "umis").fix


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (np.where(COUNTS == 3, np.nan, COUNTS), "missing or infinite"),
        (np.vstack([COUNTS[:30], LOGGED[30:]]), "mixes counts (2 cells)"),
        (sparse.csr_matrix((60, 40)), "all zeros"),
        (None, "No expression"),
    ],
)
@pytest.mark.parametrize("form", ["memory", "h5ad", "backed"])
def test_unusable_values_are_named(x, words, form, tmp_path):
    assert words in refusal(stored(make(x), form, tmp_path)).message


@pytest.mark.parametrize(("part", "value"), [("indices", 10**6), ("indices", -5), ("indptr", 10**8)])
def test_a_damaged_matrix_is_a_finding(part, value, tmp_path):
    path = stored(make(sparse.csr_matrix(COUNTS)), "h5ad", tmp_path)
    with h5py.File(path, "r+") as file:
        file["X"][part][5] = value
    assert "damaged" in refusal(path).message


@pytest.mark.formats
@pytest.mark.parametrize("name", ["anndataR/example.h5ad", "cellxgene/example_valid.h5ad"])
def test_files_from_other_tools(name, formats_dir):
    adata = anndata.read_h5ad(formats_dir / name)
    counts = adata.raw.X if adata.raw is not None else adata.layers["counts"]
    expression = read_expression(formats_dir / name, np.arange(adata.n_obs))
    np.testing.assert_allclose(expression.counts, np.ravel(counts.sum(axis=1)), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Observation names")
def test_cells_are_matched_by_name():
    adata = make()
    assert list(matching_rows(adata, pd.Index(["c9", "c2"]))) == [9, 2]
    with pytest.raises(InvalidInput, match="lacks 1 of the query's 2 cells, such as 'c2-1'"):
        matching_rows(adata, pd.Index(["c9", "c2-1"]))
    with pytest.raises(InvalidInput, match="repeat in the query"):
        matching_rows(adata, pd.Index(["c9", "c9"]))
    adata.obs_names = ["c9", *adata.obs_names[1:]]
    with pytest.raises(InvalidInput, match="repeat in the expression"):
        matching_rows(adata, pd.Index(["c9", "c2"]))
    assert list(matching_rows(adata, pd.Index(["c3", "c2"]))) == [3, 2]
    assert list(matching_rows(adata, adata.obs_names)) == list(range(60))
