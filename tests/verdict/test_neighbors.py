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
from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.models.policy import Scoring
from mapqc_gate.simulate import COLUMNS, Scenario
from mapqc_gate.verdict import cell_types
from mapqc_gate.verdict.survey import Survey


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


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_joint_search_of_cells_on_a_grid_is_exact_in_any_units(scale):
    rng = np.random.default_rng(0)
    data = np.float32(scale * (rng.choice(rng.normal(0, 100, (60, 3)), 6000) + rng.normal(size=(6000, 3))).round())
    index = Index(data[5000:], cells_a_ball=20).after(Index(data[:5000], cells_a_ball=20))
    rows, _ = index.nearest(data[::100], 30)
    exact = cdist(data[::100], data)
    np.testing.assert_allclose(np.take_along_axis(exact, rows, 1), np.sort(exact)[:, :30], rtol=1e-6)


def test_the_search_copes_with_thousands_of_copies():
    data = np.repeat(np.float32([[0, 0], [7.1, 3.3]]), 5000, axis=0)
    rows, distances = Index(data).nearest(data[[0, -1]], 3)
    assert rows.tolist() == [[0, 1, 2], [5000, 5001, 5002]]
    assert not distances.any()


def test_only_a_survey_without_scores_leaves_out_reference_samples():
    data = Scenario(reference_cells=4000, query_cells=400, cell_types=1, case_type=0, reference_samples=60).build()
    mapping, scoring = prepare(data, **COLUMNS).mapping, Scoring(k_min=4000, k_max=4000)
    whole, some = surveys = [Survey(mapping, scoring, None, scores=scores) for scores in (True, False)]
    for survey in surveys:
        survey.extend(5, None)
    for complete, thinned in zip(whole.neighborhoods, some.neighborhoods, strict=True):
        assert ((complete.samples < 60).sum(), (thinned.samples < 60).sum()) == (60, 48)
        np.testing.assert_allclose(thinned.z[48:], complete.z[60:], rtol=0.25, atol=0.5)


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
