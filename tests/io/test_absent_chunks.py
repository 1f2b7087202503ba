"""Chunks that zarr left out are read as what they held, and chunks that were lost are not."""

import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from input_cases import APART, JOINT, as_zarr, assert_clean, codes, is_query, mapping, sides, text
from scipy import sparse

from mapqc_gate.inputs.prepare import prepare

pytestmark = pytest.mark.filterwarnings("ignore")
LABELS = ["role", "dataset", "sample", "donor", "condition", "cell_type"]


@pytest.fixture(scope="module", params=[2, 3])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def usual(version, tmp_path_factory):
    return as_zarr(mapping(), tmp_path_factory.mktemp("usual"), version)


@pytest.fixture
def store(version, usual, tmp_path):
    """Writes an AnnData, or else the usual mapping, as zarr of either version with small chunks of the arrays named."""

    def write(adata=None, chunks=None):
        folder = shutil.copytree(usual, tmp_path / "a.zarr") if adata is None else as_zarr(adata, tmp_path, version)
        root = zarr.open_group(folder, use_consolidated=False)
        for name, shape in (chunks or {}).items():
            old = root[name]
            root.create_array(name, data=old[:], chunks=shape, attributes=dict(old.attrs), overwrite=True)
        return folder

    return write


def chunk_files(folder):
    return sorted(path for path in folder.rglob("[0-9]*") if path.is_file())


@pytest.mark.parametrize("size", [64, 100, 500])
def test_labels_that_fill_a_chunk_are_read(size, store):
    folder = store(chunks={f"obs/{column}/codes": (size,) for column in LABELS})
    assert len(chunk_files(folder / "obs/role/codes")) < len(chunk_files(folder / "obs/cell_type/codes"))
    assert_clean(prepare(folder, **JOINT))


def test_a_column_with_one_label_is_read(store):
    query, reference = sides()
    folder = store(query)
    assert not chunk_files(folder / "obs/dataset/codes")
    assert_clean(prepare(folder, reference=reference, **APART))


def test_samples_that_each_fill_a_chunk_are_read(store):
    adata = mapping()
    adata.obs = adata.obs.assign(donor=[f"d{row // 230}" for row in range(2300)])
    assert_clean(prepare(store(adata, {"obs/donor/codes": (230,)}), **JOINT), prepare(adata, **JOINT))


@pytest.mark.parametrize("size", [2300, 1150, 575])
@pytest.mark.parametrize("column", LABELS)
def test_any_lost_chunk_of_labels_is_refused(column, size, store):
    folder = store(chunks={f"obs/{column}/codes": (size,)})
    files = chunk_files(folder / "obs" / column / "codes")
    assert files
    for file in files:
        content = file.read_bytes()
        file.unlink()
        assert f"column '{column}' lacks chunks" in text(prepare(folder, **JOINT), "file-damaged"), file.name
        file.write_bytes(content)


def test_columns_that_lost_the_same_chunk_do_not_vouch_for_each_other(store):
    adata = mapping()
    adata.obs["condition"] = adata.obs["copy"] = np.where(np.arange(2300) < 1800, "a", "b")
    folder = store(adata, {"obs/condition/codes": (100,), "obs/copy/codes": (100,)})
    for column in ("condition", "copy"):
        chunk_files(folder / "obs" / column / "codes")[-1].unlink()
    assert codes(prepare(folder, **JOINT | {"control": "a"})) == ["file-damaged"]


def test_a_lost_chunk_of_numbers_is_refused(store):
    adata = mapping()
    adata.obs["condition"] = (adata.obs["condition"] != "healthy").astype(int)
    folder, flags = store(adata, {"obs/condition": (190,)}), JOINT | {"control": 0}
    assert_clean(prepare(folder, **flags), prepare(adata, **flags))
    chunk_files(folder / "obs/condition")[-1].unlink()
    assert codes(prepare(folder, **flags)) == ["file-damaged"]


def test_a_lost_chunk_of_text_is_refused(tmp_path):
    mapping().write_zarr(tmp_path / "a.zarr", convert_strings_to_categoricals=False)
    assert_clean(prepare(tmp_path / "a.zarr", **JOINT))
    for file in chunk_files(tmp_path / "a.zarr/obs/cell_type"):
        file.unlink()
    assert codes(prepare(tmp_path / "a.zarr", **JOINT)) == ["file-damaged"]


def with_before(form=np.asarray):
    adata = mapping()
    adata.obsm["before"] = form(np.where(is_query(adata)[:, None], adata.obsm["X_emb"][:, ::-1], 0))
    return adata


def as_frame(values):
    return pd.DataFrame(values, mapping().obs_names, list("abcdef"))


@pytest.mark.parametrize(
    ("form", "chunks"),
    [
        (np.asarray, {"obsm/before": (400, 4)}),
        (as_frame, {f"obsm/before/{column}": (400,) for column in "abcdef"}),
        (sparse.csr_matrix, {"obsm/before/indptr": (400,)}),
    ],
)
def test_an_embedding_that_is_zero_on_the_reference_is_read(form, chunks, store):
    folder = store(with_before(form), chunks)
    for name in chunks:
        array = zarr.open_array(folder / name, mode="r")
        assert array.nchunks_initialized < array.nchunks
    prepared = prepare(folder, embedding_before="before", **JOINT)
    assert_clean(prepared)
    expected = prepare(with_before(), embedding_before="before", **JOINT)
    np.testing.assert_array_equal(prepared.mapping.before, expected.mapping.before)


@pytest.mark.parametrize(
    ("key", "chunk", "code"),
    [
        ("X_emb", (400, 6), "coordinates-damaged"),
        ("X_emb", (400, 3), "file-damaged"),
        ("before", (400, 6), "before-unsuitable"),
        ("before", (400, 3), "file-damaged"),
    ],
)
def test_a_lost_chunk_of_the_querys_coordinates_is_refused(key, chunk, code, store):
    folder = store(with_before(), {f"obsm/{key}": chunk})
    chunk_files(folder / "obsm" / key)[-1].unlink()
    assert codes(prepare(folder, embedding_before="before", **JOINT)) == [code]


def test_a_lost_chunk_of_the_references_coordinates_is_reported(store):
    folder = store(chunks={"obsm/X_emb": (100, 6)})
    chunk_files(folder / "obsm/X_emb")[0].unlink()
    prepared = prepare(folder, **JOINT)
    assert "reference-cells-left-out" in codes(prepared, "warning")
    assert len(prepared.mapping.reference) == 1400


@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
def test_a_lost_chunk_of_a_sparse_embedding_is_refused(part, store):
    adata = mapping()
    adata.obsm["X_emb"] = sparse.csr_matrix(adata.obsm["X_emb"])
    folder = store(adata, {f"obsm/X_emb/{part}": (100,)})
    chunk_files(folder / "obsm/X_emb" / part)[0].unlink()
    assert codes(prepare(folder, **JOINT)) == ["file-damaged"]


def test_a_lost_shard_is_refused(tmp_path):
    folder = as_zarr(mapping(), tmp_path, 3)
    root = zarr.open_group(folder, use_consolidated=False)
    for name, chunk, shard in (("obsm/X_emb", (100, 3), (700, 3)), ("obs/role/codes", (100,), (700,))):
        root.create_array(name, data=root[name][:], chunks=chunk, shards=shard, overwrite=True)
    assert_clean(prepare(folder, **JOINT))
    chunk_files(folder / "obsm/X_emb")[-1].unlink()
    assert codes(prepare(folder, **JOINT)) == ["file-damaged"]
