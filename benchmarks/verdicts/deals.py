"""Random deals of real donors. They are good by construction, and their cases have no disease."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.speed.bench import header, row
from benchmarks.verdicts import pools
from benchmarks.verdicts.runs import INVALID, PASS, check, each, goal, outcome, rate, tally

SMALL = ("bcr", "wnvbm", "wnvcns")  # 8 donors or fewer allow few different deals, so these come up half as often
LARGE = tuple(pool for pool in pools.DEVELOPMENT + pools.HELD_OUT if pool not in SMALL)
POOLS = LARGE + SMALL + LARGE
ONE_CONTROL, NO_CASES = 0.05, 0.25  # the shares of such deals, where the pool leaves a choice
WITHOUT_BEFORE = 4  # every fourth deal is judged without the earlier embedding too


def random_sizes(runs, rng):
    """Donors from each run, which in all make a reference of 4 or more, 1 to 10 controls, and 0 or 2 to 10 cases."""
    available = min(map(len, runs))
    sizes = np.array([sizes for sizes in product(range(available + 1), repeat=3) if sum(sizes) <= available])
    reference, controls, cases = len(runs) * sizes.T
    allowed = (reference >= 4) & (controls >= 1) & (controls <= 10) & (cases != 1) & (cases <= 10)
    for feature, share in ((controls == 1, ONE_CONTROL), (cases == 0, NO_CASES)):
        narrowed = allowed & (feature == (rng.random() < share))
        if narrowed.any():
            allowed = narrowed
    return rng.choice(sizes[allowed])


def random_deal(seed):
    pool, rng = POOLS[seed % len(POOLS)], np.random.default_rng(seed)
    adata = pools.alike(pool, rng)
    return pool, pools.deal(pool, adata, random_sizes(pools.runs_of(pool, adata), rng), rng)


def judged(seed):
    pool, adata = random_deal(seed)
    donors = adata.obs.groupby(["role", "condition"], observed=True)["donor"].nunique()
    return outcome(check(adata, seed=seed)) | {
        "seed": seed,
        "pool": pool,
        "reference": donors["reference", "healthy"],
        "controls": donors["query", "healthy"],
        "cases": donors.get(("query", "disease"), 0),
        "without": check(adata, seed=seed, before=False).verdict.value if seed % WITHOUT_BEFORE == 0 else None,
    }


def report(first_seed, runs=450):
    table = each(judged, [(seed,) for seed in range(first_seed, first_seed + runs)])
    held_out, sham = table["pool"].isin(pools.HELD_OUT), table["cases"] > 0
    by_controls = pd.cut(table["controls"], [0, 1, 2, 4, 10], labels=["1", "2", "3 or 4", "5 to 10"])
    parts = [
        *table[~held_out].groupby("pool"),
        ("**development studies**", table[~held_out]),
        *table[held_out].groupby("pool"),
        ("**held-out studies**", table[held_out]),
        *((f"control donors: {size}", part) for size, part in table.groupby(by_controls, observed=True)),
        ("**all**", table),
    ]
    header("Deals", "Rejected", "Controls pass", "Sham disease claimed", "Mapping passes")
    for name, part in parts:
        claimed = part.loc[part["cases"] > 0, "claimed"]
        row(name, *map(rate, (part["rejected"], part["controls_pass"], claimed, part["verdict"] == PASS)))

    print(f"\nWithout `X_before`, with sham cases: {tally(table.loc[sham, 'without']) or 'no deals'}.", end=" ")
    print(f"With no cases: {tally(table.loc[~sham, 'without']) or 'no deals'}.\n")
    invalid = table["verdict"] == INVALID
    for run in table[table["rejected"] | table["claimed"] | invalid].itertuples():
        sizes, claim = (
            f"{run.reference}, {run.controls} and {run.cases} donors",
            ", disease claimed" if run.claimed else "",
        )
        print(f"- Seed {run.seed} ({run.pool}; {sizes}): {run.verdict}{claim}")
    return all(
        [
            goal("at most 2% are rejected or invalid.", (table["rejected"] | invalid).mean() <= 0.02),
            goal("the controls pass in at least 85%.", table["controls_pass"].mean() >= 0.85),
            goal("sham disease is claimed in at most 3%.", table.loc[sham, "claimed"].sum() <= 0.03 * sham.sum()),
        ]
    )
