"""Deal the donors of one real study at random into a reference, controls and sham cases."""

from functools import cache

import anndata
import numpy as np

from benchmarks.verdicts.runs import own_pca, real_folder

DEVELOPMENT = ("bcr", "kotliarov", "krieg", "ra", "wnvbm")  # the rule was developed on these
HELD_OUT = ("adt", "melanoma", "stephenson", "wnvcns")  # their deals informed only `CaseEvidence.regions`
ATLAS = "adt"  # ten integrated studies
TREATED = ("bcr", "wnvbm", "wnvcns")  # their conditions differ far more than their donors, so they are never mixed
TWO_RUNS = ("krieg", "wnvbm")
FEWEST_DONORS = 6  # four for the reference, and two controls


@cache
def read(pool):
    return anndata.read_h5ad(real_folder() / ("adt-atlas-harmony.h5ad" if pool == ATLAS else f"pools/{pool}.h5ad"))


def alike(pool, rng):
    """Cells whose donors may be dealt together: those of one condition or of any, and of one run or of both."""
    adata = read(pool)
    everything = np.ones(adata.n_obs, bool)

    def split(column):
        return [(adata.obs[column] == value).to_numpy() for value in sorted(set(adata.obs[column]))]

    conditions = split("condition") if pool in TREATED else [*split("condition"), everything]
    runs = [*split("dataset"), everything] if pool in TWO_RUNS else [everything]
    choices = [condition & run for condition in conditions for run in runs]
    donors = np.array([adata.obs.loc[cells, "donor"].nunique() for cells in choices])
    weights = np.where(donors >= FEWEST_DONORS, donors, 0)
    return adata[choices[rng.choice(len(choices), p=weights / weights.sum())]]


def runs_of(pool, adata):
    """The donors of each run. A deal takes as many from one run as from the other."""
    if pool not in TWO_RUNS:
        return [sorted(set(adata.obs["donor"]))]
    return [sorted(set(donors)) for _, donors in adata.obs.groupby("dataset", observed=True)["donor"]]


def deal(pool, adata, sizes, rng):
    """A mapping that is good by construction. `sizes` counts the reference, control and case donors of each run."""
    parts = np.repeat(["reference", "healthy", "disease"], sizes)
    part_of = {}
    for donors in runs_of(pool, adata):
        part_of.update(zip(rng.choice(donors, len(parts), replace=False), parts, strict=True))
    dealt = adata[adata.obs["donor"].isin(part_of)].copy()
    part = dealt.obs["donor"].astype(str).map(part_of).to_numpy()
    in_query = part != "reference"
    dealt.obs["role"] = np.where(in_query, "query", "reference")
    dealt.obs["condition"] = np.where(in_query, part, "healthy")
    dealt.obs["dataset"] = np.where(in_query, "query", dealt.obs["dataset"].astype(str) if pool == ATLAS else pool)
    return with_before(dealt)


def with_before(adata):
    """Take the query as it is now, rotated, as its embedding from before the mapping."""
    adata.obsm["X_before"] = own_pca(adata.obsm["X_emb"], (adata.obs["role"] == "query").to_numpy())
    return adata
