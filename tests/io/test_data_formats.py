"""Every container gives the same cells, and the same as anndata reads."""

import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from input_cases import JOINT, as_table, as_zarr, assert_clean, codes, mapping, text, written
from scipy import sparse

from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.io.cells import as_text
from mapqc_gate.io.opening import open_cells

OTHER_WRITERS = [
    "anndata/v0.7.0_adata.h5ad",
    "anndata/v0.7.0_adata.zarr.zip",
    "anndata/v0.7.8_adata.h5ad",
    "anndata/v0.7.8_adata.zarr.zip",
    "anndata/v0.11.4_adata.h5ad",
    "anndata/v0.11.4_adata.zarr.zip",
    "anndataR/example.h5ad",
    "cellxgene/example_valid.h5ad",
    "zellkonverter/example_anndata.h5ad",
    "zellkonverter/krumsiek11.h5ad",
    "zellkonverter/krumsiek11_augmented_v0-8.h5ad",
]


def assert_reads_like(data, adata):
    with open_cells(data) as cells:
        assert list(cells.names(slice(0, cells.cells))) == list(adata.obs_names)
        assert cells.columns == list(adata.obs)
        for name in adata.obs:
            labels = cells.labels(name)
            expected = [None if pd.isna(value) else as_text(value) for value in adata.obs[name].tolist()]
            assert [labels.names[code] if code >= 0 else None for code in labels.codes] == expected, name
        for key, stored in {**adata.obsm, "X": adata.X}.items():
            matrix = cells.matrix(key)
            if stored is None:
                assert matrix is None
            elif isinstance(stored, pd.DataFrame) and not all(kind.kind in "fiu" for kind in stored.dtypes):
                assert not matrix.numeric
            else:
                expected = stored.toarray() if sparse.issparse(stored) else np.asarray(stored)
                np.testing.assert_array_equal(matrix.read(slice(0, cells.cells)), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OTHER_WRITERS)
def test_files_of_other_writers_read_as_in_anndata(name, formats_dir):
    path = formats_dir / name
    adata = anndata.read_zarr(zarr.storage.ZipStore(path)) if path.suffix == ".zip" else anndata.read_h5ad(path)
    assert_reads_like(path, adata)
    column = next(iter(adata.obs), "sample")
    assert codes(prepare(path, embedding="X", sample=column, dataset=column, condition=column, control="a"))


def test_a_file_older_than_anndata_07_is_refused_by_name(formats_dir):
    assert "older than 0.7" in text(prepare(formats_dir / "anndata/v0.5.0_adata.h5ad", **JOINT), "file-format")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [2, 3])
def test_zarr_as_a_folder_or_a_zip(version, tmp_path):
    folder = as_zarr(mapping(), tmp_path, version)
    assert (folder / "zarr.json").exists() == (version == 3)
    flat = shutil.make_archive(tmp_path / "flat.zarr", "zip", folder)
    nested = shutil.make_archive(tmp_path / "nested.zarr", "zip", tmp_path, "a.zarr")
    for path in (folder, flat, nested):
        assert_clean(prepare(path, **JOINT))


@pytest.mark.filterwarnings("ignore")
def test_sharded_zarr(tmp_path):
    assert_clean(prepare(as_zarr(mapping(), tmp_path, 3, sharded=True), **JOINT))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, None])
def test_backed_anndata(form, tmp_path):
    adata = mapping()
    if form:
        adata = anndata.AnnData(form(adata.obsm["X_emb"]), adata.obs)
    path = written(adata, tmp_path / "a.h5ad")
    backed, flags = anndata.read_h5ad(path, backed="r"), JOINT | {"embedding": None}
    assert_clean(prepare(backed, **flags))
    assert_clean(prepare(path, **flags))  # while it is open elsewhere
    backed.file.close()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("ending", ["h5ad", "zarr"])
def test_every_kind_of_column(ending, tmp_path):
    obs = pd.DataFrame(
        {
            "text": np.array(["é", "b", "c"], object),
            "nullable text": pd.array(["a", None, "c"], "string"),
            "nullable whole": pd.array([1, None, 2**60 + 1], "Int64"),
            "nullable boolean": pd.array([True, None, False], "boolean"),
            "fraction": [1.0, np.nan, 0.5],
            "numbered categories": pd.Categorical([3, None, 1]),
        },
        index=["x", "y", "z"],
    )
    adata, path = anndata.AnnData(obs=obs), tmp_path / f"a.{ending}"
    with anndata.settings.override(allow_write_nullable_strings=True):
        getattr(adata, f"write_{ending}")(path, convert_strings_to_categoricals=False)
    assert_reads_like(path, adata)
    assert_reads_like(adata, adata)
    with open_cells(path) as cells:
        assert cells.labels("nullable whole").names == ["1", "1152921504606846977"]
        assert cells.labels("fraction").names == ["1", "0.5"]


def test_the_format_is_told_from_the_content(tmp_path):
    assert_clean(prepare(written(mapping(), tmp_path / "a.h5ad").rename(tmp_path / "download"), **JOINT))


def test_what_holds_no_cells_is_named(tmp_path):
    h5py.File(tmp_path / "a.loom", "w").close()
    assert "not an AnnData" in text(prepare(tmp_path / "a.loom", **JOINT), "file-format")
    assert "not a zarr store" in text(prepare(tmp_path, **JOINT), "file-format")
    assert codes(prepare(tmp_path / "absent.h5ad", **JOINT)) == ["file-missing"]
    assert codes(prepare(mapping()[:0], **JOINT)) == ["no-cells"]


def test_named_coordinates_keep_their_names(tmp_path):
    adata, names = mapping(), ("z", "y", "x", "w", "v", "u")
    as_table(adata).iloc[:, ::-1].to_csv(tmp_path / "a.csv")
    with open_cells(tmp_path / "a.csv") as cells:
        assert cells.matrix("X_emb").columns == tuple(f"X_emb_{i}" for i in range(1, 7))
    adata.obsm["named"] = pd.DataFrame(adata.obsm["X_emb"], adata.obs_names, names)
    for data in (adata, written(adata, tmp_path / "a.h5ad")):
        with open_cells(data) as cells:
            assert (cells.matrix("named").columns, cells.matrix("X_emb").columns) == (names, None)
