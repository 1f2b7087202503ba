"""Respelling, reordering or duplicating a rejected submission never makes it pass."""

from functools import cache

import numpy as np
import pytest
from input_cases import JOINT, is_query, rebuilt, with_copy

import mapqc_gate
from mapqc_gate.simulate import Scenario

SPELLINGS = [str.upper, str.title, "{} ".format, "{}\u200b".format, "\ufeff{}".format, "{}.".format, "{}_".format]
CONTROLS = ["Control", "healthy.", "unknown", "None", "normal", "HC", "helthy", "healthy\u200b", "Healthy 2"]


def verdict(adata):
    return mapqc_gate.check(adata, threads=1, **JOINT).verdict


def samples_of(adata, condition):
    return sorted(set(adata.obs["sample"][is_query(adata) & (adata.obs["condition"] == condition)]))


@cache
def rejected(fault):
    """The mapping, and the rows of the samples that are at fault."""
    settings = {"case_effect": 0} if fault != "bad controls" else {}
    built = Scenario(reference_cells=4000, query_cells=2000, dimensions=8, cell_types=4, **settings).build()
    adata = rebuilt(built.obs.astype(object), built.obsm["X_emb"])
    culprits = samples_of(adata, "healthy" if fault == "bad controls" else "disease")[:2]
    rows = adata.obs["sample"].isin(culprits).to_numpy()
    if fault == "bad controls":
        adata.obsm["X_emb"][rows] += 2.5
    else:  # the disease is erased, and one odd donor gave two samples
        adata.obs.loc[rows, "donor"] = "odd one"
        adata.obsm["X_emb"][rows & (adata.obs["cell_type"] == "type 1")] += 2.5
    assert verdict(adata) not in ("pass", "invalid")
    return adata, rows


def respell(adata, rows, rng):
    column = rng.choice(["sample", "donor", "condition", "dataset", "role", "cell_type"])
    if rng.random() < 0.5:
        rows = (adata.obs["sample"] == rng.choice(adata.obs["sample"][rows])).to_numpy()
    adata.obs.loc[rows, column] = adata.obs[column][rows].map(SPELLINGS[rng.integers(len(SPELLINGS))])
    return adata


def relabel(adata, rows, rng):
    if (adata.obs["condition"][rows] == "healthy").all():
        adata.obs.loc[rows, "condition"] = rng.choice(CONTROLS)
    else:
        one = (adata.obs["sample"] == adata.obs["sample"][rows].iloc[0]).to_numpy()
        column, label = [("donor", None), ("donor", "Odd_One"), ("dataset", "second site")][rng.integers(3)]
        adata.obs.loc[one, column] = label
    return adata


def duplicate(adata, rows, rng):
    rows = [rows, is_query(adata) & ~rows, is_query(adata)][rng.integers(3)]
    again = {column: adata.obs[column][rows] + " again" for column in ("sample", "donor")}
    labels = [{}, again, again | {"role": "reference", "dataset": "study 0", "condition": "healthy"}][rng.integers(3)]
    digits = rng.choice([2, 4, 9])
    return with_copy(adata, rows, lambda values: values.round(digits), **labels)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("slip", [respell, relabel, duplicate])
@pytest.mark.parametrize("fault", ["bad controls", "one odd donor"])
def test_no_slip_turns_a_rejection_into_a_pass(fault, slip, seed):
    (adata, rows), rng = rejected(fault), np.random.default_rng(seed)
    adata = slip(adata.copy(), rows, rng)
    order = rng.permutation(adata.n_obs)
    assert verdict(rebuilt(adata.obs.iloc[order], adata.obsm["X_emb"][order])) != "pass"
