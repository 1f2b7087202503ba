"""Four runs of mapqc 0.1.1 on real data, given the same centers."""

from pathlib import Path

import pandas as pd
import pytest
from anndata import AnnData
from clouds import assert_close, assert_same_neighborhoods
from naive import Naive

import mapqc_gate

EXPECTED = Path(__file__).parent / "expected"
RUNS = {
    "tutorial": {"k_min": 500, "k_max": 5000},
    "fixed-k": {"k_min": 3000, "k_max": 3000},
    "same-study-kept": {"k_min": 500, "k_max": 3000, "exclude_same_dataset": False},
    "mean-distance": {"k_min": 500, "k_max": 5000, "metric": "mean"},
}


def neighborhoods_of(run):
    table = pd.read_csv(EXPECTED / f"{run}.neighborhoods.csv", index_col="center")
    return table[["k", "status"]], table.drop(columns=["k", "status"])


@pytest.mark.parametrize("run", RUNS)
def test_score_matches_mapqc(lung, run):
    neighborhoods, z_scores = neighborhoods_of(run)
    keys = {"embedding": "X", "role": "r_or_q", "query_label": "q", "sample": "sample", "dataset": "study"}
    scores = mapqc_gate.score(lung, **keys, centers=list(neighborhoods.index), **RUNS[run])

    assert_same_neighborhoods(scores, neighborhoods, z_scores)
    cells = pd.read_csv(EXPECTED / f"{run}.cells.csv.gz", index_col="cell")["mapqc_score"]
    found = scores.cells["mapqc_score"].dropna()
    assert set(found.index) == set(cells.index)
    assert_close(found[cells.index], cells)


@pytest.mark.parametrize("run", RUNS)
def test_the_naive_implementation_matches_mapqc(lung, run):
    neighborhoods, z_scores = (table.head(8) for table in neighborhoods_of(run))
    obs = lung.obs.assign(role=lung.obs["r_or_q"].map({"q": "query", "r": "reference"}), dataset=lung.obs["study"])
    naive = Naive(AnnData(obs=obs, obsm={"X_emb": lung.X}), list(neighborhoods.index), **RUNS[run])

    assert "pass" in set(neighborhoods["status"])
    assert_same_neighborhoods(naive, neighborhoods, z_scores)
