"""The second opinions of a mapping, and the checks that a policy makes of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd

from mapqc_gate.data.expression import Expression, principal_components
from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.engine.arrays import Bools, Floats, Ints
from mapqc_gate.explanation.metrics import DONOR_K, Space, Spaces, cluster_preservation, preservation
from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.explanation import Replicates, SecondOpinion, Spread
from mapqc_gate.models.findings import Finding, Severity
from mapqc_gate.models.policy import Opinion, Policy

if TYPE_CHECKING:
    from mapqc_gate.inputs.prepare import Prepared

OPINIONS: tuple[Opinion, ...] = get_args(Opinion)
PRESERVATION: tuple[Opinion, ...] = ("knn-correlation", "cluster-preservation")
"""These are judged on every query cell. The rest measure mixing, which is expected of the controls alone."""
_SEARCHED: dict[Opinion, set[Space]] = {
    "batch-lisi": {"joint"},
    "kbet": {"joint"},
    "donor-lisi": {"query"},
    "knn-correlation": {"before"},
    "cluster-preservation": {"before", "query"},
}
_MIX_BETTER = "Map again with a finer batch covariate, such as the sample, and with all of the reference's genes."
_KEEP_MORE = "The mapping has lost the query's own structure. Map again with weaker batch correction."
_NAME_BEFORE = (
    "Name the query's own embedding from before the mapping, such as X_pca, with --embedding-before "
    "(`embedding_before` in a manifest), or give its counts, in the data file or with --expression."
)


@dataclass(frozen=True, eq=False)
class CellValues:
    """A second opinion, before it is summarised."""

    name: Opinion
    values: Floats | None
    """A value a query cell; None if it could not be computed."""
    note: str
    fix: str | None = None

    def median(self, rows: Ints) -> float:
        assert self.values is not None
        return float(np.median(self.values[rows]))


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterValues(CellValues):
    """Cluster preservation, whose median is over clusters."""

    gain: Floats
    clusters: Ints

    def median(self, rows: Ints) -> float:
        return cluster_preservation(self.gain[rows], self.clusters[rows])


def limited_checks(prepared: Prepared, threads: int | None = None) -> list[Check]:
    """A check for each opinion that the policy limits. No other is computed."""
    mapping, limited = prepared.mapping, prepared.policy.second_opinions
    if mapping is None or not limited:
        return []
    needed = mapping.before is None and any(name in limited for name in PRESERVATION)
    expression = prepared.expression.read_if_usable() if needed and prepared.expression else None
    return checks(measure(mapping, limited, expression, threads), mapping.query, prepared.policy)


def checks(opinions: list[CellValues], query: Cells, policy: Policy) -> list[Check]:
    control, limits = query.control[query.sample], policy.second_opinions
    return [_check(opinion, control, limits[opinion.name]) for opinion in opinions if opinion.name in limits]


def measure(
    mapping: MappedQuery,
    names: Collection[Opinion],
    expression: Expression | Finding | None,
    threads: int | None = None,
) -> list[CellValues]:
    """The named opinions, in the order they are shown. `expression` may be the finding that says why there is none."""
    if len(mapping.query) < DONOR_K:
        note, fix = f"The query has fewer than {DONOR_K} cells.", "Submit more cells."
        return [CellValues(name, None, note, fix) for name in OPINIONS if name in names]
    donor, replicates = donors(mapping.query)
    spaces = Spaces(mapping.reference.embedding, mapping.query.embedding, donor, threads)
    measured: list[CellValues] = []
    if any(name in names for name in PRESERVATION):  # first, so that its PCA shares the cores with the gene test
        measured += _preservation(spaces, mapping, names, expression)
    if "batch-lisi" in names or "kbet" in names:
        measured += _batch_mixing(spaces)
    if "donor-lisi" in names:
        measured.append(_donor_mixing(spaces, replicates))
    by_name = {one.name: _with_search_noted(one, spaces) for one in measured}
    return [by_name[name] for name in OPINIONS if name in names]


def _with_search_noted(measured: CellValues, spaces: Spaces) -> CellValues:
    if measured.values is None or not _SEARCHED[measured.name] & spaces.approximate:
        return measured
    return replace(measured, note=f"{measured.note} So many cells overlap that their neighbors are approximate.")


def donors(query: Cells) -> tuple[Ints, Replicates]:
    """A code for each cell's donor, and the word for them. A sample without a donor stands for one."""
    return query.donor[query.sample], "donors" if query.samples["donor"].notna().any() else "samples"


def summary(measured: CellValues, cells: pd.DataFrame) -> SecondOpinion:
    """`cells` is a result's table of cells."""
    values, control = measured.values, cells["control"].to_numpy(bool)
    if values is None:
        return SecondOpinion(name=measured.name, note=measured.note, fix=measured.fix)
    judged = _judged(measured, control)
    by_type = pd.Series(judged).groupby(cells["cell_type"].array[judged], observed=True)
    return SecondOpinion(
        name=measured.name,
        median=measured.median(judged),
        control=_spread(values[control]),
        case=_spread(values[~control]),
        by_group={str(name): measured.median(rows.to_numpy()) for name, rows in by_type},
        note=measured.note,
    )


def _judged(measured: CellValues, control: Bools) -> Ints:
    return np.arange(len(control)) if measured.name in PRESERVATION else np.flatnonzero(control)


def _spread(values: Floats) -> Spread | None:
    if not len(values):
        return None
    percentiles = tuple(np.percentile(values, [5, 25, 50, 75, 95]).tolist())
    return Spread(cells=len(values), mean=float(values.mean()), percentiles=percentiles)


def _check(measured: CellValues, control: Bools, limit: float) -> Check:
    name = CheckName(measured.name)
    if measured.values is None:
        message = f"The policy sets a limit on it, and it could not be computed. {measured.note}"
        return Check(
            name=name, status=Status.INCONCLUSIVE, message=message, fix=measured.fix, limit=limit, percent=False
        )
    over, advice = ("query cells", _KEEP_MORE) if measured.name in PRESERVATION else ("control cells", _MIX_BETTER)
    if isinstance(measured, ClusterValues):
        over = "clusters"
    median = measured.median(_judged(measured, control))
    status, fix = (Status.PASSED, None) if median >= limit else (Status.FAILED, advice)
    message = f"The median over {over} is {median:.3g}, and the policy asks for at least {limit:g}."
    return Check(name=name, status=status, message=message, fix=fix, value=median, limit=limit, percent=False)


def _batch_mixing(spaces: Spaces) -> list[CellValues]:
    lisi, kbet = spaces.batch_mixing
    sizes = np.array([len(spaces.reference), len(spaces.query)])
    even = 1 / np.square(sizes / sizes.sum()).sum() - 1
    share = f"The query is {sizes[1] / sizes.sum():.1%} of all cells"
    return [
        CellValues("batch-lisi", lisi, f"{share}, so even mixing would give about {even:.2f}."),
        CellValues("kbet", kbet, f"{share}. A p-value below 0.05 means another share among a cell's neighbors."),
    ]


def _donor_mixing(spaces: Spaces, replicates: Replicates) -> CellValues:
    sizes = np.bincount(spaces.donor)
    if len(sizes) < 2:
        return CellValues("donor-lisi", None, "The query has one donor.", "Submit samples from two or more donors.")
    stand_in = ", which stand in for donors" if replicates == "samples" else ""
    return CellValues("donor-lisi", spaces.donor_lisi, f"It has {len(sizes)} {replicates}{stand_in}.")


def _preservation(
    spaces: Spaces, mapping: MappedQuery, names: Collection[Opinion], expression: Expression | Finding | None
) -> Iterator[CellValues]:
    if mapping.before is not None:
        before, against = mapping.before, "Against the query's embedding from before the mapping."
    elif isinstance(expression, Expression):
        before, against = principal_components(expression), "Against a PCA of the query's expression."
    else:
        problem = "It needs an embedding from before the mapping, or expression."
        if expression and expression.severity is not Severity.INFO:
            problem += f" {expression.message}"
        yield from (CellValues(name, None, problem, _NAME_BEFORE) for name in PRESERVATION)
        return

    correlation, nearest = spaces.neighbors_before(before, correlate="knn-correlation" in names)
    yield CellValues("knn-correlation", correlation, against)
    if "cluster-preservation" in names:
        clusters = spaces.clusters(before)
        if clusters.max() > 0:
            gain = spaces.entropy_gain(clusters, nearest)
            note = f"{against} The median is over its {clusters.max() + 1} clusters there."
            yield ClusterValues("cluster-preservation", preservation(gain), note, gain=gain, clusters=clusters)
        else:  # one cluster is kept by any mapping
            fix = "Limit knn-correlation in its place, or name an earlier embedding in which cell types differ."
            yield CellValues("cluster-preservation", None, "Before the mapping the query is one cluster.", fix)
