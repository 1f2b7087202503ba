"""Lost biology: noise mixes with anything, so does the query still have its own structure?"""

from dataclasses import dataclass

import numpy as np

from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly, ratio, squared_distances
from mapqc_gate.models.checks import Check, CheckName, Status, Verdict
from mapqc_gate.models.policy import Policy
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict import constants
from mapqc_gate.verdict.case import NAME_BEFORE
from mapqc_gate.verdict.cell_types import label_agreement
from mapqc_gate.verdict.regions import reduced

_CHECK_ROWS = "Check that this is the mapped embedding, and that its rows are in the same order as the cells."


@dataclass(frozen=True, eq=False)
class KeptStructure:
    """For some query cells, how many of their neighbors are *strangers*: from a cluster that was apart from their own.

    Neighbors come from the cell's own sample, so removing what differs between samples loses nothing.
    """

    rows: Ints
    cluster: Ints
    before: Floats
    after: Floats
    by_chance: Floats
    overlaid: Bools
    """By cluster: whether it now lies within a standard deviation of a cluster which was apart from it."""

    @classmethod
    def of(cls, query: Cells, before: Floats, after: Floats) -> "KeptStructure":
        order = order_of(query)
        largest = np.argsort(-np.bincount(query.sample), kind="stable")[: constants.STRUCTURE_SAMPLES]
        samples = [order[query.sample[order] == sample] for sample in largest]
        samples = [rows[evenly(len(rows), constants.STRUCTURE_CELLS)] for rows in samples]
        rows = np.concatenate(samples)
        earlier, later = reduced(before[rows]), reduced(after[rows])
        cluster = kmeans.assign(
            earlier, kmeans.fit(earlier, min(constants.CLUSTERS, len(rows) // 100 + 2), steps=10)
        ).astype(np.intp)
        cluster = np.unique(cluster, return_inverse=True)[1]
        apart = shifts_between(earlier, cluster) > constants.CLUSTERS_APART

        shares = []
        for own in np.split(np.arange(len(rows)), np.cumsum([len(each) for each in samples])[:-1]):
            is_stranger = apart[cluster[own, None], cluster[own]]
            neighbors = (_neighbors(cells[own]) for cells in (earlier, later))
            near = [np.take_along_axis(is_stranger, each, axis=1).mean(axis=1) for each in neighbors]
            shares.append([*near, is_stranger.mean(axis=1)])
        large = np.bincount(cluster) >= constants.NEIGHBORS
        overlaid = (apart & (shifts_between(later, cluster) < 1) & large).any(axis=1) & large
        strangers_before, strangers_after, by_chance = np.concatenate(shares, axis=1)
        return cls(rows, cluster, strangers_before, strangers_after, by_chance, overlaid)

    def share_by(self, code: Ints) -> Floats:
        """The kept share for each code of these cells: 1 with as few strangers as before, and 0 with as many as chance.

        NaN where there was little to keep.
        """
        to_keep, kept = (np.bincount(code, self.by_chance - strangers) for strangers in (self.before, self.after))
        enough = (to_keep > constants.MAIN_TYPES * np.bincount(code)) & (np.bincount(code) >= constants.NEIGHBORS)
        return np.where(enough, ratio(kept, to_keep).clip(0, 1), np.nan)

    @property
    def share(self) -> float | None:
        (share,) = self.share_by(np.zeros(len(self.rows), np.intp))
        return None if np.isnan(share) else float(share)

    @property
    def merged(self) -> float:
        """The share of cells in clusters that are lost, if the mapping has laid any of them onto another.

        Clusters that are only blurred, as by a model with few dimensions, keep their places.
        """
        lost = self.share_by(self.cluster) < constants.MERGED
        return float(lost[self.cluster].mean()) if (lost & self.overlaid).any() else 0


def _neighbors(cells: Floats) -> Ints:
    count = min(max(len(cells) // 20, 1), len(cells) - 1)
    distances = squared_distances(cells, cells)
    np.fill_diagonal(distances, np.inf)
    return np.argpartition(distances, count, axis=1)[:, : max(count, 1)]


def shifts_between(cells: Floats, code: Ints) -> Floats:
    """For each pair of codes, the distance of their means in standard deviations along the line between them."""
    groups = [cells[code == each] for each in range(code.max() + 1)]
    means = np.array([group.mean(axis=0) for group in groups])
    # Along a line that is not scaled to length 1, variances are too large by its squared length.
    variances = np.array([(group @ (means - mean).T).var(axis=0) for group, mean in zip(groups, means, strict=True)])
    squared_lengths = np.square(means[:, None] - means).sum(axis=2)
    return np.asarray(squared_lengths / np.sqrt((variances + variances.T) / 2 + 1e-60))


def structure(mapping: MappedQuery, kept: KeptStructure | None, policy: Policy) -> Check:
    """By the earlier embedding if there is one, and by the cell type labels."""
    name, limit = CheckName.STRUCTURE, policy.limits.structure
    query = mapping.query
    agreement, side = label_agreement(query, threads=1), "query"
    if agreement is None:
        agreement, side = label_agreement(mapping.reference, threads=1), "reference"
    share = kept.share if kept else None

    if kept and share is not None and (share < limit or kept.merged > constants.MAIN_TYPES):
        message = f"The mapping kept {share:.0%} of the query's own structure."
        if share >= limit:
            message = f"The mapping has laid {kept.merged:.0%} of the query's cells onto cells that they were far from."
        fix = f"{_CHECK_ROWS} If so, map again with weaker batch correction, onto a reference with these cell types."
        return Check(name=name, status=Status.FAILED, message=message, fix=fix, value=share)
    if agreement is not None and agreement < limit:
        message = f"The {side}'s cell types are mixed up in this embedding (agreement {agreement:z.2f}; 0 is chance)."
        fix = f"{_CHECK_ROWS} If so, map again with weaker batch correction."
        status = Status.FAILED
        if limit - agreement < 1 / np.sqrt(len(query if side == "query" else mapping.reference)):  # about 2 SE
            status, fix = Status.INCONCLUSIVE, f"Submit more cells, since a few seldom lie beside their like. {fix}"
        return Check(name=name, status=status, message=message, fix=fix, value=agreement, limit=limit, percent=False)
    if share is not None:
        message = f"The mapping kept {share:.0%} of the query's own structure."
        return Check(name=name, status=Status.PASSED, message=message, value=share, limit=limit)
    if mapping.before is not None:
        return _without_earlier_structure(query, mapping.before, limit)
    if agreement is not None and side == "query":
        message = f"The query's cell types hold together (agreement {agreement:.2f}; 0 is chance)."
        return Check(name=name, status=Status.PASSED, message=message, value=agreement, limit=limit, percent=False)
    by_opinion = any(CheckName(each).consequence is Verdict.OVER_INTEGRATED for each in policy.second_opinions)
    if query.control.all() and not by_opinion and policy.untested_biology == "inconclusive":
        message = "Nothing could show lost biology: the query has no cases, earlier embedding or cell types of its own."
        fix = f"{NAME_BEFORE} Cell types that were given before the mapping also serve (--cell-type)."
        return Check(name=name, status=Status.INCONCLUSIVE, message=message, fix=fix)
    message = "Not tested: the query has no earlier embedding, nor two cell types of its own."
    return Check(name=name, status=Status.SKIPPED, message=message)


def _without_earlier_structure(query: Cells, before: Floats, limit: float) -> Check:
    """An earlier embedding of noise would clear any mapping, so it must hold the clusters that the mapped one has."""
    mapped_in_earlier = KeptStructure.of(query, query.embedding, before).share
    if mapped_in_earlier is not None and mapped_in_earlier < limit:
        message = "The earlier embedding lacks the clusters that the mapped one has, so it cannot show what was lost."
        fix = "Name the query's own PCA as `embedding_before`, with its rows in the order of the cells."
        return Check(name=CheckName.STRUCTURE, status=Status.INCONCLUSIVE, message=message, fix=fix)
    message = "Before the mapping the query had no distinct clusters to keep."
    return Check(name=CheckName.STRUCTURE, status=Status.PASSED, message=message)
