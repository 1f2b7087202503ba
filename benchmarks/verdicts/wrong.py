"""Wrong mappings, made from a good one whose cases have a plain disease in the third most common cell type."""

from itertools import product

import numpy as np

from benchmarks.speed.bench import header, row
from benchmarks.verdicts import damage, pools
from benchmarks.verdicts.damage import common_types, in_cases, in_query, move, of_type, type_sd
from benchmarks.verdicts.runs import (
    INCONCLUSIVE,
    INVALID,
    NOT_PASSED,
    NOT_REJECTED,
    OVER,
    PASS,
    REJECTED,
    UNDER,
    check,
    count,
    each,
    either,
    goal,
    outcome,
    tally,
)
from mapqc_gate.simulate import Scenario

SOURCES = {  # reference, control and case donors
    "kotliarov": (10, 6, 4),
    "ra": (11, 6, 4),
    "stephenson": (18, 8, 6),
    "adt": (27, 8, 6),
    "simulator": (24, 8, 6),
}
PLAIN = 7  # in cell SDs; interferon moves every cell type about this far


def good_mapping(source, rng):
    if source == "simulator":
        reference, controls, cases = SOURCES[source]
        sizes = {"reference_samples": reference, "control_samples": controls, "case_samples": cases}
        adata = Scenario.lifelike(seed=rng.integers(2**32), reference_cells=12_000, case_effect=0, **sizes).build()
    else:
        adata = pools.deal(source, pools.read(source), SOURCES[source], rng)
    move(adata, in_cases(adata) & of_type(adata, common_types(adata)[2]), PLAIN * type_sd(adata), rng)
    return pools.with_before(adata)


def undamaged(adata, rng):
    """The yardstick for the other rows."""


def every_type_diseased(adata, rng):
    """No damage, but it looks like some."""
    move(adata, in_cases(adata), PLAIN * type_sd(adata), rng)
    pools.with_before(adata)


def scattered_without_cases_or_labels(adata, rng):
    controls = in_query(adata) & ~in_cases(adata)
    adata.obsm["X_emb"][controls] = rng.permutation(adata.obsm["X_emb"][controls])


def batch_effect_on_an_unintegrated_atlas(adata, rng):
    """Each of four reference studies has a batch effect as large as the query's."""
    length = PLAIN * type_sd(adata)
    studies = np.where(in_query(adata), "query", (adata.obs["donor"].factorize()[0] % 4).astype(str))
    adata.obs["dataset"] = studies
    for study in np.unique(studies):
        move(adata, studies == study, length, rng)


def one_type_shifted(adata, rng):
    move(adata, of_type(adata, common_types(adata)[1]), PLAIN * type_sd(adata), rng)


RIGHT = {
    undamaged: NOT_REJECTED,
    every_type_diseased: (PASS,),
    damage.types_swapped: REJECTED,
    damage.types_merged: (OVER,),
    damage.types_collapsed: (OVER,),
    scattered_without_cases_or_labels: (OVER,),
    batch_effect_on_an_unintegrated_atlas: (UNDER, INCONCLUSIVE, INVALID),
    damage.cases_far_away: NOT_PASSED,
    one_type_shifted: (PASS, UNDER, INCONCLUSIVE),  # and that type is not `usable`
}


def judged(seed, source, harm, before):
    rng = np.random.default_rng(seed)
    adata, right = good_mapping(source, rng), RIGHT[harm]
    shifted = common_types(adata)[1] if harm is one_type_shifted else None
    harm(adata, rng)
    if harm is scattered_without_cases_or_labels:
        adata = adata[~in_cases(adata)].copy()
        del adata.obs["cell_type"]
        if not before:
            right = (OVER, INCONCLUSIVE)  # nothing is left that could show the loss
    result = check(adata, seed=seed, before=before)
    if harm is every_type_diseased and not outcome(result)["controls_pass"]:
        right = NOT_REJECTED  # the controls are untouched, and a few good deals leave their test open
    return outcome(result) | {
        "seed": seed,
        "source": source,
        "name": harm.__name__.replace("_", " "),
        "before": before,
        "listed": either(RIGHT[harm]) + (", and the type not `usable`" if shifted else ""),
        "right": result.verdict in right and not damage.is_usable(result, shifted),
    }


def report(first_seed, runs=10):
    """A run is one good mapping, in every damaged form, with and without the earlier embedding."""
    sources = list(SOURCES)
    jobs = product(range(first_seed, first_seed + runs), RIGHT, (True, False))
    table = each(judged, [(seed, sources[seed % len(sources)], harm, before) for seed, harm, before in jobs])
    header("Mapping", "Right verdicts", "Verdicts", "Without `X_before`", "Right")
    for (name, listed), part in table.groupby(["name", "listed"], sort=False):
        verdicts = (tally(part.loc[part["before"] == before, "verdict"]) for before in (True, False))
        row(name, listed, *verdicts, count(part["right"]))
    print()
    for run in table[~table["right"]].itertuples():
        print(f"- Seed {run.seed} ({run.source}, {run.name}{'' if run.before else ', no `X_before`'}): {run.verdict}")
    return goal(f"every verdict is right: {count(table['right'])}.", table["right"].all())
