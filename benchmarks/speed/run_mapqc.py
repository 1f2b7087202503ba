"""Run in mapqc's own environment: `run_mapqc.py DATA KEYWORDS_AS_JSON OUT`. Only the scoring call is timed."""

import json
import sys
import time
from pathlib import Path

import anndata
import mapqc

adata = anndata.read_h5ad(sys.argv[1])
start = time.perf_counter()
mapqc.run_mapqc(adata, **json.loads(sys.argv[2]), k_min=500, k_max=5000, seed=10, verbose=False)
seconds = time.perf_counter() - start

centers = adata.obs[adata.obs["mapqc_nhood_number"].notna()]
found = {
    "seconds": seconds,
    "centers": list(centers.index),
    "k": centers.loc[centers["mapqc_nhood_filtering"] == "pass", "mapqc_k"].astype(int).to_dict(),
    "scores": adata.obs["mapqc_score"].dropna().to_dict(),
}
Path(sys.argv[3]).write_text(json.dumps(found))
