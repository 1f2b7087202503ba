"""The rule's statistics, against plain versions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist

from mapqc_gate.engine.neighborhoods import SampleDistances
from mapqc_gate.models.policy import Scoring
from mapqc_gate.verdict.control import DonorShares
from mapqc_gate.verdict.difference import RegionSums, separation_of, shift_of
from mapqc_gate.verdict.regions import ComparedCells
from mapqc_gate.verdict.survey import distant_samples


def naive_distant(between, noise, donor, dataset, sample):
    reference = [each for each in range(len(between)) if donor[each] != donor[sample]]

    def distance(one, among):
        partners = [each for each in among if dataset[each] != dataset[one] and donor[each] != donor[one]]
        return np.mean(between[partners, one]) if partners else np.nan

    first = np.array([distance(each, reference) for each in reference])
    low, high = np.nanquantile(first, [0.25, 0.75])
    fence = 3.5 * (high - low)
    inliers = [each for each, value in zip(reference, first, strict=True) if low - fence <= value <= high + fence]
    baseline = {each: distance(each, inliers) for each in inliers if not np.isnan(distance(each, inliers))}
    donors, values = len({donor[each] for each in baseline}), list(baseline.values())
    if donors < 3 or np.isnan(distance(sample, inliers)):
        return np.nan
    cutoff = stats.t.ppf(0.977, donors - 1) * np.sqrt(1 + 1 / donors) * np.std(values, ddof=1)
    return float(distance(sample, inliers) - np.mean(values) > np.hypot(cutoff, noise[sample]))


@pytest.mark.filterwarnings("ignore:All-NaN")
@given(seed=st.integers(0, 999), references=st.integers(3, 12), one_study=st.booleans())
def test_a_sample_is_distant_beyond_the_prediction_interval_of_other_donors(seed, references, one_study):
    rng = np.random.default_rng(seed)
    points = rng.standard_t(3, (references + 4, 3)) * np.append(np.ones(references), [1, 2, 4, 8])[:, None]
    between = np.square(points[:references, None] - points).sum(axis=2)
    donor = np.append(np.sort([0, 1, *rng.integers(0, 10, references - 2)]), 10 + np.arange(4))
    dataset = np.arange(len(donor)) if one_study else np.where(donor < 10, donor % 3, 3)
    within, cells = rng.uniform(1, 50, len(donor)), rng.integers(10, 40, len(donor))

    found = distant_samples(SampleDistances(between, within, cells), donor, dataset, Scoring())
    expected = [naive_distant(between, within / (2 * cells), donor, dataset, each) for each in range(len(donor))]
    np.testing.assert_array_equal(found, expected)


def test_the_interval_over_donors_is_students_and_more_donors_would_clear_the_limit():
    shares = np.array([0.05, 0.4, 0.7])
    donors, margin = DonorShares(shares), stats.t.ppf(0.95, 2) * stats.sem(shares)
    assert donors.interval == pytest.approx((0, 0.4 + margin))
    assert donors.status(0.15, usual=0) == "inconclusive"
    total = 3 + donors.more_donors(0.15)
    lows = [0.4 - stats.t.ppf(0.95, n - 1) * shares.std(ddof=1) / n**0.5 for n in (total - 1, total)]
    assert lows[0] <= 0.15 < lows[1]


def test_two_donors_that_agree_by_chance_reject_nothing_mild():
    assert DonorShares(np.array([0.4, 0.4])).status(0.15, usual=0) == "inconclusive"
    assert DonorShares(np.array([0.95, 0.95])).status(0.15, usual=0) == "failed"
    assert DonorShares(np.full(9, 0.4)).status(0.15, usual=0) == "failed"
    assert DonorShares(np.full(9, 0.4)).status(0.15, usual=0.35) == "inconclusive"


@pytest.mark.parametrize("paired", [False, True])
def test_in_one_dimension_the_difference_is_a_t_test_of_donor_means(paired):
    rng = np.random.default_rng(0)
    unit, is_case = np.repeat(np.arange(8), 30), np.arange(8) >= 4
    cells = (rng.normal(size=8) + is_case)[unit, None] + rng.normal(size=(240, 1))
    comparison = ComparedCells(np.arange(240), unit, np.arange(8) % (4 if paired else 8), is_case, min_cells=10)
    found = comparison.by_code(cells, np.zeros(240, int))[0].difference

    means = cells.reshape(8, 30).mean(axis=1)
    test = (stats.ttest_rel if paired else stats.ttest_ind)(means[4:], means[:4])
    assert (found.paired, found.freedom) == (paired, test.df)
    assert found.squared / found.variance == pytest.approx(test.statistic**2)
    within = cells.reshape(8, 30).var(axis=1, ddof=1).mean()
    assert found.squared == pytest.approx((means[4:].mean() - means[:4].mean()) ** 2 / within)


@given(seed=st.integers(0, 999), sizes=st.sets(st.integers(40, 300), min_size=1, max_size=5).map(sorted))
def test_nested_regions_have_the_whitened_means_of_their_own_cells(seed, sizes):
    rng = np.random.default_rng(seed)
    cells, unit, members = rng.normal(size=(300, 3)) * [1, 3, 9], np.sort(rng.integers(0, 5, 300)), rng.permutation(300)
    found = RegionSums.of(cells, unit, 5, members, sizes).whitened_means()
    for whitened, size in zip(found, sizes, strict=True):
        by_unit = pd.DataFrame(cells[members[:size]]).groupby(unit[members[:size]])
        residuals, freedom = cells[members[:size]] - by_unit.transform("mean").to_numpy(), size - by_unit.ngroups
        covariance, shrinkage = residuals.T @ residuals / freedom, max(3 / (freedom + 3), 0.05)
        covariance = (1 - shrinkage) * covariance + shrinkage * np.eye(3) * covariance.trace() / 3
        expected = pdist(by_unit.mean(), "mahalanobis", VI=np.linalg.inv(covariance))
        assert pdist(whitened[list(by_unit.groups)]) == pytest.approx(expected)


@pytest.mark.parametrize("shift", [0.5, 2])
def test_separation_is_how_much_more_often_a_case_cell_lies_beyond_a_control_cell(shift):
    cases, controls = np.random.default_rng(0).normal([[shift], [0]], 1, (2, 100_000))
    assert separation_of(shift) == pytest.approx(np.sign(cases - controls).mean(), abs=0.01)
    assert shift_of(separation_of(shift)) == pytest.approx(shift)
