"""The lung mapping, damaged in ways that have a known right verdict."""

import numpy as np

from mapqc_gate.demo import LUNG_COLUMNS


def _parts(adata):
    query = (adata.obs["r_or_q"] == "q").to_numpy()
    return query, query & (adata.obs["lung_condition"] == "Healthy").to_numpy()


def _direction(adata, rng):
    direction = rng.normal(size=adata.n_vars)
    return direction / np.linalg.norm(direction)


def controls_far_away(adata, rng):
    adata.X[_parts(adata)[1]] += 50 * _direction(adata, rng)


def largest_control_far_away(adata, rng):
    adata.X[(adata.obs["sample"] == "NML2_Lin").to_numpy()] += 50 * _direction(adata, rng)


def query_moved(adata, rng):
    adata.X[_parts(adata)[0]] += 1.5 * _direction(adata, rng)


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
    largest_control_far_away: "under-integrated",
    query_moved: "under-integrated",
    controls_flung_apart: "under-integrated",
    cases_made_of_controls: "over-integrated",
    noise: "over-integrated",
    query_scattered: "over-integrated",
}


def damaged(lung, damage, seed=0):
    adata = lung.copy()
    damage(adata, np.random.default_rng(seed))
    return adata
