"""Data to try the gate on: simulated consortia for `demo` and `init --consortium`, and a real mapping."""

from __future__ import annotations

import filecmp
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from mapqc_gate import resource
from mapqc_gate.flags import Flags
from mapqc_gate.io.download import fetch
from mapqc_gate.io.files import sha256_of
from mapqc_gate.io.writing import is_ours, removed_afterwards, require_replaceable, write_atomically
from mapqc_gate.manifests import POLICY_NAME
from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.manifest import MANIFEST_ENDING
from mapqc_gate.simulate import COLUMNS, Scenario

if TYPE_CHECKING:
    from anndata import AnnData

# The tutorial data of mapqc 0.1.1 (MIT licence).
LUNG_URL = (
    "https://raw.githubusercontent.com/theislab/mapqc/464b1110dd604424ad784b8ff29eab5d61cede5e"
    "/tests/data/input/mapped_q_and_r.h5ad"
)
LUNG_FILE = "mapped_q_and_r.h5ad"
LUNG_SHA256 = "c5aca8fd0880defd7416787ecf51421fa1b25ee1c330c1df900a14c7bb4815e1"
LUNG_COLUMNS: Flags = {
    "embedding": "X",
    "role": "r_or_q",
    "query_label": "q",
    "sample": "sample",
    "dataset": "study",
    "condition": "lung_condition",
    "control": ["Healthy"],
    "cell_type": "ann_level_4",
}
REFERENCE, JOINT, SUBMISSIONS = "reference.h5ad", "mapped.h5ad", "submissions"
_BEFORE = "X_before"
_README = "README.txt"
_README_START = b"Written by `mapqc-gate demo`."


@dataclass(frozen=True)
class Lab:
    scenario: Scenario
    truth: str
    expected: Verdict


_GOOD = Scenario(reference_cells=12_000, query_cells=5_000, cell_types=6, before=True)
# The scenarios differ only in the query, so all three are mapped onto one reference.
LABS = {
    "lab-a": Lab(_GOOD, "good mapping", Verdict.PASS),
    "lab-b": Lab(replace(_GOOD, batch_effect=3), "batch effect left", Verdict.UNDER_INTEGRATED),
    "lab-c": Lab(
        replace(_GOOD, case_effect=0, case_effect_before=_GOOD.case_effect), "disease erased", Verdict.OVER_INTEGRATED
    ),
}


# The example repository is meant to be committed, so its data is smaller.
_SMALL = Scenario(
    reference_cells=6000, query_cells=3000, dimensions=10, cell_types=4, datasets=4, reference_samples=16, before=True
)
_EXAMPLE_LABS = {"lab-a": _SMALL, "lab-b": replace(_SMALL, batch_effect=5)}
_EXAMPLE_REFERENCE = "reference/atlas.h5ad"


def fetch_lung() -> Path:
    """The lung data, downloaded once and verified."""
    return fetch(LUNG_URL, LUNG_SHA256)


def write_lung(path: Path, *, overwrite: bool = False) -> None:
    require_replaceable(path, lambda there: sha256_of(there) == LUNG_SHA256, overwrite=overwrite)
    _copy(fetch_lung(), path)


def is_demo_folder(folder: Path) -> bool:
    return is_ours(folder / _README, lambda path: path.read_bytes().startswith(_README_START))


def mark_demo_folder(folder: Path) -> None:
    if not os.path.lexists(folder / _README):
        text = _README_START + b" Running it again replaces the files that you have not changed.\n"
        (folder / _README).write_bytes(text)


def manifest_of(folder: Path, lab: str) -> Path:
    return folder / SUBMISSIONS / f"{lab}{MANIFEST_ENDING}"


def write_demo(folder: Path, *, overwrite: bool = False) -> None:
    """The demo's files are there to be edited, so one counts as ours only if it equals the one that replaces it."""
    with _staging_folder() as staging:
        mappings = {name: lab.scenario.build() for name, lab in LABS.items()}
        _write_data(staging / JOINT, mappings["lab-a"])
        write_consortium(staging, *_split(mappings))
        for name in _files_in(staging):
            same_content = partial(filecmp.cmp, staging / name, shallow=False)
            require_replaceable(folder / name, same_content, overwrite=overwrite)
        for name in _files_in(staging):
            _copy(staging / name, folder / name)


def write_repository(folder: Path) -> tuple[list[Path], list[Path]]:
    """Lay out `examples/consortium`, with simulated data. Returns the files written, and those that were there."""
    with _staging_folder() as staging:
        example = resource("examples") / "consortium"
        for name in _files_in(example):
            if not any("cache" in part for part in name.parts):  # Python's and pytest's
                _copy(example / name, staging / name)
        reference, queries = _split({name: scenario.build() for name, scenario in _EXAMPLE_LABS.items()})
        data = {_EXAMPLE_REFERENCE: reference} | {f"{SUBMISSIONS}/{lab}.h5ad": query for lab, query in queries.items()}
        for file, adata in data.items():
            adata.obs = adata.obs.drop(columns=["role", "diseased"])
            _write_data(staging / file, adata, compression="gzip")

        # The policy pins the reference that will lie beside it, which may be the consortium's own.
        home = folder if os.path.lexists(folder / _EXAMPLE_REFERENCE) else staging
        checksum = sha256_of(home / _EXAMPLE_REFERENCE).encode()
        (staging / POLICY_NAME).write_bytes((example / POLICY_NAME).read_bytes().replace(b"REFERENCE_SHA256", checksum))

        written, kept = [], []
        for name in _files_in(staging):
            if os.path.lexists(folder / name):
                kept.append(folder / name)
            else:
                _copy(staging / name, folder / name)
                written.append(folder / name)
    return written, kept


def write_consortium(folder: Path, reference: AnnData, queries: Mapping[str, AnnData]) -> None:
    """Simulated data laid out as a consortium keeps it: a reference, a policy that pins it, and submissions."""
    columns = {field: field for field in ("sample", "dataset", "condition", "donor", "cell_type")}
    layout = {"embedding": COLUMNS["embedding"], "columns": columns, "control": COLUMNS["control"]}
    _write_data(folder / REFERENCE, reference)
    pinned = {"data": REFERENCE, "sha256": sha256_of(folder / REFERENCE), **layout}
    _write_document(folder / POLICY_NAME, {"consortium": {"name": "Simulated atlas"}, "reference": pinned})
    for name, query in queries.items():
        _write_data(folder / SUBMISSIONS / f"{name}.h5ad", query)
        manifest = {"data": f"{name}.h5ad", **layout}
        if _BEFORE in query.obsm:
            manifest["embedding_before"] = _BEFORE
        _write_document(manifest_of(folder, name), manifest)


def _split(mappings: Mapping[str, AnnData]) -> tuple[AnnData, dict[str, AnnData]]:
    """The reference that the joint mappings share, and each one's query."""
    first = next(iter(mappings.values()))
    reference = first[first.obs["role"] != "query"].copy()
    del reference.obsm[_BEFORE]
    return reference, {name: adata[adata.obs["role"] == "query"].copy() for name, adata in mappings.items()}


def _staging_folder() -> AbstractContextManager[Path]:
    return removed_afterwards(Path(tempfile.mkdtemp(prefix="mapqc-demo-")))


def _files_in(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def _copy(source: Path, target: Path) -> None:
    with write_atomically(target) as temporary:
        shutil.copyfile(source, temporary)


def _write_data(path: Path, adata: AnnData, compression: str | None = None) -> None:
    with write_atomically(path) as temporary:
        adata.write_h5ad(temporary, compression=compression)


def _write_document(path: Path, content: Mapping[str, object]) -> None:
    with write_atomically(path) as temporary:
        temporary.write_text(yaml.safe_dump({"version": 1, **content}, sort_keys=False), encoding="utf-8")
