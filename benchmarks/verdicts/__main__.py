"""How often the verdict is right, and how much it depends on the seed. This measures no time."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import mapqc_gate
from benchmarks.speed.bench import header, row
from benchmarks.verdicts.cases import KINDS, Case, background, clear_case, normal_distance, with_state
from benchmarks.verdicts.lung import DAMAGE, damaged
from benchmarks.verdicts.printed import printed_verdict
from mapqc_gate.demo import LUNG_COLUMNS, fetch_lung
from mapqc_gate.simulate import Scenario

FIRST_SEED = 2_000_000  # the rules were developed, and are tested, on seeds below this
PICTURE = Path(__file__).parents[2] / "docs" / "images" / "detection.png"
STRENGTHS = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def each(function, items):
    with ProcessPoolExecutor() as pool:
        return pd.DataFrame(pool.map(function, items))


def excess(result):
    return max((label.best.excess for label in result.case.labels if label.best), default=np.nan)


def judged(case):
    result = case.check()
    return {"kind": case.kind, "seed": case.scenario.seed, "ours": result.verdict.value, "excess": excess(result)}


def both_gates(case):
    adata = case.data()
    return {"kind": case.kind, "ours": case.check(adata).verdict.value, "printed": printed_verdict(adata)}


def clear():
    runs = each(judged, [clear_case(FIRST_SEED + number) for number in range(1000)])
    runs["right"] = runs["kind"].map(KINDS)
    header("Mapping", "Right verdict", "Runs", "Right", "False passes")
    for kind, part in [*runs.groupby("kind", sort=False), ("all", runs)]:
        wrong = part[part["ours"] != part["right"]]
        row(kind, KINDS.get(kind, ""), len(part), len(part) - len(wrong), (wrong["ours"] == "pass").sum())
    chance = runs.loc[runs["kind"].isin(["state erased", "one odd donor"]), "excess"]
    print(f"\nCase excess by chance: 99th percentile {chance.quantile(0.99):.1%}, largest {chance.max():.1%}.")
    for miss in runs[runs["ours"] != runs["right"]].itertuples():
        print(f"\nMiss: seed {miss.seed} ({miss.kind}) gave {miss.ours}.")


def graded(effect, strength, seed):
    scenario, labels = background(seed, largest=30_000)
    length = strength * normal_distance(scenario)
    if effect == "batch":
        return Case(effect, replace(scenario, batch_effect=length, case_samples=0), labels)
    return Case(effect, with_state(scenario, length, 1, np.random.default_rng(seed)), labels)


def detection():
    from matplotlib.figure import Figure

    grid = list(product(("batch", "case"), STRENGTHS, range(2 * FIRST_SEED, 2 * FIRST_SEED + 10)))
    runs = each(both_gates, [graded(*point) for point in grid]).assign(strength=[point[1] for point in grid])
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    header("Detected, by effect size", *map(str, STRENGTHS))
    panels = {
        "batch": ("under-integrated", "Batch effect: rejected"),
        "case": ("pass", "State in one cell type: passed"),
    }
    for axes, (effect, (found, title)) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for gate, label, style in (("ours", "mapqc-gate", "o-"), ("printed", "printed percentages", "s--")):
            part = runs[runs["kind"] == effect]
            rate = (part[gate] == found).groupby(part["strength"]).mean()
            axes.plot(rate.index, 100 * rate, style, label=label)
            row(f"{title} ({label})", *(f"{value:.0%}" for value in rate))
        axes.set(title=title, xlabel="Effect size, in units of the reference's own variation")
    figure.axes[0].set_ylabel("% of mappings")
    figure.axes[0].legend(frameon=False)
    figure.savefig(PICTURE, dpi=110)


@cache
def lung_data():
    return anndata.read_h5ad(fetch_lung())


def lung_seed(job):
    seed, donor = job
    result = mapqc_gate.check(lung_data(), **LUNG_COLUMNS, donor=donor, seed=seed, threads=1)
    return {
        "donor": bool(donor),
        "passed": result.verdict == "pass",
        "named": "Pericytes" in result.summary,
        "share": result.control.distant_share,
        "excess": excess(result),
        "neighborhoods": result.provenance.parameters.n_neighborhoods,
    }


def lung_damage(job):
    result = mapqc_gate.check(damaged(lung_data(), *job), **LUNG_COLUMNS, threads=1)
    return {"damage": job[0].__name__, "right": result.verdict == DAMAGE[job[0]], "share": result.control.distant_share}


def span(shares):
    return f"{shares.min():.1%} to {shares.max():.1%}"


def lung():
    header("Lung mapping", "Passes", "Names pericytes", "Control share", "Case excess", "Median neighborhoods")
    for donor, part in each(lung_seed, product(range(FIRST_SEED + 50, FIRST_SEED + 100), (None, "donor_id"))).groupby(
        "donor"
    ):
        counts = (f"{part[column].sum()} of {len(part)}" for column in ("passed", "named"))
        row(
            "with --donor" if donor else "without --donor",
            *counts,
            span(part["share"]),
            span(part["excess"]),
            part["neighborhoods"].median(),
        )


def damage():
    header("Damage", "Right verdict", "Control share")
    for name, part in each(lung_damage, product(DAMAGE, range(FIRST_SEED, FIRST_SEED + 3))).groupby(
        "damage", sort=False
    ):
        row(name.replace("_", " "), f"{part['right'].sum()} of {len(part)}", span(part["share"]))


def three_seeds(case):
    adata = case.data()
    verdicts = {case.check(adata, seed).verdict.value for seed in range(3)}
    return {"kind": case.kind, "verdicts": " and ".join(sorted(verdicts))}


def sweep():
    base = Scenario(reference_cells=8000, query_cells=3000, dimensions=10, cell_types=5)
    cases = []
    for seed, step in product(range(3 * FIRST_SEED, 3 * FIRST_SEED + 4), np.linspace(0, 1, 12)):
        cases.append(Case("batch effect", replace(base, seed=seed, batch_effect=1 + step), "both"))
        cases.append(Case("case effect", replace(base, seed=seed, case_effect=1 + 2 * step), "both"))
    header("Swept across the limit", "Verdicts over three seeds", "Inputs")
    for (kind, verdicts), inputs in each(three_seeds, cases).value_counts().sort_index().items():
        row(kind, verdicts, inputs)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (clear, detection, lung, damage, sweep)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    for name in parser.parse_args().parts or parts:
        parts[name]()
        print(flush=True)
