"""The lung mapping, which its authors judge good: as it is, with less data, and damaged."""

from functools import cache
from itertools import cycle, product

import anndata
import numpy as np

from benchmarks.speed.bench import header, row
from benchmarks.verdicts import damage
from benchmarks.verdicts.pools import with_before
from benchmarks.verdicts.runs import NOT_REJECTED, PASS, check, count, each, goal, outcome, span, tally
from mapqc_gate.demo import LUNG_COLUMNS, fetch_lung

LABELS = ("ann_level_3", "ann_level_4", "leiden", None)
MAIN_TYPE, SMALL_TYPE = "Alveolar fibroblasts", "Adventitial fibroblasts"  # 59% and 4% of the controls


def _parts(adata):
    query = (adata.obs["r_or_q"] == "q").to_numpy()
    return query, query & (adata.obs["lung_condition"] == "Healthy").to_numpy()


def controls_far_away(adata, rng):
    adata.X[_parts(adata)[1]] += 50 * damage.direction(adata.n_vars, rng)


def largest_control_far_away(adata, rng):
    adata.X[(adata.obs["sample"] == "NML2_Lin").to_numpy()] += 50 * damage.direction(adata.n_vars, rng)


def query_moved(adata, rng):
    adata.X[_parts(adata)[0]] += 1.5 * damage.direction(adata.n_vars, rng)


def controls_flung_apart(adata, rng):
    flung = _parts(adata)[1] & (rng.random(adata.n_obs) < 0.3)
    adata.X[flung] += rng.normal(0, 10, (flung.sum(), adata.n_vars))


def cases_made_of_controls(adata, rng):
    query, control = _parts(adata)
    types = adata.obs[LUNG_COLUMNS["cell_type"]].to_numpy()
    for name in sorted(set(types[control])):
        cases = query & ~control & (types == name)
        donors = rng.choice(np.flatnonzero(control & (types == name)), cases.sum())
        adata.X[cases] = adata.X[donors] + rng.normal(0, 0.02, (cases.sum(), adata.n_vars))


def noise(adata, rng):
    adata.X[:] = rng.normal(size=adata.shape)


def query_scattered(adata, rng):
    query = _parts(adata)[0]
    around = rng.choice(np.flatnonzero(~query), query.sum())
    adata.X[query] = adata.X[around] + rng.normal(0, 0.05, (query.sum(), adata.n_vars))


DAMAGE = {
    controls_far_away: "under-integrated",
    largest_control_far_away: "inconclusive",  # it may be one odd donor
    query_moved: "under-integrated",
    controls_flung_apart: "under-integrated",
    cases_made_of_controls: "over-integrated",
    noise: "over-integrated",
    query_scattered: "over-integrated",
}


def damaged(lung, harm, seed=0):
    adata = lung.copy()
    harm(adata, np.random.default_rng(seed))
    return adata


def main_type_shifted(adata, rng):
    damage.move(adata, damage.of_type(adata, MAIN_TYPE), 6 * damage.type_sd(adata), rng)


def small_type_shifted(adata, rng):
    damage.move(adata, damage.of_type(adata, SMALL_TYPE), 5 * damage.type_sd(adata), rng)


SHIFTED = {main_type_shifted: MAIN_TYPE, small_type_shifted: SMALL_TYPE}
ALL_DAMAGE = [
    *DAMAGE,
    damage.cases_recentered,
    damage.samples_recentered,
    damage.types_swapped,
    damage.types_merged,
    damage.types_collapsed,
    damage.cases_far_away,
    *SHIFTED,
]


@cache
def read():
    return anndata.read_h5ad(fetch_lung())


def renamed(lung, labels="ann_level_4"):
    """A copy with the simulator's column names."""
    obs = lung.obs[["sample", "study", "donor_id"]].rename(columns={"study": "dataset", "donor_id": "donor"})
    obs["role"] = np.where(lung.obs["r_or_q"] == "q", "query", "reference")
    obs["condition"] = np.where(lung.obs["lung_condition"] == "Healthy", "healthy", "IPF")
    if labels:
        obs["cell_type"] = lung.obs[labels]
    return anndata.AnnData(obs=obs, obsm={"X_emb": np.array(lung.X)})


def whole(seed, labels, donor):
    result = check(renamed(read(), labels), seed=seed, donor=donor)
    return outcome(result) | {"name": f"{labels or 'no labels'}, {'with' if donor else 'without'} `--donor`"}


def thinned(seed, roles):
    adata = renamed(read())
    dropped = adata.obs["role"].isin(roles) & (np.random.default_rng(seed).random(adata.n_obs) >= 0.2)
    return outcome(check(adata[~dropped].copy(), seed=seed)) | {"name": f"a fifth of the {' and '.join(roles)}"}


def reductions():
    """For each way to leave out donors or samples: its row in the table, and the cells that stay."""
    obs = renamed(read()).obs
    query = obs["role"] == "query"
    for donor in sorted(set(obs.loc[query, "donor"])):
        yield f"less {donor}", obs["donor"] != donor
    for suffix in ("Lin", "All"):
        yield f"only `{suffix}` samples", ~query | obs["sample"].str.endswith(suffix)
    yield "on the atlas's largest study", query | (obs["dataset"] == "Meyer_2019")
    for donor in sorted(set(obs.loc[~query, "donor"])):
        yield "less a reference donor", obs["donor"] != donor


def reduced(seed, name, kept):
    return outcome(check(renamed(read())[kept].copy(), seed=seed)) | {"name": name}


def harmed(seed, harm, before):
    """With `before`, the undamaged query stands in for the earlier embedding."""
    adata = with_before(renamed(read()))
    if harm in DAMAGE:
        adata.obsm["X_emb"] = np.array(damaged(read(), harm, seed).X)
    else:
        harm(adata, np.random.default_rng(seed))
    result = check(adata, seed=seed, before=before)
    may_pass = harm is small_type_shifted  # the mapping may pass with that type set aside
    right = (may_pass or result.verdict != PASS) and not damage.is_usable(result, SHIFTED.get(harm))
    return outcome(result) | {"name": harm.__name__.replace("_", " "), "before": before, "right": right}


def _print(title, table):
    header(title, "Verdicts", "Disease claimed", "Control share")
    for name, part in table.groupby("name", sort=False):
        row(name, tally(part["verdict"]), count(part["claimed"]), span(part["share"]))


def report(first_seed, runs=50):
    seeds = range(first_seed, first_seed + runs)
    settings = cycle(product(LABELS, ("donor", None)))
    table = each(whole, [(seed, *next(settings)) for seed in seeds])
    _print("The whole mapping", table)
    met = [goal(f"it passes on every seed: {count(table['verdict'] == PASS)}.\n", (table["verdict"] == PASS).all())]

    table = each(thinned, product(seeds[:5], (["query"], ["query", "reference"])))
    _print("Thinned", table)
    met.append(goal("it passes thinned to a fifth.\n", (table["verdict"] == PASS).all()))

    table = each(reduced, [(seed, *reduction) for seed, reduction in zip(seeds, reductions(), strict=False)])
    _print("With less", table)
    met.append(goal("it is never rejected.\n", table["verdict"].isin(NOT_REJECTED).all()))

    table = each(harmed, list(product(seeds[:2], ALL_DAMAGE, (False, True)))[: 2 * runs])
    header("Damage", "Verdicts", "With `X_before`", "Right", "Control share")
    for name, part in table.groupby("name", sort=False):
        verdicts = (tally(part.loc[part["before"] == before, "verdict"]) for before in (False, True))
        row(name, *verdicts, count(part["right"]), span(part["share"]))
    text = "no damaged form passes, but for the small type shifted; and no shifted type is `usable`."
    return all([*met, goal(text, table["right"].all())])
