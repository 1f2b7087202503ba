"""Ways to damage a mapping that has the simulator's column names. Each changes `X_emb` in place, and not `X_before`."""

import numpy as np
import pandas as pd


def in_query(adata):
    return (adata.obs["role"] == "query").to_numpy()


def in_cases(adata):
    return (adata.obs["condition"] != "healthy").to_numpy()


def of_type(adata, name):
    return in_query(adata) & (adata.obs["cell_type"] == name).to_numpy()


def common_types(adata):
    """The cell types of the controls, the most common first."""
    counts = adata.obs.loc[in_query(adata) & ~in_cases(adata), "cell_type"].value_counts()
    return [name for name in counts.index[counts > 0] if name != "undefined"]


def cell_sd(adata, cells):
    """The SD of these cells about their sample's mean, along an average dimension."""
    points = pd.DataFrame(adata.obsm["X_emb"][cells])
    samples = points.groupby(adata.obs["sample"].to_numpy()[cells])
    return float(np.sqrt(((points - samples.transform("mean")) ** 2).sum().mean() / (len(points) - samples.ngroups)))


def direction(dimensions, rng):
    vector = rng.normal(size=dimensions)
    return vector / np.linalg.norm(vector)


def move(adata, cells, length, rng):
    adata.obsm["X_emb"][cells] += length * direction(adata.obsm["X_emb"].shape[1], rng)


def type_sd(adata):
    """The SD of the query's cells in a usual cell type."""
    return float(np.median([cell_sd(adata, of_type(adata, name)) for name in common_types(adata)[:3]]))


def _two_main_types(adata):
    first, second = (of_type(adata, name) for name in common_types(adata)[:2])
    points, controls = adata.obsm["X_emb"], ~in_cases(adata)
    return first, second, points[second & controls].mean(axis=0) - points[first & controls].mean(axis=0)


def types_swapped(adata, rng):
    first, second, gap = _two_main_types(adata)
    adata.obsm["X_emb"][first] += gap
    adata.obsm["X_emb"][second] -= gap


def types_merged(adata, rng):
    _, second, gap = _two_main_types(adata)
    adata.obsm["X_emb"][second] -= gap


def types_collapsed(adata, rng):
    points = adata.obsm["X_emb"]
    for name in adata.obs.loc[in_query(adata), "cell_type"].unique():
        cells = of_type(adata, name)
        center = points[cells].mean(axis=0)
        points[cells] = center + (points[cells] - center) / 10


def cases_far_away(adata, rng):
    adata.obsm["X_emb"][in_cases(adata)] += 30 * max(type_sd(adata), 1)


def cases_recentered(adata, rng):
    _recenter(adata, [in_cases(adata)])


def samples_recentered(adata, rng):
    samples = adata.obs["sample"]
    _recenter(adata, [(samples == name).to_numpy() for name in samples[in_query(adata)].unique()])


def _recenter(adata, parts):
    """Put each part's mean on the controls' mean, in every cell type."""
    points = adata.obsm["X_emb"]
    for name in common_types(adata):
        cells = of_type(adata, name)
        center = points[cells & ~in_cases(adata)].mean(axis=0)
        for part in parts:
            if (cells & part).any():
                points[cells & part] += center - points[cells & part].mean(axis=0)


def is_usable(result, cell_type):
    return any(group.name == cell_type and group.status == "usable" for group in result.groups)
