"""Valid input, damaged at random, ends in findings or in the clean cells. A killed run leaves no half of anything."""

import shutil
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from input_cases import JOINT, as_table, assert_clean, codes, document, mapping, source, written

from mapqc_gate import check, pack
from mapqc_gate.inputs.prepare import prepare

pytestmark = pytest.mark.filterwarnings("ignore", "error::pytest.PytestUnraisableExceptionWarning")
FLAGS = [word for key, value in JOINT.items() for word in (f"--{key.replace('_', '-')}", "".join(value))]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("valid")
    adata = mapping()
    written(adata, folder / "a.h5ad")
    shutil.make_archive(folder / "a.zarr", "zip", written(adata, folder / "a.zarr"))
    pack(adata, folder / "packed.h5ad", **JOINT)
    as_table(adata).to_csv(folder / "a.csv")
    as_table(adata).to_parquet(folder / "a.parquet")
    adata.obs.drop(columns="cell_type").drop_duplicates().to_csv(folder / "sheet.csv", index=False)
    document(folder / "a.mapqc.yaml", **source("a.h5ad", JOINT, sample_sheet="sheet.csv"))
    document(
        folder / "policy.yaml", scoring={"seed": 1}, waivers=[{"submission": "a", "check": "coverage", "reason": "b"}]
    )
    return folder


def damaged(content, rng):
    start, size = rng.integers(len(content)), rng.choice([1, 8, 300])
    return [
        content[:start],
        content[:start] + rng.bytes(size) + content[start + size :],
        content[:start] + bytes(int(size)) + content[start + size :],
        content[:start] + content[start + size :],
    ][rng.integers(4)]


def assert_sound(prepared, folder):
    assert (prepared.mapping is None) == bool(codes(prepared))
    assert all(found.message and found.fix and str(folder) not in found.message for found in prepared.findings)
    prepared.provenance.model_dump_json()
    if prepared.mapping is not None:
        for cells in (prepared.mapping.query, prepared.mapping.reference):
            assert np.isfinite(np.square(cells.embedding)).all()


@pytest.mark.parametrize("name", ["a.h5ad", "packed.h5ad", "a.zarr.zip", "a.csv", "a.parquet"])
def test_damaged_bytes_end_in_findings(name, files, tmp_path):
    content, rng, refused = (files / name).read_bytes(), np.random.default_rng(0), 0
    assert_clean(prepare(files / name, **JOINT))
    for _ in range(12 if "zarr" in name else 30):
        (tmp_path / name).write_bytes(damaged(content, rng))
        prepared = prepare(tmp_path / name, **JOINT)
        assert_sound(prepared, tmp_path)
        refused += prepared.mapping is None
        if prepared.mapping is not None and name in ("packed.h5ad", "a.zarr.zip"):  # these hold checksums
            assert_clean(prepared)
    assert refused > 5


def test_zeros_among_the_strings_do_not_hang_hdf5(files, tmp_path):
    content = (files / "a.h5ad").read_bytes()
    start = content.index(b"cell2000")
    (tmp_path / "a.h5ad").write_bytes(content[:start] + bytes(300) + content[start + 300 :])
    command = [sys.executable, "-m", "mapqc_gate", "validate", tmp_path / "a.h5ad", *FLAGS]
    assert "[file-damaged]" in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


def test_a_missing_element_ends_in_findings(files, tmp_path):
    names = []
    with h5py.File(files / "a.h5ad") as file:
        file.visit(names.append)
    for name in (name for name in names if name.split("/")[0] in ("obs", "obsm")):
        with h5py.File(shutil.copy(files / "a.h5ad", tmp_path / "a.h5ad"), "a") as file:
            del file[name]
        assert codes(prepare(tmp_path / "a.h5ad", **JOINT)), name


def test_a_lost_zarr_chunk_is_not_read_as_zeros(files, tmp_path):
    folder = shutil.copytree(files / "a.zarr", tmp_path / "a.zarr")
    max(path for path in (folder / "obsm" / "X_emb").rglob("[0-9]*") if path.is_file()).unlink()
    assert codes(prepare(folder, **JOINT)) == ["file-damaged"]


@settings(max_examples=120)
@given(
    name=st.sampled_from(["a.mapqc.yaml", "policy.yaml", "sheet.csv"]),
    place=st.floats(0, 1),
    removed=st.integers(0, 12),
    inserted=st.text(" \n\t:-,;[]{}&*!|>'\"#%?~\\/.\0é\x85a1", max_size=5),
)
def test_damaged_text_ends_in_findings(files, name, place, removed, inserted):
    content = (files / name).read_text(encoding="utf-8")
    start = int(place * len(content))
    (files / f"bad-{name}").write_text(content[:start] + inserted + content[start + removed :], encoding="utf-8")
    manifest, policy, sheet = (
        files / (f"bad-{own}" if own == name else own) for own in ("a.mapqc.yaml", "policy.yaml", "sheet.csv")
    )
    assert_sound(prepare(manifest, policy=policy, sample_sheet=sheet if name == "sheet.csv" else None), files)


@given(
    row=st.integers(1500, 2299),
    column=st.integers(0, 5),
    value=st.sampled_from([np.nan, np.inf, -np.inf]) | st.floats(2e18, 1e308) | st.floats(-1e308, -2e18),
)
def test_one_damaged_coordinate_is_never_scored(row, column, value):
    adata = mapping()
    adata.obsm["X_emb"] = adata.obsm["X_emb"].astype(float)
    adata.obsm["X_emb"][row, column] = value
    assert codes(prepare(adata, **JOINT)) == ["coordinates-damaged"]


def killed_in(function, *arguments):
    """Run a command in a process that kills itself once `function` has done its work."""
    module, _, name = function.rpartition(".")
    code = (
        f"import os, sys, {module} as module; from mapqc_gate.cli import main; work = module.{name}\n"
        f"module.{name} = lambda *a, **k: (work(*a, **k), os.kill(os.getpid(), {int(signal.SIGKILL)}))\n"
        "main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", code, *map(str, arguments)]).returncode == -signal.SIGKILL


def test_a_killed_pack_leaves_no_half_file(files, tmp_path):
    killed_in("mapqc_gate.io.packed._frame", "pack", files / "a.h5ad", "--out", tmp_path / "out.h5ad", *FLAGS)
    assert not (tmp_path / "out.h5ad").exists()


def test_a_killed_check_leaves_no_stale_result(files, tmp_path):
    check(files / "a.h5ad").save(tmp_path)
    assert (tmp_path / "result.json").exists()
    killed_in("mapqc_gate.inputs.reading.read_query", "check", files / "a.h5ad", "--out", tmp_path, *FLAGS)
    assert not (tmp_path / "result.json").exists()
    assert not (tmp_path / "report.html").exists()
