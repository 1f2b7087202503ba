"""How donors differ in the real pools, beside the simulator's. `Scenario.lifelike` is fitted to this table.

Donors are compared within a k-means cluster, and only with donors of their own run and condition. Each figure is made
from two random halves of a donor's cells, which leaves out the noise of drawing few cells.
"""

import anndata
import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans2

from benchmarks.speed.bench import header, row
from benchmarks.verdicts.runs import real_folder
from mapqc_gate.simulate import Scenario

CLUSTERS, FEWEST_CELLS, FEWEST_DONORS = 8, 10, 4
SEQUENCED = ["melanoma", "ra", "stephenson"]  # their donors differ more than those of the protein panels
TITLES = {
    "shift": "Median donor's shift, in cell SDs",
    "directions": "Directions used",
    "sharing": "Shared by clusters",
    "oddness": "SD of log shift",
    "oddest": "Oddest donor over median",
    "composition": "SD of log abundance",
    "noise": "SD of log cell SD",
}


def _halves(points, cells):
    """For each half of each donor's cells in a cluster: their mean, in cell SDs, and the log of their own SD."""
    cells = cells[cells.groupby(["donor", "cluster"])["half"].transform("size") >= FEWEST_CELLS]
    cells = cells[cells.groupby(["peers", "cluster"])["donor"].transform("nunique") >= FEWEST_DONORS]
    grouped = points.loc[cells.index].groupby([cells[key] for key in ("half", "peers", "cluster", "donor")])
    variances = grouped.var().mean(axis=1)
    means = grouped.mean().div(np.sqrt(variances.groupby("cluster").transform("median")), axis=0)
    return _from_peers(means), _from_peers(np.log(variances.to_frame()) / 2)


def _from_peers(values):
    """Each donor's difference from the mean of its peers, scaled to have the variance of a donor."""
    peers = values.groupby(["half", "peers", "cluster"])
    sizes = peers.transform("size")
    return (values - peers.transform("mean")).mul(np.sqrt(sizes / (sizes - 1)), axis=0)


def _directions(first, second):
    """The participation ratio, tr(C)^2 / tr(C^2), of the shifts' covariance C."""
    products = first.to_numpy() @ second.to_numpy().T
    between_donors = (products * products.T)[~np.eye(len(products), dtype=bool)]
    return np.diag(products).mean() ** 2 / between_donors.mean()


def _sharing(first, second):
    within, across = [], []
    for donor, shifts in first.groupby("donor"):
        products = shifts.to_numpy() @ second.xs(donor, level="donor").to_numpy().T
        within.extend(np.diag(products))
        across.extend(products[~np.eye(len(products), dtype=bool)])
    return np.mean(across) / np.mean(within)


def _shared_sd(values):
    return np.sqrt(max((values.loc[0] * values.loc[1]).mean().item(), 0))


def measure(adata, seed=0):
    rng = np.random.default_rng(seed)
    obs = adata.obs.reset_index(drop=True)[["sample", "donor", "dataset", "condition"]].astype(str)
    points = pd.DataFrame(np.asarray(adata.obsm["X_emb"], float))
    obs["cluster"] = kmeans2(points.to_numpy(), CLUSTERS, iter=20, minit="++", seed=rng)[1]
    obs["peers"] = obs["dataset"] + " " + obs["condition"]
    cells = obs[obs["sample"] == obs.groupby("donor")["sample"].transform("first")].sample(frac=1, random_state=rng)
    cells["half"] = cells.groupby(["donor", "cluster"]).cumcount() % 2

    shifts, noise = _halves(points, cells)
    first, second = shifts.loc[0], shifts.loc[1]
    squares = (first * second).sum(axis=1).groupby("donor").mean()
    lengths = np.sqrt(squares[squares > 0])
    directions = [_directions(part, second.loc[part.index]) for _, part in first.groupby("cluster")]

    cells["half"] = rng.integers(2, size=len(cells))
    counts = pd.crosstab([cells["half"], cells["peers"], cells["donor"]], cells["cluster"]) + 0.5
    abundance = np.log(counts.div(counts.sum(axis=1), axis=0)).stack().to_frame()
    return {
        "shift": lengths.median(),
        "directions": np.median(directions),
        "sharing": _sharing(first, second),
        "oddness": np.log(lengths).std(),
        "oddest": lengths.max() / lengths.median(),
        "composition": _shared_sd(_from_peers(abundance)),
        "noise": _shared_sd(noise),
    }


def simulated(make, seeds):
    """The median over studies of the size of a usual pool."""
    sizes = {"datasets": 1, "reference_samples": 20, "reference_cells": 16_000}
    studies = (make(seed=seed, **sizes).build() for seed in seeds)
    return pd.DataFrame(measure(study[study.obs["role"] == "reference"]) for study in studies).median()


def report(first_seed, runs=10):
    paths = sorted((real_folder() / "pools").glob("*.h5ad"))
    table = pd.DataFrame({path.stem: measure(anndata.read_h5ad(path)) for path in paths}).T
    table.loc["**median of the scRNA-seq pools**"] = table.loc[SEQUENCED].median()
    seeds = range(first_seed, first_seed + runs)
    table.loc["`Scenario.lifelike()`"] = simulated(Scenario.lifelike, seeds)
    table.loc["`Scenario()`"] = simulated(Scenario, seeds)
    header("Donors", *TITLES.values())
    for name, figures in table.iterrows():
        row(name, *(f"{figures[key]:.2f}" for key in TITLES))
    return True
