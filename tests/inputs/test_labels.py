"""One notion of missing and one of the same id, and labels that can be read in two ways."""

from dataclasses import replace

import numpy as np
import pytest
from input_cases import JOINT, assert_clean, codes, is_query, mapping, of_samples, text

import mapqc_gate
from mapqc_gate import Verdict
from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.simulate import Scenario

INVISIBLE = [lambda label: f"{label}\u200b", lambda label: f"\ufeff{label} ", lambda label: label.replace(" ", "  ")]


def respelt(column, change, step=3):
    """Some cells of every label get another spelling."""
    adata = mapping()
    adata.obs.loc[adata.obs_names[::step], column] = [change(label) for label in adata.obs[column].iloc[::step]]
    return adata


def donors(prepared, reading=None):
    """The query's samples, by number, in groups that count as one person."""
    mapped = prepared.mapping if reading is None else reading.apply(prepared.mapping)
    samples = mapped.query.samples.dropna(subset="donor")
    groups = (sorted(int(name.split()[1]) for name in rows["name"]) for _, rows in samples.groupby("donor"))
    return sorted(group for group in groups if len(group) > 1)


@pytest.mark.parametrize("change", [*INVISIBLE, str.upper])
@pytest.mark.parametrize("column", ["sample", "dataset", "condition", "donor", "cell_type", "role"])
def test_spellings_of_a_label_are_one(column, change):
    assert_clean(prepare(respelt(column, change), **JOINT))


@pytest.mark.parametrize("change", ["{}.0".format, "00{}".format])
@pytest.mark.parametrize("column", ["sample", "dataset", "donor", "cell_type"])
def test_numbers_are_one_however_they_are_written(column, change):
    adata = mapping()
    adata.obs[column] = adata.obs[column].astype("category").cat.codes.astype(str).astype(object)
    expected = prepare(adata, **JOINT)
    adata.obs.loc[adata.obs_names[::3], column] = adata.obs[column].iloc[::3].map(change)
    assert_clean(prepare(adata, **JOINT), expected)


def test_sample_ids_that_differ_in_case_go_by_their_donors():
    assert codes(prepare(respelt("sample", str.upper), **JOINT | {"donor": None})) == ["samples-ambiguous"] * 2
    adata = mapping()
    adata.obs.loc[of_samples(adata, 10), "sample"] = "SAMPLE 9"
    assert len(prepare(adata, **JOINT).mapping.query.samples) == 8
    assert "'SAMPLE 9' and 'sample 9'" in text(prepare(adata, **JOINT | {"donor": None}), "samples-ambiguous")


def test_a_querys_cell_types_are_spelt_as_the_references():
    adata = mapping()
    adata.obs.loc[is_query(adata), "cell_type"] = adata.obs["cell_type"].str.title()
    assert_clean(prepare(adata, **JOINT))


@pytest.mark.parametrize("word", ["unknown", "pooled", "None", "na", "Doublet", "not available", "\u200b"])
def test_a_placeholder_is_no_donor(word):
    adata = mapping()
    adata.obs["donor"] = word
    prepared = prepare(adata, **JOINT)
    assert_clean(prepared, prepare(adata, **JOINT | {"donor": None}))
    assert prepared.other_readings == ()


@pytest.mark.parametrize("word", ["unlabeled", "Unlabelled", "None", "unassigned", "NULL", "?"])
def test_a_placeholder_is_no_cell_type_sample_or_dataset(word):
    for column in ("cell_type", "sample", "dataset"):
        adata = mapping()
        adata.obs.loc[is_query(adata), column] = word
        prepared = prepare(adata, **JOINT)
        assert (
            prepared.mapping.query.cell_type is None if column == "cell_type" else "labels-missing" in codes(prepared)
        )


def test_the_content_checksum_is_that_of_the_first_release():
    adata = mapping()
    adata.obsm["X_emb"] = (np.arange(2300 * 6).reshape(2300, 6) ** 2 % 10007 / 8 - 600).astype("f4")
    adata.obs["sample"] = adata.obs["donor"] = [f"S{row // 100:02}" for row in range(2300)]
    adata.obs["dataset"] = [f"study\u200b {row // 500}" for row in range(2300)]
    adata.obs["condition"] = ["healthy"] * 1900 + ["IPF"] * 400
    adata.obs["cell_type"] = ["T cell", "t cell", "unlabeled", "Unknown"] * 575
    released = "cdc01f58e65014eebb49f5c669badd6d0d27443f9431e77d367e552d8e636dde"  # as 0.1.0 gives it
    assert prepare(adata, **JOINT).provenance.query.content_sha256 == released


def test_one_person_in_two_spellings_is_one_donor():
    adata = mapping()
    adata.obs.loc[of_samples(adata, 14), "donor"] = "Donor 13"
    prepared = prepare(adata, **JOINT)
    assert (donors(prepared), prepared.other_readings) == ([[13, 14]], ())
    assert "Donor 13" in text(prepared, "spellings-merged")


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ({"donor": "donor 13", "dataset": "second site"}, "is in both"),
        ({"donor": "Donor_013"}, "nearly the same"),
        ({"donor": None}, "has no donor"),
    ],
)
def test_what_may_be_one_person_gets_a_second_reading(labels, words):
    adata = mapping()
    adata.obsm["X_emb"][of_samples(adata, 13, 14)] += 5
    adata.obs.loc[of_samples(adata, 14), list(labels)] = list(labels.values())
    prepared = prepare(adata, **JOINT)
    (reading,) = prepared.other_readings
    assert (donors(prepared), donors(prepared, reading)) == ([], [[13, 14]])
    assert words in text(prepared, "donors-uncertain")


def test_pools_that_share_a_donor_may_be_one_person_but_stray_cells_say_nothing():
    for step, expected in ((3, [[[13, 14]]]), (30, [])):
        adata = mapping()
        adata.obs.loc[adata.obs_names[of_samples(adata, 13, 14)][::step], "donor"] = "donor 99"
        prepared = prepare(adata, **JOINT)
        assert [donors(prepared, reading) for reading in prepared.other_readings] == expected


def simulated(**settings):
    adata = Scenario(reference_cells=5000, query_cells=2400, dimensions=8, cell_types=4, **settings).build()
    adata.obs = adata.obs.astype(object)
    return adata


def test_two_readings_of_the_donors_are_refused_only_if_their_verdicts_differ():
    adata = simulated(case_effect=2.5, control_samples=6, case_samples=6)
    cases = adata.obs["sample"][adata.obs["condition"] == "disease"].unique()
    adata.obs.loc[adata.obs["sample"] == cases[0], "donor"] = None
    result = mapqc_gate.check(adata, threads=1, **JOINT)
    assert (result.verdict, codes(result, "warning").count("donors-uncertain")) == ("pass", 1)

    adata.obs.loc[adata.obs["sample"].isin(cases[:-1]), "donor"] = None
    for judge in (mapqc_gate.check, mapqc_gate.explain):
        result = judge(adata, threads=1, **JOINT)
        assert result.verdict == "invalid"
        assert "is pass if these are different people, and" in text(result, "donors-ambiguous")


def test_reference_cells_without_a_condition_are_named_and_go_with_their_sample():
    adata = mapping()
    adata.obs.loc[of_samples(adata, 0), "condition"] = "tumor"
    expected = prepare(adata, **JOINT)
    adata.obs.loc[adata.obs_names[of_samples(adata, 0, 1)][::2], "condition"] = None
    prepared = prepare(adata, **JOINT)
    assert_clean(prepared, expected)
    assert "'sample 1'" in text(prepared, "reference-unlabelled")
    assert "'sample 0'" not in text(prepared, "reference-unlabelled")
    assert prepared.other_readings == ()


def test_unlabelled_reference_samples_cannot_carry_a_pass():
    adata = mapping()
    adata.obs.loc[of_samples(adata, 0, 1), "condition"] = "unknown"
    prepared = prepare(adata, **JOINT)
    (reading,) = prepared.other_readings
    assert len(prepared.mapping.reference) == 1500
    assert_clean(
        replace(prepared, mapping=reading.apply(prepared.mapping)),
        prepare(adata[~of_samples(adata, 0, 1)].copy(), **JOINT),
    )
    assert reading.refusal(Verdict.PASS, Verdict.UNDER_INTEGRATED).code == "reference-ambiguous"
    assert reading.refusal(Verdict.PASS, Verdict.INCONCLUSIVE) is None


def test_a_sample_is_never_compared_with_itself():
    adata = mapping()
    adata.obs["dataset"] = "one"
    assert prepare(adata, **JOINT).mapping is not None
    adata.obs.loc[of_samples(adata, 9), "sample"] = "Sample 0"
    assert codes(prepare(adata, **JOINT)) == ["sample-shared"]
