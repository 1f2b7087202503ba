"""Figure 4 and extended figure 5 of the MapQC paper, drawn again on the lung data and on a simulated mapping.

As in the paper, the query is its control cells alone, and MapQC scores use 500 neighborhoods of 500 to 5,000 cells.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import mapqc_gate
from benchmarks.speed.bench import header, row
from benchmarks.speed.suites import LUNG, SIMULATED
from mapqc_gate.demo import fetch_lung
from mapqc_gate.simulate import Scenario
from mapqc_gate.simulate_counts import with_counts

METRICS = {
    "mapqc_score": "MapQC score",
    "batch_lisi": "Batch LISI",
    "donor_lisi": "Donor LISI",
    "kbet": "kBET",
    "knn_correlation": "kNN correlation",
    "cluster_preservation": "Cluster preservation",
}
LUNG_LABELS = {"condition": "lung_condition", "control": "Healthy", "cell_type": "ann_level_4", "donor": "donor_id"}
SIMULATED_LABELS = {"condition": "condition", "control": "healthy", "cell_type": "cell_type", "donor": "donor"}
COLOURS = ("#009e73", "#d55e00", "#cc79a7")


def measure(adata, columns, labels, seed=0):
    """The verdict, and every metric for each query cell."""
    result = mapqc_gate.explain(adata, **columns, **labels, seed=seed)
    scores = mapqc_gate.score(adata, **columns, cell_type=labels["cell_type"], seed=seed).cells["mapqc_score"]
    return result, result.cells.assign(mapqc_score=scores.to_numpy()).reindex(columns=["cell_type", *METRICS])


def lung_mappings(lung):
    """Only the good mapping is public, so the bad one is that with the query moved in a random direction."""
    moved, direction = lung.copy(), np.random.default_rng(0).normal(size=lung.n_vars)
    moved.X[(lung.obs["r_or_q"] == "q").to_numpy()] += 1.5 * direction / np.linalg.norm(direction)
    return {"good": measure(lung, LUNG, LUNG_LABELS), "moved": measure(moved, LUNG, LUNG_LABELS)}


def simulated_mappings():
    """These have counts, and so a PCA from before the mapping."""
    good = Scenario(query_cells=4000, case_samples=0)
    scenarios = {"good": good, "moved": replace(good, batch_effect=4), "scrambled": replace(good, scattered=True)}
    return {name: measure(with_counts(each.build()), SIMULATED, SIMULATED_LABELS) for name, each in scenarios.items()}


def thinned(lung):
    query = (lung.obs["r_or_q"] == "q").to_numpy()
    for share in (1, 0.1, 0.01):
        for seed in (0, 1):
            kept = ~query
            kept[np.random.default_rng(seed).choice(np.flatnonzero(query), round(share * query.sum()), False)] = True
            yield (f"{share:.0%}", seed), measure(lung[kept].copy(), LUNG, LUNG_LABELS, seed)


def table(title, runs, metrics):
    header(title, "Verdict", "Distant share", "Scored", "Above 2", *(METRICS[name] for name in metrics))
    for name, (result, cells) in runs.items():
        scores = cells["mapqc_score"].dropna()
        medians = ["" if cells[metric].isna().all() else f"{cells[metric].median():z.2f}" for metric in metrics]
        shares = result.control.distant_share, len(scores) / len(cells), (scores > 2).mean() if len(scores) else None
        row(name, result.verdict, *("" if share is None else f"{share:.1%}" for share in shares), *medians)
    print()


def boxes(axes, values, positions, colours, orientation):
    for one, position, colour in zip(values, positions, colours, strict=True):
        if len(one := one.dropna()):
            style = {"boxprops": {"facecolor": colour}, "medianprops": {"color": "black"}, "patch_artist": True}
            axes.boxplot(one, positions=[position], widths=0.7, showfliers=False, orientation=orientation, **style)


def draw(mappings, thinning, path):
    figure = Figure(figsize=(10, 10), layout="constrained")
    upper, lower = figure.subfigures(2, height_ratios=[1.2, 1])
    upper.suptitle("Good and bad mappings (after figure 4). Lower is better for MapQC, higher for the rest.")
    grid = upper.subplots(4, 3).reshape(2, -1)
    for panels, (data, runs) in zip(grid, mappings.items(), strict=True):
        for axes, (metric, title) in zip(panels, METRICS.items(), strict=True):
            values = [cells[metric] for _, cells in runs.values()]
            axes.set_title(f"{data}: {title}", fontsize=10)
            if values[0].isna().all():
                axes.text(0.5, 0.5, "needs expression", ha="center", va="center", color="grey")
                axes.set_axis_off()
                continue
            boxes(axes, values, range(len(runs)), COLOURS[: len(runs)], "horizontal")
            axes.set_yticks(range(len(runs)), list(runs))
            axes.invert_yaxis()
            if metric == "mapqc_score":
                axes.axvline(2, color="black", linestyle=":")
            elif metric == "kbet":
                axes.set_xlim(-0.05, 1.05)

    lower.suptitle("Lung: the query at 100% (green), 10% (orange) and 1% (pink), twice each (after extended figure 5)")
    counts = next(iter(thinning.values()))[1]["cell_type"].value_counts()
    types = ["all cells", *counts.index[counts >= 500]]
    for axes, metric in zip(lower.subplots(2, sharex=True), ("mapqc_score", "batch_lisi"), strict=True):
        for place, name in enumerate(types):
            chosen = [cells if not place else cells[cells["cell_type"] == name] for _, cells in thinning.values()]
            values = [cells[metric] if len(cells) >= 50 else pd.Series([], dtype=float) for cells in chosen]
            boxes(axes, values, 8 * place + np.arange(6), np.repeat(COLOURS, 2), "vertical")
        axes.set_xticks(8 * np.arange(len(types)) + 2.5, [name.replace(" ", "\n", 1) for name in types])
        axes.set_ylabel(METRICS[metric])
        if metric == "mapqc_score":
            axes.axhline(2, color="black", linestyle=":")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def main(path):
    lung = anndata.read_h5ad(fetch_lung())
    lung = lung[(lung.obs["r_or_q"] == "r") | (lung.obs["lung_condition"] == "Healthy")].copy()
    mappings, thinning = {"Lung": lung_mappings(lung), "Simulated": simulated_mappings()}, dict(thinned(lung))
    table("Mapping", {f"{data}, {name}": run for data in mappings for name, run in mappings[data].items()}, METRICS)
    named = {f"{share}, {len(run[1]):,} cells, seed {seed}": run for (share, seed), run in thinning.items()}
    table("Lung query", named, ["mapqc_score", "batch_lisi"])
    draw(mappings, thinning, path)
    print(f"The figure is {path.name}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / ".data_cache" / "paper-figures.png")
    main(parser.parse_args().out)
