"""A sheet that is given is used."""

import pytest
from input_cases import APART, JOINT, assert_clean, codes, document, mapping, sides, source, text, written

import mapqc_gate
from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.io.files import sha256_of


@pytest.fixture
def sheet(tmp_path):
    def write(adata, columns, change=lambda rows: rows):
        rows = adata.obs[["sample", *columns]].drop_duplicates().to_csv(index=False)
        (tmp_path / "sheet.csv").write_text(change(rows), encoding="utf-8")
        return tmp_path / "sheet.csv"

    return write


def without(adata, *columns):
    adata = adata.copy()
    adata.obs = adata.obs.drop(columns=list(columns))
    return adata


def test_ids_match_apart_from_case_and_leading_zeros(sheet):
    adata = mapping()
    prepared = prepare(
        without(adata, "donor"),
        sample_sheet=sheet(adata, ["donor"], lambda rows: rows.replace("sample ", "Sample\u00a0")),
        **JOINT,
    )
    assert_clean(prepared)
    adata.obs["sample"] = adata.obs["sample"].str.replace("sample ", "00")
    path = sheet(adata, ["donor"], lambda rows: rows.replace("\n00", "\n"))
    prepared = prepare(without(adata, "donor"), sample_sheet=path, **JOINT)
    assert_clean(prepared, prepare(adata, **JOINT))
    assert "'9' for '009'" in text(prepared, "spellings-merged")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows.replace("sample ", "S"), "No row of the sample sheet matches"),
        (lambda rows: rows.partition("\n")[0], "has no rows"),
        (lambda rows: rows.replace("sample 16", "sample_16"), "'sample_16' (nearest: 'sample 16')"),
        (lambda rows: rows.replace("sample 16", "X"), "have no row: 'sample 16'"),
        (lambda rows: rows.replace("sample 0,", "smple 0,"), "'smple 0' (nearest: 'sample 0')"),
        (lambda rows: rows.replace("study 1", "Study one"), "in 'Study one' (the data has it in 'study 1')"),
    ],
)
def test_rows_that_miss_their_samples_are_refused(change, words, sheet, tmp_path):
    adata, path = without(mapping(), "donor"), sheet(mapping(), ["dataset", "donor"], change)
    prepared = prepare(adata, sample_sheet=path, **JOINT)
    assert codes(prepared) == ["sheet-unmatched"]
    assert words in text(prepared, "sheet-unmatched")
    with pytest.raises(ValueError, match="sheet-unmatched"):
        mapqc_gate.pack(adata, tmp_path / "packed.h5ad", sample_sheet=path, **JOINT)


def test_a_misspelt_row_cannot_hide_a_contradiction(sheet):
    path = sheet(mapping(), ["condition"], lambda rows: rows.replace("sample 0,healthy", "sample-0,tumor"))
    assert codes(prepare(mapping(), sample_sheet=path, **JOINT)) == ["sheet-unmatched"]


def test_a_wrong_sample_column_is_the_only_error(sheet):
    path = sheet(mapping(), ["condition"])
    assert codes(prepare(without(mapping(), "condition"), sample_sheet=path, **JOINT | {"sample": "id"})) == [
        "column-missing"
    ]


def test_a_cohorts_further_rows_get_a_warning(sheet):
    query, reference = sides()
    path = sheet(query, ["condition"], lambda rows: rows + "sample 17,disease\n")
    query, reference = without(query, "condition"), without(reference, "condition")
    prepared = prepare(query, reference=reference, sample_sheet=path, **APART)
    assert (codes(prepared), codes(prepared, "warning")) == ([], ["sheet-rows-unused"])


def test_cases_that_only_the_sheet_has_are_lost(sheet):
    adata = mapping()
    controls, path = adata[adata.obs["condition"] == "healthy"].copy(), sheet(adata, ["condition"])
    assert codes(prepare(controls, sample_sheet=path, **JOINT)) == ["cases-missing"]
    assert codes(prepare(controls, sample_sheet=path, case=[], **JOINT)) == []


def test_blank_conditions_are_named_by_line(sheet):
    query, reference = sides()
    path = sheet(
        query[query.obs.sort_values("condition", ascending=False).index],
        ["condition"],
        lambda rows: rows.replace("healthy", ""),
    )
    prepared = prepare(without(query, "condition"), reference=reference, sample_sheet=path, **APART)
    assert "no condition on lines 2 to 5" in text(prepared, "labels-missing")


def test_a_references_sheet_is_pinned_and_must_match(sheet, tmp_path):
    query, reference = sides()
    path, atlas = sheet(reference, ["condition"]), written(without(reference, "condition"), tmp_path / "atlas.h5ad")

    def under(**keys):
        pinned = source("atlas.h5ad", sha256=sha256_of(atlas), sample_sheet=path.name, **keys)
        return prepare(query, policy=document(tmp_path / "policy.yaml", reference=pinned), **APART)

    checksum = sha256_of(path)
    assert checksum in text(under(), "sheet-unpinned")
    assert under().provenance.reference.sample_sheet_sha256 == checksum
    assert under(sample_sheet_sha256=checksum).findings == ()
    calibration = mapqc_gate.calibrate(policy=tmp_path / "policy.yaml", plant_shifts=False, threads=1)
    assert calibration.policy.reference.sample_sheet_sha256 == checksum

    sheet(reference, ["condition"], lambda rows: rows.replace("sample ", "S"))
    assert codes(under(sample_sheet_sha256=checksum)) == ["checksum-mismatch"]
    assert codes(under()) == ["sheet-unmatched"]
