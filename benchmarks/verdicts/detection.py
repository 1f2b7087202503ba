"""How often an effect that is planted in a deal of real donors is found, by its size and by the number of donors."""

from itertools import product
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2

from benchmarks.speed.bench import header, row
from benchmarks.verdicts import damage, pools
from benchmarks.verdicts.runs import UNDER, check, each, outcome

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "detection.png"
POOLS = ("adt", "kotliarov", "melanoma", "ra", "stephenson")  # those with 20 donors or more in one run
REFERENCE_DONORS, CLUSTERS = 8, 8
SIZES, USUAL_SIZE = (0, 1, 2, 3, 4, 6, 9), 4  # in cell SDs
DONORS, USUAL_DONORS = (2, 3, 4, 6), 4  # in each condition
BATCH = "Batch effect: rejected"
DISEASES = {"Disease in one cluster: claimed": 1, "Disease in a third of one: claimed": 1 / 3}


def planted(effect, size, donors, seed):
    pool, rng = POOLS[seed % len(POOLS)], np.random.default_rng(seed)
    adata = pools.deal(pool, pools.read(pool), (REFERENCE_DONORS, donors, 0 if effect == BATCH else donors), rng)
    clusters = kmeans2(adata.obsm["X_emb"].astype(float), CLUSTERS, iter=20, minit="++", seed=rng)[1]
    # The cluster of a random query cell, so a cluster is chosen as often as it is common.
    cluster = clusters == rng.choice(clusters[damage.in_query(adata)])
    if effect == BATCH:
        cells = damage.in_query(adata)
    else:
        cells = cluster & damage.in_cases(adata) & (rng.random(adata.n_obs) < DISEASES[effect])
    damage.move(adata, cells, size * damage.cell_sd(adata, cluster), rng)
    return pools.with_before(adata)


def judged(effect, size, donors, seed):
    seen = outcome(check(planted(effect, size, donors, seed), seed=seed))
    found = seen["verdict"] == UNDER if effect == BATCH else seen["claimed"]
    return {"effect": effect, "size": size, "donors": donors, "found": found}


def draw(panels):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    for axes, (title, rates) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for (effect, found), style in zip(rates.iterrows(), ("o-", "s--", "^:"), strict=True):
            axes.plot(found.index, 100 * found, style, label=effect)
        axes.set(xlabel=title, xticks=rates.columns, ylim=(-3, 103))
    figure.axes[0].set_ylabel("% of mappings")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(PICTURE, dpi=110)


def report(first_seed, runs=10):
    """A run is one mapping at each point of the picture."""
    points = sorted({*product(SIZES, [USUAL_DONORS]), *product([USUAL_SIZE], DONORS)})
    jobs = product([BATCH, *DISEASES], points, range(first_seed, first_seed + runs))
    table = each(judged, [(effect, *point, seed) for effect, point, seed in jobs])
    by_size = table[table["donors"] == USUAL_DONORS].pivot_table("found", "effect", "size")
    by_donors = table[table["size"] == USUAL_SIZE].pivot_table("found", "effect", "donors")
    panels = {
        f"Effect in cell SDs, with {USUAL_DONORS} donors a condition": by_size,
        f"Donors a condition, at {USUAL_SIZE} cell SDs": by_donors,
    }
    for title, rates in panels.items():
        header(title, *map(str, rates.columns))
        for effect, found in rates.iterrows():
            row(effect, *(f"{share:.0%}" for share in found))
        print()
    draw(panels)
    print(f"Mappings a point: {runs}. Drawn to docs/images/{PICTURE.name}.")
    return True
