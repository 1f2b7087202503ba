"""The approximate search, with its budget scaled down to the same share of a small input."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import mapqc_gate
from mapqc_gate.explanation import graph
from mapqc_gate.explanation.metrics import Spaces
from mapqc_gate.simulate import COLUMNS

CELLS, QUERY, K = 20_000, 400, 30


def limit(monkeypatch, budget):
    monkeypatch.setattr(graph, "LEAST_BUDGET", budget)
    monkeypatch.setattr(graph, "BUDGET_A_ROOT", 0)
    monkeypatch.setattr(graph, "AFFORDABLE_PAIRS", 0)


def cloud(dimensions):
    return np.random.default_rng(0).standard_normal((CELLS, dimensions), np.float32)


def neighbors(cells, threads=1):
    rows, distances = np.empty((QUERY, K), int), np.empty((QUERY, K))

    def collect(batch, *found):
        rows[batch], distances[batch] = found

    return graph.search([cells], np.zeros(QUERY, int), K, collect, threads), rows, distances


def recall(cells, rows):
    truth = np.argpartition(cdist(cells[-QUERY:], cells), K, axis=1)[:, :K]
    return (truth[:, :, None] == rows[:, None]).any(axis=2).mean()


@pytest.mark.parametrize(("dimensions", "share", "least"), [(30, 0.2, 0.75), (30, 0.5, 0.96), (10, 0.2, 0.99)])
def test_recall_without_clusters(monkeypatch, dimensions, share, least):
    """A fifth is the budget's share of a million cells, and a half that of 200,000. More cells raise the recall."""
    limit(monkeypatch, int(share * CELLS))
    cells = cloud(dimensions)
    exact, rows, distances = neighbors(cells)
    assert not exact
    assert least < recall(cells, rows) < 1
    np.testing.assert_array_equal(rows[:, 0], np.arange(CELLS - QUERY, CELLS))
    np.testing.assert_allclose(distances, np.linalg.norm(cells[rows] - cells[-QUERY:, None], axis=2), rtol=1e-5)


def test_the_search_is_exact_where_types_are_apart_or_the_query_is_small(monkeypatch):
    limit(monkeypatch, CELLS // 5)
    apart = cloud(30) + 30 * np.eye(30, dtype=np.float32)[np.arange(CELLS) % 12]
    exact, rows, _ = neighbors(apart)
    assert exact and recall(apart, rows) == 1

    monkeypatch.setattr(graph, "AFFORDABLE_PAIRS", CELLS * QUERY)
    exact, rows, _ = neighbors(cloud(30))
    assert exact and recall(cloud(30), rows) == 1


def test_copies_of_a_point_are_its_neighbors():
    cells = np.tile(cloud(5)[:100], (CELLS // 100, 1))
    _, rows, distances = neighbors(cells)
    assert not distances.any()
    assert (rows % 100 == rows[:, :1] % 100).all()
    assert all(len(set(row)) == K for row in rows)


def test_approximate_neighbors_follow_neither_rows_nor_threads(monkeypatch):
    limit(monkeypatch, CELLS // 5)
    rng, cells = np.random.default_rng(1), cloud(30)
    order = np.append(rng.permutation(CELLS - QUERY), CELLS - QUERY + rng.permutation(QUERY))
    first, shuffled = neighbors(cells)[1], neighbors(cells[order], threads=3)[1]
    np.testing.assert_array_equal(order[shuffled], first[order[-QUERY:] - (CELLS - QUERY)])


def test_approximate_neighbors_keep_the_mixing_of_a_shifted_query(monkeypatch):
    cells = cloud(30)
    sides = cells[:-2000], cells[-2000:] + 0.25, np.zeros(2000, int)
    exact = Spaces(*sides).batch_mixing
    limit(monkeypatch, CELLS // 5)
    approximate = Spaces(*sides).batch_mixing
    assert not np.array_equal(approximate, exact)
    np.testing.assert_allclose(np.median(approximate, axis=1), np.median(exact, axis=1), atol=0.03)


def test_an_opinion_says_when_its_neighbors_are_approximate(monkeypatch, good_mapping):
    monkeypatch.setattr("mapqc_gate.engine.search.Index.cells_read", lambda index, *_: len(index))
    limit(monkeypatch, good_mapping.n_obs - 1)  # more than the query has
    opinions = mapqc_gate.explain(good_mapping, **COLUMNS).explanation.opinions
    assert [opinion.name for opinion in opinions if "approximate" in opinion.note] == ["batch-lisi", "kbet"]
