"""h5ad and zarr files with the traits that R's writers and other compressions give them."""

import json
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from input_cases import JOINT, as_table, as_zarr, assert_clean, codes, mapping, text, written

from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.io.opening import open_cells

R_NA = -(2**31)


@pytest.fixture
def path(tmp_path):
    return written(mapping(), tmp_path / "a.h5ad")


def read_column(data, column):
    with open_cells(data) as cells:
        labels = cells.labels(column)
    return [labels.names[code] if code >= 0 else None for code in labels.codes]


@pytest.mark.parametrize("size", [512, 1024, 8192])
def test_a_user_block_is_passed_over(size, path):
    blocked = path.with_name("blocked")
    with h5py.File(path) as plain, h5py.File(blocked, "w", userblock_size=size) as file:
        for key in plain:
            plain.copy(key, file)
    with blocked.open("r+b") as file:
        file.write(b"AnnData (format-version=0.1.0)".ljust(size))
    assert_clean(prepare(blocked, **JOINT))


@pytest.mark.parametrize("compression", ["zstd", "lz4", "blosc"])
def test_the_compressions_of_hdf5plugin(compression, path):
    with h5py.File(path, "a") as file:
        for name in ("obsm/X_emb", "obs/sample/codes"):
            values = file.pop(name)[:]
            file.create_dataset(name, data=values, compression=hdf5plugin.FILTERS[compression])
    # In a process of its own, since this one has imported hdf5plugin already.
    code = f"import mapqc_gate; print(mapqc_gate.check({str(path)!r}, **{JOINT}).control is not None)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True\n"
    assert_clean(prepare(path, **JOINT))


def test_an_unknown_hdf5_compression_is_not_called_damage(path):
    with h5py.File(path, "a") as file:
        shape = file.pop("obsm/X_emb").shape
        options = {"chunks": shape, "compression": 400, "allow_unknown_filter": True}
        file.create_dataset("obsm/X_emb", shape, "f4", **options).id.write_direct_chunk((0, 0), b"packed")
    assert "HDF5 filter 400" in text(prepare(path, **JOINT), "file-format")


@pytest.mark.filterwarnings("ignore")
def test_an_unknown_zarr_compression_is_not_called_damage(tmp_path):
    metadata = as_zarr(mapping(), tmp_path, 2) / "obsm" / "X_emb" / ".zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"compressor": {"id": "jpegxl"}}))
    assert "jpegxl" in text(prepare(tmp_path / "a.zarr", **JOINT), "file-format")


def test_a_column_in_a_later_encoding_is_not_called_damage(path):
    with h5py.File(path, "a") as file:
        file["obs/sample"].attrs["encoding-version"] = "0.9.0"
    assert codes(prepare(path, **JOINT)) == ["file-format"]


def as_seuratdisk_writes_it(path, kind):
    with h5py.File(path, "a") as file:
        obs = file["obs"]
        for column in obs.attrs["column-order"]:
            obs[f"__categories/{column}"] = obs[column]["categories"][:]
            obs[column] = obs.pop(column)["codes"][:].astype(kind)
    return path


@pytest.mark.parametrize(("kind", "missing"), [("i4", R_NA), ("f8", np.nan)])
def test_seuratdisks_factors_have_their_names(kind, missing, path):
    assert_clean(prepare(as_seuratdisk_writes_it(path, kind), **JOINT))
    with h5py.File(path, "a") as file:
        file["obs/condition"][-1] = missing
    assert read_column(path, "condition")[-2:] == ["disease", None]


def test_factor_codes_that_count_from_one_are_refused(path):
    with h5py.File(as_seuratdisk_writes_it(path, "i4"), "a") as file:
        file["obs/condition"][:] += 1
    assert codes(prepare(path, **JOINT)) == ["file-damaged"]


@pytest.mark.parametrize("kind", ["int32", "int64", "float64", "category"])
def test_the_integer_that_r_writes_for_na_is_missing(kind, tmp_path):
    adata = mapping()
    numbers = (adata.obs["condition"] != "healthy").astype(int).mask(adata.obs["sample"] == "sample 9", R_NA)
    adata.obs["condition"] = numbers.astype(kind)
    as_table(adata).to_parquet(tmp_path / "a.parquet")
    for data in (adata, written(adata, tmp_path / "a.h5ad"), tmp_path / "a.parquet"):
        assert "'sample 9'" in text(prepare(data, **JOINT | {"control": 0}), "labels-missing")


def test_rs_na_among_the_codes_of_a_categorical_is_missing(path):
    with h5py.File(path, "a") as file:
        file["obs/condition/codes"] = np.append(file.pop("obs/condition/codes")[:-1], R_NA).astype("i4")
    assert read_column(path, "condition")[-2:] == ["disease", None]


def test_rs_logicals_have_three_values(path):
    with h5py.File(path, "a") as file:
        del file["obs/donor"]
        logical = h5py.enum_dtype({"FALSE": 0, "TRUE": 1, "NA": 2}, "u1")
        file.create_dataset("obs/donor", data=np.arange(2300) % 3, dtype=logical)
    assert read_column(path, "donor")[:3] == ["False", "True", None]


def test_utf8_in_strings_that_are_declared_ascii(path):
    with h5py.File(path, "a") as file:
        names = [name + "é".encode() for name in file.pop("obs/cell_type/categories")]
        array = file.create_dataset("obs/cell_type/categories", data=names, dtype=h5py.string_dtype("ascii"))
        array.attrs.update({"encoding-type": "string-array", "encoding-version": "0.2.0"})
    assert read_column(path, "cell_type") == [f"{name}é" for name in mapping().obs["cell_type"]]


def test_a_repeated_column_is_not_called_damage():
    adata = mapping()
    adata.obs = pd.concat([adata.obs, adata.obs[["sample"]]], axis=1)
    assert "more than once" in text(prepare(adata, **JOINT), "table-malformed")
