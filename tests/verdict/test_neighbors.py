"""The search, the draw and the vote, against plain versions."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from mapqc_gate.data.mapping import Cells
from mapqc_gate.engine import centers
from mapqc_gate.engine.search import Index
from mapqc_gate.verdict import cell_types


@given(
    seed=st.integers(0, 99),
    cells=st.sampled_from([1, 40, 9000]),
    dimensions=st.sampled_from([2, 30]),
    k=st.sampled_from([1, 15, 700]),
    apart=st.sampled_from([0, 5, 3000]),
    offset=st.sampled_from([0, 1000]),
    cells_a_ball=st.sampled_from([200, 6000]),
)
def test_the_search_is_exact(seed, cells, dimensions, k, apart, offset, cells_a_ball):
    rng = np.random.default_rng(seed)
    clusters = rng.normal(offset, apart, (6, dimensions))
    data, points = (np.float32(rng.choice(clusters, n) + rng.standard_t(3, (n, dimensions))) for n in (cells, 25))
    rows, distances = Index(data, cells_a_ball=cells_a_ball).nearest(points, k)
    exact = cdist(points, data)
    np.testing.assert_allclose(np.take_along_axis(exact, rows, 1), np.sort(exact)[:, :k], rtol=1e-6)
    np.testing.assert_allclose(distances, np.sort(exact)[:, :k], rtol=1e-5)


def test_the_search_copes_with_thousands_of_copies():
    data = np.repeat(np.float32([[0, 0], [7.1, 3.3]]), 5000, axis=0)
    rows, distances = Index(data).nearest(data[[0, -1]], 3)
    assert rows.tolist() == [[0, 1, 2], [5000, 5001, 5002]]
    assert not distances.any()


def test_centers_are_drawn_in_proportion_to_their_weights():
    weights, rng, drawn = np.array([50, 5, 3, 1, 1, 0.0]), np.random.default_rng(0), Counter()
    for _ in range(2000):
        cells = centers.draw(weights, 2, np.arange(6), rng)
        assert len(set(cells)) == 2
        drawn.update(cells)
    assert [drawn[cell] / 2000 for cell in range(6)] == pytest.approx([1, 0.5, 0.3, 0.1, 0.1, 0], abs=0.04)


def test_label_transfer_is_a_vote_weighted_by_inverse_distance():
    rng = np.random.default_rng(0)
    reference, query, known = (
        np.float32(rng.normal(size=(400, 4))),
        np.float32(rng.normal(size=(50, 4))),
        rng.integers(0, 5, 400),
    )
    winners, uncertainty = cell_types.transfer(reference, known, query, None)
    for cell, distances in enumerate(cdist(query, reference)):
        votes = Counter()
        for neighbor in np.argsort(distances)[:30]:
            votes[known[neighbor]] += 1 / distances[neighbor]
        label, weight = votes.most_common(1)[0]
        assert (winners[cell], uncertainty[cell]) == (label, pytest.approx(1 - weight / votes.total(), abs=1e-5))


def test_agreement_is_zero_by_chance_and_one_for_separate_types():
    rng = np.random.default_rng(0)
    types, noise = rng.choice(4, 3000, p=[0.7, 0.1, 0.1, 0.1]), rng.normal(size=(3000, 5))

    def agreement(embedding, labels):
        cells = Cells(np.float32(embedding), np.zeros(3000, np.int32), pd.DataFrame(), pd.Categorical(labels))
        return cell_types.label_agreement(cells, None)

    assert agreement(noise, types) == pytest.approx(0, abs=0.04)
    assert agreement(noise + 20 * types[:, None], types) == 1
    assert agreement(noise, np.zeros(3000, int)) is None
