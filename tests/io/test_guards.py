"""A stranger's manifest reads nothing outside its repository, and large input is refused before it is read."""

import json
import os
import shutil

import h5py
import numpy as np
import pytest
import zarr
from input_cases import (
    JOINT,
    as_table,
    as_zarr,
    assert_clean,
    codes,
    document,
    is_query,
    mapping,
    source,
    text,
    written,
)

from mapqc_gate.inputs import validation
from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.io import cells, tables
from mapqc_gate.io.stores import open_store
from mapqc_gate.models.findings import InvalidInput


@pytest.fixture
def outside(tmp_path):
    return written(mapping(), tmp_path / "private" / "valid.h5ad")


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "repository" / ".git").mkdir(parents=True)
    return tmp_path / "repository"


def submit(repository, data, **keys):
    return prepare(document(repository / "submissions" / "a.mapqc.yaml", **source(data, JOINT, **keys)))


def test_paths_inside_the_repository_are_read(repository):
    written(mapping(), repository / "data" / "a.h5ad")
    (repository / "link.h5ad").symlink_to("data/a.h5ad")
    for path in ("../data/a.h5ad", "..\\data\\a.h5ad", "../link.h5ad"):
        assert_clean(submit(repository, path))


def test_paths_and_links_cannot_leave(repository, outside):
    (repository / "file.h5ad").symlink_to(outside)
    (repository / "folder").symlink_to(outside.parent)
    shutil.copy(outside, repository / ".git" / "a.h5ad")
    for path in (outside, "../../private/valid.h5ad", "../file.h5ad", "../folder/valid.h5ad", "../.git/a.h5ad"):
        (found,) = submit(repository, path).findings
        assert (found.code, found.key, found.line) == ("path-outside", "data", 2)
        assert str(outside.parent) not in found.message
    shutil.copy(outside, repository / "a.h5ad")
    (found,) = submit(repository, "../a.h5ad", sample_sheet="../../private/sheet.csv").findings
    assert (found.code, found.key) == ("path-outside", "sample_sheet")


def test_without_a_repository_a_manifest_stays_in_its_folder(tmp_path, outside):
    manifest = document(tmp_path / "lab" / "a.mapqc.yaml", **source("../private/valid.h5ad", JOINT))
    assert codes(prepare(manifest)) == ["path-outside"]
    assert_clean(prepare(manifest, root=tmp_path))


def test_a_manifest_cannot_be_a_link_to_outside(repository, outside):
    (repository / "a.mapqc.yaml").symlink_to(document(outside.with_name("secret.yaml"), secret="value"))
    assert codes(prepare(repository / "a.mapqc.yaml")) == ["path-outside"]


def test_what_is_no_file_is_not_opened(repository):
    os.mkfifo(repository / "pipe")
    (repository / "loop").symlink_to("loop")
    for path in ("../pipe", "../loop", "a\0b", "x" * 5000):
        assert codes(submit(repository, path)) == ["file-missing"]


@pytest.mark.parametrize("trick", ["link", "column link", "soft link", "storage", "virtual", "X"])
def test_hdf5_cannot_reach_other_files(trick, tmp_path, outside):
    path = shutil.copy(outside, tmp_path / "a.h5ad")
    with h5py.File(path, "a") as file:
        values = file["obsm/X_emb"][:]
        name = {"column link": "obs/sample/categories", "X": "X"}.get(trick, "obsm/X_emb")
        file.pop(name, None)
        if trick == "storage":
            values.tofile(outside.with_name("raw"))
            file.create_dataset(name, values.shape, "f4", external=[(outside.with_name("raw"), 0, values.nbytes)])
        elif trick == "virtual":
            layout = h5py.VirtualLayout(values.shape, "f4")
            layout[:] = h5py.VirtualSource(outside, name, values.shape)
            file.create_virtual_dataset(name, layout)
        elif trick == "soft link":
            file["elsewhere"], file[name] = h5py.ExternalLink(outside, "/"), h5py.SoftLink(f"/elsewhere/{name}")
        else:
            file[name] = h5py.ExternalLink(outside, "obsm/X_emb" if trick == "X" else name)
    assert codes(prepare(path, **JOINT | {"embedding": "X" if trick == "X" else "X_emb"})) == ["file-unsafe"]
    with pytest.raises(InvalidInput, match="file-unsafe"), open_store(path):
        pass


def test_a_name_in_the_file_cannot_lead_past_the_guard(tmp_path, outside):
    path = shutil.copy(outside, tmp_path / "a.h5ad")
    with h5py.File(path, "a") as file:
        file["elsewhere"] = h5py.ExternalLink(outside, "/obs/_index")
        file["obs"].attrs["_index"] = "/elsewhere"
    assert codes(prepare(path, **JOINT)) == ["file-damaged"]


@pytest.mark.filterwarnings("ignore")
def test_zarr_cannot_link_out_or_unpickle(tmp_path):
    folder = as_zarr(mapping(), tmp_path, 2)
    array = folder / "obsm" / "X_emb"
    array.rename(tmp_path / "moved")
    array.symlink_to(tmp_path / "moved")
    assert "link" in text(prepare(folder, **JOINT), "file-unsafe")
    array.unlink()
    (tmp_path / "moved").rename(array)
    metadata = json.loads((array / ".zarray").read_text())
    (array / ".zarray").write_text(json.dumps(metadata | {"filters": [{"id": "pickle"}]}))
    for path in (folder, shutil.make_archive(tmp_path / "a.zarr", "zip", folder)):
        assert "pickled" in text(prepare(path, **JOINT), "file-unsafe")


@pytest.mark.parametrize(
    ("shapes", "code"),
    [
        ({"obs/_index": (10**12,)}, "too-large"),
        ({"obs/sample/categories": (10**12,)}, "too-large"),
        ({"obs/sample/codes": (10**12,)}, "file-damaged"),
        ({"obsm/X_emb": (2300, 10**12)}, "embedding-unsuitable"),
        ({"obsm/X_emb": (2300, 6)}, "file-damaged"),
        ({"obs/_index": (10**8,), "obsm/X_emb": (10**8, 4000)}, "too-large"),
    ],
)
def test_a_small_file_cannot_claim_large_arrays(shapes, code, outside):
    with h5py.File(outside, "a") as file:
        for name, shape in shapes.items():
            del file[name]
            file.create_dataset(name, shape, "f4", chunks=(1,) * len(shape))
    assert code in codes(prepare(outside, **JOINT))


@pytest.mark.filterwarnings("ignore")
def test_a_small_zarr_cannot_claim_endless_chunks(tmp_path):
    root = zarr.open_group(written(mapping(), tmp_path / "a.zarr"), use_consolidated=False)
    root["obs"].create_array("rows", shape=(10**7,), chunks=(1,), dtype="i1")
    root["obs"].attrs.update({"_index": "rows", "column-order": ["rows"]})
    assert "number of chunks" in text(prepare(tmp_path / "a.zarr", embedding="X_emb", sample="rows"), "too-large")


def test_limits_on_labels():
    adata = mapping()
    adata.obs.loc[adata.obs_names[-1], "sample"] = "x" * 1001
    assert "the limit is 1,000" in text(prepare(adata, **JOINT), "too-large")
    with pytest.raises(InvalidInput, match="barcodes"):
        cells.Labels.of(np.arange(100_001), "sample")


def test_query_samples_are_limited_however_many_types_there_are(monkeypatch):
    adata = mapping()
    adata.obs["sample"] = np.where(is_query(adata), adata.obs_names, adata.obs["sample"])
    adata.obs["cell_type"] = adata.obs_names
    assert "too-large" not in codes(prepare(adata, **JOINT))
    monkeypatch.setattr(validation, "MAX_QUERY_SAMPLES", 799)
    assert "query samples is 800" in text(prepare(adata, **JOINT), "too-large")


def test_limits_on_tables_and_sheets(tmp_path, monkeypatch):
    table = as_table(mapping())
    table.to_csv(tmp_path / "a.csv")
    table.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(tables, "MAX_SHEET_BYTES", 1000)
    assert codes(prepare(mapping(), sample_sheet=tmp_path / "a.csv", **JOINT)) == ["too-large"]
    monkeypatch.setattr(cells, "MAX_CELLS", 1000)
    for name in ("a.csv", "a.parquet"):
        assert codes(prepare(tmp_path / name, **JOINT)) == ["too-large"]
