"""The MapQC score in plain float64 loops. It shares no code with the package, so that each can check the other."""

import math
from collections import Counter, defaultdict
from itertools import combinations
from statistics import mean, stdev

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist

FEW_QUERY = "not enough query cells"
FEW_REFERENCE = "not enough reference samples"
FEW_STUDIES = "not enough reference samples from different studies"
NO_BASELINE = "no baseline"
REASONS = ("stranded", NO_BASELINE, "sample too thin", "not sampled")


class Naive:
    """Scores a joint AnnData with obsm `X_emb` and columns `role`, `sample` and `dataset`.

    `branches` collects the steps that were reached, so that a test can show it reached the one it is about.
    """

    def __init__(
        self,
        adata,
        centers,
        *,
        k_min,
        k_max,
        min_cells=10,
        min_reference_samples=3,
        metric="energy",
        exclude_same_dataset=True,
        margin=0.1,
        outlier_fence=3.5,
    ):
        self.k_min, self.k_max, self.c, self.m = k_min, k_max, min_cells, min_reference_samples
        self.metric, self.exclude, self.margin, self.fence = metric, exclude_same_dataset, margin, outlier_fence
        self.points = np.asarray(adata.obsm["X_emb"], dtype=np.float64)
        self.sample = list(adata.obs["sample"])
        self.dataset = dict(zip(self.sample, adata.obs["dataset"], strict=True))
        self.in_reference = dict(zip(self.sample, adata.obs["role"] != "query", strict=True))
        self.branches = set()
        self.cell_z, self.cell_reasons = defaultdict(list), defaultdict(set)

        found = [self.visit(adata.obs_names.get_loc(center)) for center in centers]
        self.neighborhoods = pd.DataFrame([row[:2] for row in found], index=centers, columns=["k", "status"])
        self.z_scores = pd.DataFrame([row[2] for row in found], index=centers, columns=list(self.dataset), dtype=float)
        query = np.flatnonzero(adata.obs["role"] == "query")
        self.cells = pd.DataFrame(
            [self.summarise(cell) for cell in query],
            index=adata.obs_names[query],
            columns=["mapqc_score", "reason", "n_neighborhoods"],
        )

    def visit(self, center):
        distance = np.linalg.norm(self.points - self.points[center], axis=1)
        distance[center] = -1
        ranked = np.argsort(distance, kind="stable").tolist()
        k, status = self.size(ranked)
        if k is None:
            self.branches.add(status)
            for cell in ranked[: self.k_min]:
                self.cell_reasons[cell].add("sample too thin" if status == FEW_QUERY else "stranded")
            return np.nan, status, {}
        if k > len(ranked):
            self.branches.add("k beyond the data")
        members = ranked[:k]
        z = self.z(members)
        for cell in members:
            if z is None:
                self.cell_reasons[cell].add(NO_BASELINE)
            elif self.sample[cell] in z:
                self.cell_z[cell].append(z[self.sample[cell]])
            else:
                self.cell_reasons[cell].add("sample too thin")
        if z is None:
            self.branches.add(NO_BASELINE)
            return len(members), NO_BASELINE, {}
        return len(members), "pass", z

    def grow(self, rank):
        return math.ceil(rank + rank * self.margin)

    def size(self, ranked):
        seen, qualified = Counter(), []
        horizon = max(self.k_min, math.floor(self.k_max / (1 + self.margin)))
        for rank, cell in enumerate(ranked[:horizon], start=1):
            seen[self.sample[cell]] += 1
            if seen[self.sample[cell]] == self.c:
                qualified.append((rank, self.sample[cell]))
        query = [rank for rank, sample in qualified if not self.in_reference[sample]]
        reference = [(rank, sample) for rank, sample in qualified if self.in_reference[sample]]
        if not query:
            return None, FEW_QUERY
        k = self.k_min
        if query[0] > k:
            self.branches.add("grown for the query")
            k = self.grow(query[0])
        if len(reference) < self.m:
            return None, FEW_REFERENCE
        if not self.exclude:
            rr = reference[self.m - 1][0]
            self.note_growth(rr, k)
            return (self.grow(rr) if rr > k else k), "pass"
        for count, (rr, _) in enumerate(reference, start=1):
            pairs = sum(self.paired(a, b) for (_, a), (_, b) in combinations(reference[:count], 2))
            if pairs >= self.m * (self.m - 1) // 2:
                self.note_growth(rr, k)
                return (k if self.k_min == self.k_max else max(k, self.grow(rr))), "pass"
        return None, FEW_STUDIES

    def note_growth(self, rr, k):
        if rr > k:
            self.branches.add("grown for the reference")
        elif k < self.grow(rr):
            self.branches.add("reference within the margin")

    def paired(self, a, b):
        return a != b and not (self.exclude and self.dataset[a] == self.dataset[b])

    def z(self, members):
        rows = defaultdict(list)
        for cell in members:
            rows[self.sample[cell]].append(cell)
        clouds = {sample: self.points[cells] for sample, cells in rows.items() if len(cells) >= self.c}
        sigma = {sample: pdist(cloud).mean() for sample, cloud in clouds.items()}
        reference = [sample for sample in clouds if self.in_reference[sample]]

        def between(a, b):
            delta = cdist(clouds[a], clouds[b]).mean()
            return delta if self.metric == "mean" else 2 * delta - sigma[a] - sigma[b]

        pairs = {a: {b: between(a, b) for b in reference if self.paired(a, b)} for a in clouds}

        def to_reference(partners):
            distances = {a: [pairs[a][b] for b in partners if b in pairs[a]] for a in clouds}
            return {a: mean(values) for a, values in distances.items() if values}

        first = to_reference(reference)
        low, high = np.percentile([first[sample] for sample in reference], [25, 75])
        reach = self.fence * (high - low)
        if any(first[sample] < low - reach for sample in reference):
            self.branches.add("low outlier")
        if any(first[sample] > high + reach for sample in reference):
            self.branches.add("high outlier")
        remaining = [sample for sample in reference if low - reach <= first[sample] <= high + reach]
        second = to_reference(remaining)
        if len(second) < len(clouds):
            self.branches.add("sample without partners")
        baseline = [second[sample] for sample in remaining if sample in second]
        if len(baseline) < 2 or stdev(baseline) <= 1e-12 * max(sigma.values()):
            return None
        return {sample: (distance - mean(baseline)) / stdev(baseline) for sample, distance in second.items()}

    def summarise(self, cell):
        if self.cell_z[cell]:
            return mean(self.cell_z[cell]), None, len(self.cell_z[cell])
        return np.nan, min(self.cell_reasons[cell], key=REASONS.index, default="not sampled"), 0
