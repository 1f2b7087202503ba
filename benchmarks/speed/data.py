"""`python -m benchmarks.speed.data NAME PATH SHRINK` writes one simulated input; `lung` prints where that data is."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from mapqc_gate.demo import fetch_lung, write_consortium
from mapqc_gate.simulate import Scenario

ATLAS = Scenario(
    reference_cells=585_000,
    query_cells=60_000,
    dimensions=30,
    cell_types=30,
    datasets=14,
    reference_samples=166,
    control_samples=6,
    case_samples=6,
    before=True,
)
MANY = Scenario(
    reference_cells=30_000, query_cells=50_000, cell_types=500, control_samples=500, case_samples=500, before=True
)
SCENARIOS = {
    "atlas": ATLAS,
    "overlapping": replace(ATLAS, separation=0.7),
    "no-clusters": replace(ATLAS, separation=0),
    "100k": replace(ATLAS, reference_cells=100_000, query_cells=5_000, datasets=5, reference_samples=20),
    "1m": replace(ATLAS, reference_cells=1_000_000, query_cells=50_000, datasets=20, reference_samples=200),
    "10m": replace(ATLAS, reference_cells=10_000_000, query_cells=500_000, datasets=100, reference_samples=1988),
    "5000-samples": replace(ATLAS, reference_cells=2_000_000, datasets=100, reference_samples=4988),
    "512-dimensions": replace(ATLAS, reference_cells=200_000, query_cells=20_000, reference_samples=56, dimensions=512),
    "384-dimensions": replace(ATLAS, reference_cells=200_000, query_cells=20_000, reference_samples=56, dimensions=384),
    "twenty": ATLAS,
    "500-types": MANY,
    "1000-types": replace(MANY, reference_cells=100_000, query_cells=150_000, cell_types=1000),
    "100-labels": replace(MANY, reference_cells=80_000, query_cells=120_000, control_samples=20, case_samples=200),
    "10000-samples": replace(
        MANY, reference_cells=50_000, query_cells=300_000, cell_types=20, control_samples=5000, case_samples=5000
    ),
}


def write(name: str, path: Path, shrink: int) -> None:
    full = SCENARIOS[name]
    adata = replace(
        full, reference_cells=full.reference_cells // shrink, query_cells=max(3000, full.query_cells // shrink)
    ).build()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"partial-{path.name}")
    in_query = (adata.obs["role"] == "query").to_numpy()
    if name == "100-labels":
        labels = (adata.obs["sample"].cat.codes % 100).map("disease {}".format)
        adata.obs["condition"] = labels.where(adata.obs["condition"] != "healthy", "healthy")
    if name == "twenty":
        rng, rows = np.random.default_rng(0), np.flatnonzero(in_query)
        queries = {f"lab-{lab:02}": adata[rng.permutation(rows)[:10_000]].copy() for lab in range(20)}
        write_consortium(partial, adata[~in_query].copy(), queries)
    else:
        adata.obs["reference_type"] = adata.obs["cell_type"].mask(in_query)
        adata.write_h5ad(partial)
    partial.rename(path)


if __name__ == "__main__":
    if sys.argv[1] == "lung":
        print(fetch_lung().resolve())
    else:
        write(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
