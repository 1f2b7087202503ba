"""Real mappings, whose right verdicts follow from how they were made."""

import anndata
import pandas as pd

from benchmarks.speed.bench import header, row
from benchmarks.verdicts.runs import check, count, each, either, goal, outcome, real_folder, span


def right_verdicts():
    listed = pd.read_csv(real_folder() / "mappings.csv")
    return {name: tuple(right.split("|")) for name, right in zip(listed["mapping"], listed["right"], strict=True)}


def read(name):
    return anndata.read_h5ad(real_folder() / "mappings" / f"{name}.h5ad")


def is_right(name, seen):
    """A sham mapping has no disease, so none may be claimed."""
    return seen["verdict"] in right_verdicts()[name] and not (name.endswith("-sham") and seen["claimed"])


def judged(name, seed):
    adata = read(name)
    plain = outcome(check(adata, seed=seed))
    return plain | {
        "name": name,
        "right": is_right(name, plain),
        "without": check(adata, seed=seed, before=False).verdict.value,
    }


def report(first_seed, runs=None):
    rights = right_verdicts()
    table = each(judged, [(name, first_seed) for name in list(rights)[:runs]])
    header("Mapping", "Right", "Verdict", "Control share", "Disease claimed", "Without `X_before`")
    for run in table.itertuples():
        row(
            run.name,
            either(rights[run.name]),
            run.verdict if run.right else f"**{run.verdict}**",
            span(pd.Series([run.share])),
            "yes" if run.claimed else "no",
            run.without,
        )
    return goal(f"every verdict is right: {count(table['right'])}.", table["right"].all())
