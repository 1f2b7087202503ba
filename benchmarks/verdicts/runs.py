"""Judge many mappings through the public API, and print tables of what came out."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import mapqc_gate
from mapqc_gate.simulate import COLUMNS

PASS, UNDER, OVER, INCONCLUSIVE, INVALID = "pass", "under-integrated", "over-integrated", "inconclusive", "invalid"
REJECTED = (UNDER, OVER)
NOT_REJECTED = (PASS, INCONCLUSIVE)
NOT_PASSED = (UNDER, OVER, INCONCLUSIVE, INVALID)


def real_folder():
    folder = os.environ.get("MAPQC_GATE_REAL")
    if not folder or not (Path(folder) / "mappings.csv").is_file():
        sys.exit("Set MAPQC_GATE_REAL to the folder of real data, which holds mappings.csv and pools/.")
    return Path(folder)


def check(adata, *, before=True, **changes):
    """Judge a mapping that has the simulator's column names, with its cell types and earlier embedding, if any."""
    keywords = COLUMNS | {
        "donor": "donor",
        "cell_type": "cell_type" if "cell_type" in adata.obs else None,
        "embedding_before": "X_before" if before and "X_before" in adata.obsm else None,
    }
    return mapqc_gate.check(adata, **keywords | changes, threads=1)


def outcome(result):
    """What the tables count."""
    return {
        "verdict": result.verdict.value,
        "rejected": result.verdict in REJECTED,
        "controls_pass": any(done.name == "control-test" and done.status == "passed" for done in result.checks),
        "claimed": any(label.status == "retained" for label in result.case.labels),
        "share": result.control.distant_share,
    }


def own_pca(values, in_query, components=None):
    """The query's own principal components, and zero on reference rows. With all of them, it is a rotation."""
    query = values[in_query] - values[in_query].mean(axis=0, dtype=float)
    axes = np.linalg.svd(query, full_matrices=False).Vh[:components]
    before = np.zeros((len(values), len(axes)), np.float32)
    before[in_query] = query @ axes.T
    return before


def each(function, jobs):
    """A table of `function(*job)`, a row a job, from a process a core."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(function, *job) for job in jobs]
        return pd.DataFrame([future.result() for future in futures])


def tally(verdicts):
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.value_counts().items())


def count(flags):
    return f"{flags.sum()} of {len(flags)}"


def rate(flags):
    return f"{count(flags)} ({flags.mean():.1%})" if len(flags) else ""


def span(shares):
    shares = shares.dropna()
    if shares.empty:
        return ""
    low, high = f"{shares.min():.0%}", f"{shares.max():.0%}"
    return low if low == high else f"{low} to {high}"


def either(verdicts):
    return "any but pass" if verdicts == NOT_PASSED else " or ".join(verdicts)


def goal(text, met):
    """Print a goal and whether it is met, and return that."""
    print(f"\n**{'Met' if met else 'Missed'}:** {text}", flush=True)
    return bool(met)
