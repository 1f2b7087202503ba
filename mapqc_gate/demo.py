"""Data to try the gate on: a small simulated consortium, and a real mapping."""

from __future__ import annotations

import filecmp
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from mapqc_gate.io.download import fetch
from mapqc_gate.io.files import POLICY_NAME, removed_afterwards, sha256_of, write_atomically
from mapqc_gate.io.ownership import require_replaceable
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
LUNG_SHA256 = "c5aca8fd0880defd7416787ecf51421fa1b25ee1c330c1df900a14c7bb4815e1"
LUNG_COLUMNS: dict[str, Any] = {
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


@dataclass(frozen=True)
class Lab:
    scenario: Scenario
    truth: str
    expected: Verdict


_GOOD = Scenario(reference_cells=12_000, query_cells=5_000, cell_types=6)
# The scenarios differ only in the query, so all three are mapped onto one reference.
LABS = {
    "lab-a": Lab(_GOOD, "good mapping", Verdict.PASS),
    "lab-b": Lab(replace(_GOOD, batch_effect=3), "batch effect left", Verdict.UNDER_INTEGRATED),
    "lab-c": Lab(replace(_GOOD, case_effect=0), "disease erased", Verdict.OVER_INTEGRATED),
}


def fetch_lung() -> Path:
    """The lung data, downloaded once and verified."""
    return fetch(LUNG_URL, LUNG_SHA256)


def write_demo(folder: Path, *, overwrite: bool = False) -> None:
    """The demo's files are there to be edited, so one counts as ours only if it equals the one that replaces it."""
    with removed_afterwards(Path(tempfile.mkdtemp(prefix="mapqc-demo-"))) as staging:
        _simulate(staging)
        sources = {folder / path.relative_to(staging): path for path in sorted(staging.rglob("*")) if path.is_file()}
        for target, source in sources.items():
            require_replaceable(target, partial(filecmp.cmp, source, shallow=False), overwrite=overwrite)
        for target, source in sources.items():
            with write_atomically(target) as temporary:
                shutil.copyfile(source, temporary)


def _simulate(folder: Path) -> None:
    joint = {name: lab.scenario.build() for name, lab in LABS.items()}
    first = joint["lab-a"]
    in_query = (first.obs["role"] == "query").to_numpy()
    _write_data(folder / JOINT, first)
    write_consortium(folder, first[~in_query].copy(), {name: adata[in_query].copy() for name, adata in joint.items()})


def write_consortium(folder: Path, reference: AnnData, queries: Mapping[str, AnnData]) -> None:
    """Simulated data laid out as a consortium keeps it: a reference, a policy that pins it, and submissions."""
    columns = {field: field for field in ("sample", "dataset", "condition", "donor", "cell_type")}
    layout = {"embedding": COLUMNS["embedding"], "columns": columns, "control": COLUMNS["control"]}
    _write_data(folder / REFERENCE, reference)
    pinned = {"data": REFERENCE, "sha256": sha256_of(folder / REFERENCE), **layout}
    _write_document(folder / POLICY_NAME, {"consortium": {"name": "Simulated atlas"}, "reference": pinned})
    for name, query in queries.items():
        _write_data(folder / SUBMISSIONS / f"{name}.h5ad", query)
        _write_document(folder / SUBMISSIONS / f"{name}{MANIFEST_ENDING}", {"data": f"{name}.h5ad", **layout})


def _write_data(path: Path, adata: AnnData) -> None:
    with write_atomically(path) as temporary:
        adata.write_h5ad(temporary)


def _write_document(path: Path, content: Mapping[str, object]) -> None:
    with write_atomically(path) as temporary:
        temporary.write_text(yaml.safe_dump({"version": 1, **content}, sort_keys=False), encoding="utf-8")
