"""Whole verdicts on mappings with a known truth."""

from dataclasses import replace

import numpy as np
import pytest

import mapqc_gate
from benchmarks.verdicts import damage, simulated
from benchmarks.verdicts.lung import DAMAGE, damaged, query_moved
from mapqc_gate.demo import LUNG_COLUMNS
from mapqc_gate.simulate import COLUMNS, Scenario


def check(adata, policy=None, **changes):
    policy = policy and mapqc_gate.Policy(version=1, **policy)
    return mapqc_gate.check(adata, **COLUMNS | changes, policy=policy)


def statuses(result):
    return {check.name.value: check.status.value for check in result.checks}


def codes(result):
    return {finding.code for finding in result.findings}


def types_with(status, result):
    return {group.name for group in result.groups if group.status == status}


def fix_of(result, name):
    return next(check.fix for check in result.checks if check.name == name)


def rows(adata, column, *values):
    return (adata.obs[column].isin(values) & (adata.obs["role"] == "query")).to_numpy()


def relabel(adata, column, chosen, value):
    adata.obs[column] = adata.obs[column].astype(object).mask(chosen, value)


@pytest.mark.parametrize("seed", range(len(simulated.KINDS)), ids=list(simulated.KINDS))
def test_a_slice_of_the_simulated_benchmark(seed):
    seen = simulated.judged(seed, largest=10_000)
    assert seen["right"], seen


def test_the_lung_mapping_passes_and_names_the_cell_types_that_its_authors_name(lung):
    result = mapqc_gate.check(lung, **LUNG_COLUMNS, donor="donor_id")
    assert result.verdict == "pass"
    assert {"Pericytes", "Smooth muscle"} <= types_with("case-specific", result)
    assert [donor.name for donor in result.control.donors] == ["NML2", "NML3"]


@pytest.mark.parametrize("damage", DAMAGE, ids=lambda damage: damage.__name__)
def test_a_damaged_lung_mapping_is_caught(lung, damage):
    assert mapqc_gate.check(damaged(lung, damage), **LUNG_COLUMNS).verdict == DAMAGE[damage]


def test_a_few_cells_of_the_lung_query_are_not_rejected(lung):
    controls = np.flatnonzero((lung.obs["r_or_q"] == "q") & (lung.obs["lung_condition"] == "Healthy"))
    for seed in range(3):
        few = np.random.default_rng(seed).choice(controls, 72, replace=False)
        thinned = lung[np.union1d(few, np.flatnonzero(lung.obs["r_or_q"] == "r"))].copy()
        assert mapqc_gate.check(thinned, **LUNG_COLUMNS).verdict == "inconclusive"


def test_a_lung_query_moved_just_off_the_reference_is_not_taken_for_crowding(lung):
    """In this direction the few neighborhoods that reach the reference are too wide to see the shift."""
    result = mapqc_gate.check(damaged(lung, query_moved, seed=1), **LUNG_COLUMNS)
    assert result.verdict == "under-integrated"
    assert result.control.stranded_share > 0.2


def test_the_cell_table_holds_the_published_score(small_scenario):
    adata = replace(small_scenario, query_cells=12_000).build()
    result = check(adata, {"scoring": {"n_neighborhoods": 60, "k_min": 2500, "k_max": 5000}})
    centers = list(result.tables.neighborhoods["center"])
    published = mapqc_gate.score(adata, **COLUMNS, centers=centers, k_min=2500, k_max=5000).cells["mapqc_score"]
    assert published.count() > 5000
    np.testing.assert_allclose(result.cells["mapqc_score"], published, rtol=1e-9, atol=1e-9)


def test_a_batch_effect_in_some_types_names_them(good_mapping):
    adata = good_mapping.copy()
    adata.obsm["X_emb"][rows(adata, "cell_type", "type 0", "type 1")] += 30
    result = check(adata)
    assert result.verdict == "under-integrated"
    assert set(result.control.driving_groups) == types_with("set-aside", result) == {"type 0", "type 1"}
    assert "Some cell types mix, but not type 0, type 1" in fix_of(result, "control-test")
    assert result.control.stranded_share > 0.5
    assert statuses(result)["case-test"] == "skipped"


def test_one_odd_control_donor_is_named_and_rejects_nothing(good_mapping):
    adata = good_mapping.copy()
    adata.obsm["X_emb"][rows(adata, "sample", "sample 16")] += 3
    result = check(adata)
    assert (result.verdict, "distant-control-sample" in codes(result)) == ("pass", True)

    adata.obsm["X_emb"][rows(adata, "sample", "sample 17")] -= 3
    result = check(adata)
    assert result.verdict == "inconclusive"
    assert set(result.control.driving_samples) == {"sample 16", "sample 17"}
    assert f"About {result.control.more_donors} more control donors" in fix_of(result, "control-test")
    assert "but not sample 16, sample 17" in fix_of(result, "control-test")


def test_one_control_donor_can_pass_but_never_be_rejected(small_scenario):
    alone = replace(small_scenario, control_samples=1)
    assert statuses(check(alone.build()))["control-test"] == "passed"
    assert check(replace(alone, batch_effect=6).build()).verdict == "inconclusive"


def test_samples_of_one_control_donor_are_one_piece_of_evidence(under_integrated_mapping):
    adata = under_integrated_mapping.copy()
    relabel(adata, "donor", rows(adata, "condition", "healthy"), "only")
    assert check(adata, donor="donor").verdict == "inconclusive"


def test_sample_is_advised_as_the_batch_only_where_it_cannot_erase_cases(small_scenario, under_integrated_mapping):
    without_cases = replace(small_scenario, batch_effect=5, case_samples=0).build()
    assert "the sample" in fix_of(check(without_cases), "control-test")
    advice = fix_of(check(under_integrated_mapping), "control-test")
    assert advice.startswith("The whole query")
    assert "sample" not in advice


@pytest.mark.parametrize("scale", [0.4, 2])
def test_a_change_of_scale_is_named(good_mapping, scale):
    adata = good_mapping.copy()
    adata.obsm["X_emb"][rows(adata, "role", "query")] *= scale
    result = check(adata)
    assert result.verdict == "under-integrated"
    assert "another scale" in fix_of(result, "control-test")


def test_a_collapsed_query_is_over_integrated_though_its_controls_do_not_mix(good_mapping):
    adata = good_mapping.copy()
    damage.types_collapsed(adata, None)
    result = check(adata)
    assert (result.verdict, statuses(result)["control-test"]) == ("over-integrated", "failed")
    assert "collapsed" in result.summary


def test_every_share_can_be_counted_from_the_cell_table(small_scenario):
    result = check(replace(small_scenario, batch_effect=2).build())
    cells = result.cells[result.cells["control"] & (result.cells["state"] != "unjudged")]
    distant = cells["state"] != "close"
    assert 0.05 < distant.mean() < 0.95
    by_donor = distant.groupby(cells["sample"], observed=True).mean()
    assert {donor.name: donor.distant_share for donor in result.control.donors} == pytest.approx(by_donor.to_dict())
    assert result.control.distant_share == pytest.approx(by_donor.median())
    by_type = distant.groupby(cells["cell_type"], observed=True).mean()
    assert {group.name: group.control_share for group in result.groups} == pytest.approx(by_type.to_dict())


@pytest.mark.parametrize(("batch_effect", "verdict"), [(0.5, "inconclusive"), (6, "under-integrated")])
def test_crowding_is_told_from_distance(small_scenario, batch_effect, verdict):
    adata = replace(small_scenario, reference_cells=2000, query_cells=16_000, batch_effect=batch_effect).build()
    result = check(adata, {"scoring": {"k_min": 200, "k_max": 400}})
    assert result.verdict == verdict
    assert (result.cells["reason"] == ("stranded" if batch_effect > 1 else "crowded")).mean() > 0.2
    assert ((result.cells["state"] == "stranded").mean() > 0.5) == (batch_effect > 1)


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


def test_neighborhoods_are_added_only_near_the_limit(small_scenario):
    adata = replace(
        small_scenario, batch_effect=1.7, donor_effect=0.3, control_samples=12, case_samples=0, query_cells=6000
    ).build()
    first = check(adata, {"limits": {"control_share": 0.9}})
    at_the_limit = {"limits": {"control_share": first.control.distant_share}}
    assert len(first.tables.neighborhoods) == 300 < len(check(adata, at_the_limit).tables.neighborhoods)
    assert len(check(adata, at_the_limit | {"scoring": {"max_neighborhoods": 400}}).tables.neighborhoods) == 400


def test_a_small_unmixed_type_is_set_aside_and_is_no_case_signal():
    result = check(Scenario(batch_effect=8, batch_types=(7,), case_effect=0).build())
    assert result.verdict == "over-integrated"
    assert types_with("set-aside", result) == {"type 7"}


def test_labels_change_neither_test(good_mapping):
    adata = good_mapping.copy()
    adata.obs["coarse"] = adata.obs["cell_type"] == "type 0"
    results = [check(adata, cell_type=column) for column in ("cell_type", "coarse", None)]
    tests = {
        tuple((c.status, c.value, c.interval) for c in result.checks if c.name in ("control-test", "case-test"))
        for result in results
    }
    assert len(tests) == 1
    assert types_with("case-specific", results[0]) == {"type 2"}


def test_a_change_in_abundance_is_no_disease(over_integrated_mapping):
    adata = over_integrated_mapping
    fewer = rows(adata, "condition", "disease") & rows(adata, "cell_type", "type 0") & (np.arange(adata.n_obs) % 4 > 0)
    assert check(adata[~fewer].copy()).case.labels[0].status != "retained"


def test_pairs_show_a_disease_that_donors_would_hide(small_scenario):
    adata = replace(small_scenario, paired=True, donor_effect=0.3, case_effect=2.5).build()
    for number, donor in enumerate(sorted(set(adata.obs["donor"]))):
        adata.obsm["X_emb"][(adata.obs["donor"] == donor).to_numpy()] += np.random.default_rng(number).normal(size=10)
    paired, unpaired = (check(adata, donor=column).case.labels[0] for column in ("donor", None))
    assert (paired.status, paired.best.paired, unpaired.status) == ("retained", True, "undecided")


@pytest.mark.parametrize(
    ("before", "after", "verdict", "status"),
    [(6, 6, "pass", "retained"), (6, 0.5, "over-integrated", "not-retained"), (0, 0, "pass", "no-difference")],
)
def test_the_earlier_embedding_shows_what_was_erased(small_scenario, before, after, verdict, status):
    adata = replace(small_scenario, before=True, case_effect_before=before, case_effect=after).build()
    result = check(adata, embedding_before="X_before")
    assert (result.verdict, result.case.labels[0].status) == (verdict, status)
    assert result.kept.structure > 0.95
    if before:
        assert result.kept.difference == pytest.approx(1 if after == before else 0.3, abs=0.3)
        assert result.groups[2].contrasts[0].kept == pytest.approx(result.kept.difference, abs=0.2)
    else:
        assert result.kept.difference is None
        assert "no difference to keep" in result.summary


def test_one_of_two_states_erased_is_a_loss_though_the_other_survives(small_scenario):
    adata = replace(small_scenario, before=True).build()
    adata.obsm["X_before"][rows(adata, "condition", "disease") & rows(adata, "cell_type", "type 0"), 0] += 6
    assert check(adata).verdict == "pass"
    assert check(adata, embedding_before="X_before").verdict == "over-integrated"


def test_an_earlier_embedding_of_noise_clears_nothing(over_integrated_mapping):
    adata = over_integrated_mapping.copy()
    adata.obsm["X_before"] = np.random.default_rng(0).normal(size=(adata.n_obs, 20))
    assert check(adata, embedding_before="X_before").verdict == "inconclusive"


def test_without_the_earlier_embedding_only_enough_data_can_show_an_erasure(small_scenario, over_integrated_mapping):
    result = check(over_integrated_mapping)
    assert result.verdict == "over-integrated"
    assert "`embedding_before=`" in fix_of(result, "case-test")
    few = replace(small_scenario, case_effect=0, case_samples=2, control_samples=2, donor_effect=1.5).build()
    assert statuses(check(few))["case-test"] == "inconclusive"


def test_a_reference_of_one_study_needs_no_setting(small_scenario):
    result = check(replace(small_scenario, datasets=1, study_effect=0, batch_effect=0).build())
    assert (result.verdict, "reference-one-study" in codes(result)) == ("pass", True)
    assert result.provenance.parameters.exclude_same_dataset is False
    assert "one study" in check(replace(small_scenario, datasets=1, batch_effect=5).build()).summary


def test_an_atlas_that_is_not_integrated_passes_nothing(small_scenario):
    result = check(replace(small_scenario, study_effect=3, batch_effect=2).build())
    assert (result.verdict, statuses(result)["baseline"]) == ("inconclusive", "inconclusive")


@pytest.mark.parametrize(("shift", "verdict"), [(7 / 10**0.5, "pass"), (30, "under-integrated")])
def test_a_disease_may_move_every_cell_but_not_off_the_map(over_integrated_mapping, shift, verdict):
    adata = over_integrated_mapping.copy()
    adata.obsm["X_emb"][rows(adata, "condition", "disease")] += shift
    assert check(adata).verdict == verdict


def test_swapped_names_fail_but_each_side_may_number_its_own_clusters(good_mapping):
    adata = good_mapping.copy()
    first, second = (rows(adata, "cell_type", name) for name in ("type 0", "type 1"))
    relabel(adata, "cell_type", first, "type 1")
    relabel(adata, "cell_type", second, "type 0")
    result = check(adata)
    assert (result.verdict, types_with("set-aside", result)) == ("over-integrated", {"type 0", "type 1"})
    adata.obs["cell_type"] = adata.obs["cell_type"].str.removeprefix("type ")
    assert check(adata).verdict == "pass"


@pytest.mark.parametrize(("follows", "status"), [(1, "inconclusive"), (0, "failed"), (-1, "failed")])
def test_a_batch_effect_explains_a_moved_type_but_not_a_merge_or_a_swap(good_mapping, follows, status):
    """The query's type 0 lies on the reference's type 1, and its type 1 moves along, stays, or lies on type 0."""
    adata = good_mapping.copy()
    first, second = (rows(adata, "cell_type", name) for name in ("type 0", "type 1"))
    cells = adata.obsm["X_emb"]
    shift = cells[second].mean(axis=0) - cells[first].mean(axis=0)
    cells[first] += shift
    cells[second] += follows * shift
    cells[rows(adata, "role", "query")] += 1
    found = statuses(check(adata))
    assert (found["control-test"] != "passed", found["placement"]) == (True, status)


def test_a_small_type_that_the_controls_lack_is_no_disease():
    adata = Scenario(reference_cells=8000, query_cells=6000, case_effect=0, separation=1.2).build()
    lacking = rows(adata, "cell_type", "type 7") & rows(adata, "condition", "healthy")
    assert check(adata[~lacking].copy()).case.labels[0].status != "retained"


def test_a_type_that_only_the_cases_have_is_a_case_signal(good_mapping):
    adata = good_mapping.copy()
    relabel(adata, "cell_type", adata.obs["diseased"], "aberrant")
    result = check(adata)
    assert (result.verdict, result.case.labels[0].best.group) == ("pass", "aberrant")


def test_samples_of_one_donor_do_not_replicate_each_other(small_scenario):
    adata = replace(small_scenario, affected_samples=3).build()
    relabel(adata, "donor", rows(adata, "sample", "sample 20", "sample 21", "sample 22"), "odd")
    assert check(adata).verdict == "pass"
    assert check(adata, donor="donor").case.labels[0].status != "retained"


def test_two_of_many_samples_are_no_replication_even_where_the_rest_are_thin():
    adata = Scenario(reference_cells=8000, query_cells=6000, cell_types=4, case_samples=9, affected_samples=2).build()
    others = rows(adata, "condition", "disease") & ~rows(adata, "sample", "sample 34", "sample 35")
    assert check(adata[~(others & rows(adata, "cell_type", "type 2"))].copy()).verdict != "pass"


def test_one_retained_label_passes_and_the_rest_warn(small_scenario):
    adata = replace(small_scenario, case_samples=6, affected_samples=3, query_cells=4000).build()
    relabel(adata, "condition", rows(adata, "sample", "sample 20", "sample 21", "sample 22"), "fibrosis")
    result = check(adata)
    assert result.verdict == "pass"
    assert [label.label for label in result.case.labels if label.status == "retained"] == ["fibrosis"]
    assert "case-not-retained" in codes(result)


@pytest.mark.parametrize("cells", [5, 10_000])
def test_a_label_of_one_donor_neither_carries_nor_clouds_an_erased_disease(small_scenario, cells):
    adata = replace(small_scenario, case_samples=5, affected_samples=1, query_cells=4000).build()
    odd = rows(adata, "sample", "sample 20")
    relabel(adata, "condition", odd, "odd")
    result = check(adata[~odd | (odd.cumsum() <= cells)].copy())
    assert result.verdict == "over-integrated"
    assert {label.label: label.status for label in result.case.labels} == {
        "disease": "not-retained",
        "odd": "undecided",
    }


def test_a_small_dataset_with_a_batch_effect_fails():
    adata = Scenario(control_samples=14, case_samples=0, unevenness=0).build()
    small = rows(adata, "sample", "sample 30", "sample 31")
    relabel(adata, "dataset", small, "second study")
    adata.obsm["X_emb"][small] += 2
    result = check(adata)
    assert (result.verdict, statuses(result)["control-test"]) == ("under-integrated", "passed")
    assert [dataset.control_share > 0.9 for dataset in result.datasets] == [False, True]


@pytest.mark.parametrize("types", [("type 0", "type 1", "type 2", "type 3"), ("type 2", "type 3")])
def test_a_batch_effect_in_a_dataset_without_controls_is_no_case_signal(over_integrated_mapping, types):
    adata = over_integrated_mapping.copy()
    cases = rows(adata, "condition", "disease")
    relabel(adata, "dataset", cases, "second study")
    adata.obsm["X_emb"][cases & rows(adata, "cell_type", *types)] += 2
    assert check(adata).verdict == "inconclusive"


def test_labels_are_transferred_where_the_query_has_none(good_mapping):
    adata, query = good_mapping.copy(), (good_mapping.obs["role"] == "query").to_numpy()
    relabel(adata, "cell_type", query, None)
    result = check(adata)
    assert (result.verdict, result.provenance.grouping) == ("pass", "transferred labels")
    healthy = ~good_mapping.obs["diseased"][query]
    assert (result.cells["cell_type"].astype(str) == good_mapping.obs["cell_type"][query])[healthy].mean() > 0.98
    assert result.cells["label_uncertainty"].between(0, 1).all()


def test_noise_without_cases_fails_by_its_labels_or_is_inconclusive(small_scenario):
    adata = replace(small_scenario, case_samples=0).build()
    adata.obsm["X_emb"][:] = np.random.default_rng(0).normal(size=adata.obsm["X_emb"].shape)
    assert check(adata).verdict == "over-integrated"
    assert check(adata, cell_type=None).verdict == "inconclusive"
    untested = check(adata, {"untested_biology": "accepted"}, cell_type=None)
    assert untested.verdict == "pass"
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
