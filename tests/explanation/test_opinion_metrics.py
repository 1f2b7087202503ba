"""The second opinions against scib-metrics, and against their definitions written out cell by cell."""

from collections import Counter
from math import log, log2

import numpy as np
import pytest
from explain_oracles import ask, scib_mixing
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from mapqc_gate.explanation import metrics
from mapqc_gate.explanation.metrics import Spaces


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    centers = rng.normal(0, 2.5, (4, 8))
    types, donor = rng.integers(0, 4, 700), rng.integers(0, 3, 700)
    reference = centers[rng.integers(0, 4, 1100)] + rng.normal(size=(1100, 8))
    before = centers[types] + rng.normal(size=(700, 8))
    query = before + rng.normal(0, 0.6, (3, 8))[donor] + rng.normal(size=(700, 8)) * (0.3 + 2 * (types == 0))[:, None]
    return *(values.astype(np.float32) for values in (reference, query, before)), donor, types


def exact(points, k):
    distances = cdist(points, points)
    rows = np.argsort(distances, axis=1)[:, :k]
    return rows, np.take_along_axis(distances, rows, axis=1)


def test_lisi_and_kbet_agree_with_scib_metrics(data, tmp_path):
    reference, query, _, donor, _ = data
    spaces, batch = Spaces(reference, query, donor), np.repeat([0, 1], [len(reference), len(query)])
    joint = np.vstack([reference, query])
    lisi, kbet = spaces.batch_mixing
    theirs = ask(scib_mixing, tmp_path, exact(joint, 90), exact(joint, 50), batch, exact(query, 30), donor)
    np.testing.assert_allclose(lisi, theirs[0][batch == 1] - 1, atol=1e-4)
    np.testing.assert_allclose(kbet, theirs[1][batch == 1], atol=1e-4)
    np.testing.assert_allclose(spaces.donor_lisi, (theirs[2] - 1) / 2, atol=1e-4)
    assert min(np.ptp(lisi), np.ptp(kbet), np.ptp(spaces.donor_lisi)) > 0.5


def test_knn_correlation_follows_its_definition(data):
    reference, query, before, donor, _ = data
    rows, distances = exact(before, 501)
    after = cdist(query, query)
    naive = [spearmanr(distances[cell, 1:], after[cell, rows[cell, 1:]]).statistic for cell in range(len(query))]
    np.testing.assert_allclose(Spaces(reference, query, donor).neighbors_before(before, True)[0], naive, atol=1e-4)


@pytest.mark.parametrize("values", [3, 200, 10**9])
def test_rank_correlation_treats_ties_as_scipy_does(values):
    first, second = np.random.default_rng(0).integers(0, values, (2, 30, 20))
    expected = [spearmanr(*pair).statistic for pair in zip(first, second, strict=True)]
    np.testing.assert_allclose(metrics.rank_correlation(first, second), expected, atol=1e-12)


def test_cluster_preservation_follows_its_definition(data):
    reference, query, before, donor, types = data
    spaces = Spaces(reference, query, donor)
    _, nearest = spaces.neighbors_before(before, False)
    clusters = spaces.clusters(before)

    def entropy(rows):
        return -sum(count / 20 * log(count / 20) for count in Counter(clusters[rows]).values())

    gains = [entropy(new) - entropy(old) for old, new in zip(exact(before, 20)[0], exact(query, 20)[0], strict=True)]
    naive = [5 if gain <= 0 else min(max(-log2(gain), 0), 5) for gain in gains]
    gain = spaces.entropy_gain(clusters, nearest)
    np.testing.assert_allclose(metrics.preservation(gain), naive, atol=1e-9)
    assert len(set(naive)) > 10
    assert len(set(clusters)) == 4
    assert sum(sorted(Counter(zip(clusters, types, strict=True)).values())[-4:]) > 0.98 * len(types)


def test_a_few_scrambled_cells_lower_the_median_of_the_clusters_but_not_that_of_the_cells():
    gain, clusters = np.zeros(300), np.repeat([0, 1, 2], 100)
    gain[:5], gain[100:125], gain[200:250] = 1, 1, 1
    assert np.median(metrics.preservation(gain)) == 5
    assert metrics.cluster_preservation(gain, clusters) == pytest.approx(-log2(0.25))


def test_cells_outside_the_clustered_sample_join_their_cluster(data, monkeypatch):
    monkeypatch.setattr("mapqc_gate.explanation.metrics.CLUSTERED_CELLS", 250)
    reference, query, before, donor, types = data
    pairs = Counter(zip(Spaces(reference, query, donor).clusters(before), types, strict=True))
    assert len({cluster for (cluster, _), _ in pairs.most_common(4)}) == 4
    assert sum(count for _, count in pairs.most_common(4)) > 0.98 * len(types)


def everything(reference, query, before, donor, threads):
    spaces = Spaces(reference, query, donor, threads)
    correlation, nearest = spaces.neighbors_before(before, True)
    kept = metrics.preservation(spaces.entropy_gain(spaces.clusters(before), nearest))
    return np.column_stack([*spaces.batch_mixing, spaces.donor_lisi, correlation, kept])


def test_neither_threads_nor_row_order_matter(data):
    reference, query, before, donor, _ = data
    order = np.random.default_rng(1).permutation(len(query))
    first = everything(reference, query, before, donor, 1)
    np.testing.assert_array_equal(everything(reference, query, before, donor, 3), first)
    np.testing.assert_allclose(everything(reference[::-1], query[order], before[order], donor[order], 2), first[order])


def test_a_query_collapsed_onto_points_keeps_no_order(data):
    reference, query, before, donor, _ = data
    values = everything(reference, np.tile(query[0], (len(query), 1)), before, donor, 1)
    assert np.isfinite(values).all()
    assert (values[:, [0, 3]] < 1e-6).all()


@given(st.integers(0, 10**6), st.integers(2, 6), st.floats(-6, 6))
def test_lisi_stays_in_its_range_at_any_scale(seed, kinds, power):
    rng = np.random.default_rng(seed)
    distances, labels = np.sort(rng.gamma(3, size=(20, 89))), rng.integers(0, kinds, (20, 89))
    lisi = metrics.lisi(distances, labels, 30)
    assert ((lisi > 1 - 1e-5) & (lisi < kinds + 1e-5)).all()
    np.testing.assert_allclose(metrics.lisi(distances * 10**power, labels, 30), lisi, atol=1e-3)
