"""Whole verdicts on mappings with a known truth."""

from dataclasses import replace

import numpy as np
import pytest

import mapqc_gate
from benchmarks.verdicts.lung import DAMAGE, damaged, query_moved
from benchmarks.verdicts.simulated import KINDS, clear_case
from mapqc_gate.demo import LUNG_COLUMNS
from mapqc_gate.simulate import COLUMNS, Scenario


def check(adata, policy=None, **changes):
    policy = policy and mapqc_gate.Policy(version=1, **policy)
    return mapqc_gate.check(adata, **COLUMNS | changes, policy=policy)


def statuses(result):
    return {check.name.value: check.status.value for check in result.checks}


def codes(result):
    return {finding.code for finding in result.findings}


def rows(adata, column, *values):
    return (adata.obs[column].isin(values) & (adata.obs["role"] == "query")).to_numpy()


def relabel(adata, column, chosen, value):
    adata.obs[column] = adata.obs[column].astype(object).mask(chosen, value)


@pytest.mark.parametrize(
    ("kind", "verdict"),
    [
        ("state kept", "pass"),
        ("state in part of a type", "pass"),
        ("no cases", "pass"),
        ("one small type unmixed", "pass"),
        ("batch effect", "under-integrated"),
        ("batch effect in the common types", "under-integrated"),
        ("query far away", "under-integrated"),
        ("state erased", "over-integrated"),
        ("one odd donor", "over-integrated"),
        ("query scattered", "over-integrated"),
    ],
)
def test_a_slice_of_the_scenario_benchmark_with_plain_donors(kind, verdict):
    case = clear_case(list(KINDS).index(kind), largest=10_000)
    traits = ["donor_effect", "donor_directions", "donor_oddness", "composition_variation", "noise_variation"]
    plain = replace(case.scenario, before=False, **{name: getattr(Scenario, name) for name in traits})
    assert replace(case, scenario=plain).check().verdict == verdict


def test_the_lung_mapping_passes_and_names_pericytes(lung):
    result = mapqc_gate.check(lung, **LUNG_COLUMNS, donor="donor_id")
    assert result.verdict == "pass"
    assert "Pericytes" in result.summary
    assert {group.name: group.status for group in result.groups}["Pericytes"] == "case-specific"
    low, high = result.control.interval
    assert 0.03 < low < result.control.distant_share < high < 0.1


@pytest.mark.parametrize("damage", DAMAGE, ids=lambda damage: damage.__name__)
def test_a_damaged_lung_mapping_is_rejected(lung, damage):
    assert mapqc_gate.check(damaged(lung, damage), **LUNG_COLUMNS).verdict == DAMAGE[damage]


def test_a_lung_query_moved_just_off_the_reference_is_not_taken_for_crowding(lung):
    """In this direction the few neighborhoods that reach the reference are too wide to see the shift."""
    result = mapqc_gate.check(damaged(lung, query_moved, seed=1), **LUNG_COLUMNS)
    assert result.verdict == "under-integrated"
    assert result.control.stranded_share > 0.2


def test_the_first_round_gives_the_published_score(small_scenario):
    adata = replace(small_scenario, query_cells=12_000).build()
    result = check(adata, {"scoring": {"n_neighborhoods": 60, "k_min": 2500, "k_max": 5000}})
    centers = list(result.tables.neighborhoods["center"])
    published = mapqc_gate.score(adata, **COLUMNS, centers=centers, k_min=2500, k_max=5000).cells["mapqc_score"]
    assert published.count() > 5000
    np.testing.assert_allclose(result.cells["mapqc_score"], published, rtol=1e-9, atol=1e-9)


def test_a_failure_names_the_samples_and_types_behind_it(good_mapping):
    adata = good_mapping.copy()
    adata.obsm["X_emb"][
        rows(adata, "sample", "sample 16", "sample 17") & rows(adata, "cell_type", "type 0", "type 1")
    ] += 30
    result = check(adata)
    assert result.verdict == "under-integrated"
    assert set(result.control.driving_samples) <= {"sample 16", "sample 17"}
    assert set(result.control.driving_groups) == {"type 0", "type 1"}
    assert result.control.stranded_share > 0.15
    assert statuses(result)["case-test"] == "skipped"


def test_the_share_is_fair_where_few_cells_are_covered():
    """A distant clump is soon covered whole, and the cells that mix are not: that must not inflate its share."""
    adata = Scenario(
        reference_cells=30_000, query_cells=40_000, control_samples=12, case_samples=0, dimensions=40
    ).build()
    clump = rows(adata, "cell_type", "type 0") & (np.random.default_rng(0).random(adata.n_obs) < 0.25)
    adata.obsm["X_emb"][clump, 0] += 9
    sparse, dense = (check(adata, {"scoring": {"n_neighborhoods": n, "k_min": 400}}) for n in (300, 2000))
    assert (sparse.cells["state"] == "unscored").mean() > 0.3
    assert sparse.control.distant_share == pytest.approx(dense.control.distant_share, abs=0.03)
    assert sparse.cells["distant_share"].mean() > sparse.control.distant_share + 0.03


@pytest.mark.parametrize(("batch_effect", "verdict"), [(0.5, "pass"), (6, "under-integrated")])
def test_crowding_is_told_from_distance(small_scenario, batch_effect, verdict):
    adata = replace(small_scenario, reference_cells=2000, query_cells=16_000, batch_effect=batch_effect).build()
    result = check(adata, {"scoring": {"k_min": 200, "k_max": 400, "max_neighborhoods": 1000}})
    assert result.verdict == verdict
    assert ("crowded-reference" in codes(result)) == (verdict == "pass")
    assert (result.cells["reason"] == ("crowded" if verdict == "pass" else "stranded")).mean() > 0.2


@pytest.mark.parametrize(("reference_cells", "query_cells"), [(60_000, 1500), (3000, 24_000)])
def test_sizes_fit_a_small_and_a_large_query(small_scenario, reference_cells, query_cells):
    result = check(replace(small_scenario, reference_cells=reference_cells, query_cells=query_cells).build())
    assert result.verdict == "pass"
    assert set(result.provenance.derived) == {"k_min", "k_max", "n_neighborhoods"}
    assert result.provenance.parameters.n_neighborhoods == len(result.tables.neighborhoods)


def test_nothing_passes_on_too_few_scored_controls(small_scenario):
    adata = replace(small_scenario, reference_cells=40_000, query_cells=1600).build()
    result = check(adata, {"scoring": {"k_min": 100, "k_max": 250}})
    assert (result.verdict, statuses(result)["coverage"]) == ("inconclusive", "inconclusive")


def test_a_spent_budget_is_inconclusive(good_mapping):
    result = check(good_mapping, {"scoring": {"max_neighborhoods": 10}})
    assert result.verdict == "inconclusive"
    assert len(result.tables.neighborhoods) == 10


def test_a_small_unmixed_type_is_set_aside_and_is_no_case_signal():
    result = check(Scenario(batch_effect=8, batch_types=(7,), case_type=7, case_effect=12).build())
    assert result.verdict == "over-integrated"
    assert [group.name for group in result.groups if group.status == "set-aside"] == ["type 7"]


def test_a_type_that_only_the_cases_have_is_a_case_signal(good_mapping):
    adata = good_mapping.copy()
    relabel(adata, "cell_type", adata.obs["diseased"], "aberrant")
    result = check(adata)
    assert (result.verdict, result.case.labels[0].best.group) == ("pass", "aberrant")


def test_samples_of_one_donor_do_not_replicate_each_other(small_scenario):
    adata = replace(small_scenario, affected_samples=3).build()
    relabel(adata, "donor", rows(adata, "sample", "sample 20", "sample 21", "sample 22"), "odd")
    assert check(adata).verdict == "pass"
    assert check(adata, donor="donor").verdict == "over-integrated"


def test_two_of_many_samples_are_no_replication_even_where_the_rest_are_thin():
    adata = Scenario(reference_cells=8000, query_cells=6000, cell_types=4, case_samples=9, affected_samples=2).build()
    others = rows(adata, "condition", "disease") & ~rows(adata, "sample", "sample 34", "sample 35")
    assert check(adata[~(others & rows(adata, "cell_type", "type 2"))].copy()).verdict == "over-integrated"


def test_one_retained_label_passes_and_the_rest_warn(small_scenario):
    adata = replace(small_scenario, affected_samples=1).build()
    relabel(adata, "condition", rows(adata, "sample", "sample 20"), "fibrosis")
    result = check(adata)
    assert result.verdict == "pass"
    labels = {label.label: (label.status, label.replicated) for label in result.case.labels}
    assert labels == {"disease": ("not-retained", True), "fibrosis": ("retained", False)}
    assert {"case-not-retained", "case-unreplicated"} <= codes(result)


def test_a_small_dataset_with_a_batch_effect_fails():
    adata = Scenario(control_samples=14, case_samples=0, unevenness=0).build()
    small = rows(adata, "sample", "sample 30")
    relabel(adata, "dataset", small, "second study")
    adata.obsm["X_emb"][small] += 2
    result = check(adata)
    assert (result.verdict, statuses(result)["control-test"]) == ("under-integrated", "passed")
    assert [dataset.control_share > 0.9 for dataset in result.datasets] == [False, True]


def test_a_batch_effect_in_a_dataset_without_controls_is_no_case_signal(over_integrated_mapping):
    adata = over_integrated_mapping.copy()
    cases = rows(adata, "condition", "disease")
    relabel(adata, "dataset", cases, "second study")
    adata.obsm["X_emb"][cases] += 2
    assert check(adata).verdict == "inconclusive"


def test_labels_are_transferred_where_the_query_has_none(good_mapping):
    adata, query = good_mapping.copy(), (good_mapping.obs["role"] == "query").to_numpy()
    relabel(adata, "cell_type", query, None)
    result = check(adata)
    assert (result.verdict, result.provenance.grouping) == ("pass", "transferred labels")
    healthy = ~good_mapping.obs["diseased"][query]
    assert (result.cells["cell_type"].astype(str) == good_mapping.obs["cell_type"][query])[healthy].mean() > 0.98
    assert result.cells["label_uncertainty"].between(0, 1).all()


def test_noise_without_cases_fails_by_its_labels_or_says_that_it_was_not_tested(small_scenario):
    adata = replace(small_scenario, case_samples=0).build()
    adata.obsm["X_emb"][:] = np.random.default_rng(0).normal(size=adata.obsm["X_emb"].shape)
    assert check(adata).verdict == "over-integrated"
    untested = check(adata, cell_type=None)
    assert "lost biology was not tested" in untested.summary
    assert "lost-biology-untested" in codes(untested)
    relabel(adata, "cell_type", adata.obs["role"] == "query", None)
    assert check(adata).verdict == "over-integrated"  # the reference's labels show it too


def test_a_waiver_is_named_in_the_summary(over_integrated_mapping):
    first = check(over_integrated_mapping, {"scoring": {"n_neighborhoods": 5}})
    checksum = first.provenance.query.content_sha256
    waiver = {"submission": first.name, "check": "case-test", "reason": "A mild phenotype.", "sha256": checksum}
    result = check(over_integrated_mapping, {"waivers": [waiver]})
    assert (result.verdict, statuses(result)["case-test"]) == ("pass", "waived")
    assert "waived: case-test" in result.summary
