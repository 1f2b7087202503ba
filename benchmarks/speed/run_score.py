"""`run_score DATA KEYWORDS_AS_JSON [MAPQC_OUT]` times `score` and, given mapqc's output, compares it on its centers."""

import json
import sys
import time
from pathlib import Path
from statistics import median

import anndata
import numpy as np
import pandas as pd

from mapqc_gate import score

adata, keywords = anndata.read_h5ad(sys.argv[1]), json.loads(sys.argv[2])
peer = json.loads(Path(sys.argv[3]).read_text()) if sys.argv[3:] else {}
times = []
for _ in range(6):
    start = time.perf_counter()
    scores = score(adata, **keywords, centers=peer.get("centers"), k_min=500, k_max=5000)
    times.append(time.perf_counter() - start)

found = {"first": times[0], "median": median(times[1:])}
if peer:
    ours, theirs = scores.cells["mapqc_score"].dropna(), pd.Series(peer["scores"])
    kept = scores.neighborhoods[scores.neighborhoods["status"] == "pass"]
    errors = (ours - theirs).abs() / np.maximum(1, theirs.abs())
    found |= {
        "mapqc": peer["seconds"],
        "cells": len(errors),
        "error": errors.max(),
        "other_cells": int((~(errors <= 1e-3)).sum()),
        "other_k": len({center for center, _ in kept["k"].to_dict().items() ^ peer["k"].items()}),
    }
print(json.dumps(found))
