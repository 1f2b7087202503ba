"""Which conditions are controls and cases: declared, doubted and read back."""

import json

import pytest
from input_cases import JOINT, as_table, codes, document, is_query, mapping, of_samples, source, text, written

import mapqc_gate
from mapqc_gate.cli import main
from mapqc_gate.inputs import design
from mapqc_gate.io.documents import read_manifest


def validate(data, **changes):
    return mapqc_gate.validate(data, **JOINT | changes)


def relabelled(label, *samples):
    adata = mapping()
    adata.obs.loc[of_samples(adata, *samples), "condition"] = label
    return adata


def test_the_design_is_counted_from_the_data():
    adata = relabelled("COPD", 0, 16)
    adata.obs.loc[of_samples(adata, 14), "donor"] = "donor 13"
    groups = adata.obs.groupby(["role", "condition"])
    counted = {key: (rows["donor"].nunique(), rows["sample"].nunique(), len(rows)) for key, rows in groups}
    rows = validate(adata).design
    assert {(row.side, row.label): (row.donors, row.samples, row.cells) for row in rows} == counted
    assert [row.read_as for row in rows] == ["control", "case", "case", "control", "left out"]
    assert {row.donors for row in validate(adata, donor=None).design} == {None}


def test_every_output_shows_the_design(tmp_path, capsys):
    written(relabelled("<b>IPF</b>|[red]", 13, 14, 15, 16), tmp_path / "a.h5ad")
    manifest = str(document(tmp_path / "a.mapqc.yaml", **source("a.h5ad", JOINT)))
    for command in (["validate", manifest], ["check", manifest, "--threads", "1", "--out", str(tmp_path / "out")]):
        main(command)
        rows = [line.split()[:5] for line in capsys.readouterr().out.splitlines()]
        assert ["query", "<b>IPF</b>|[red]", "case", "4", "4"] in rows
    stored = json.loads((tmp_path / "out" / "result.json").read_text())["design"]
    assert [row["read_as"] for row in stored] == ["control", "case", "control"]
    assert "| query | `<b>IPF</b>\\|[red]` | case | 4 | 4 |" in (tmp_path / "out" / "summary.md").read_text()
    page = (tmp_path / "out" / "report.html").read_text().partition('<section id="design">')[2]
    assert "&lt;b&gt;IPF&lt;/b&gt;" in page.partition("</section>")[0]


@pytest.mark.parametrize(
    "label",
    [
        *("Control", "healthy.", "helthy", "heathly", "he\u0430lthy", "Healthy_2", "HealthyControl", "'healthy'"),
        *(
            "ctrl3",
            "CTL",
            "HC",
            "Normal lung",
            "adjacent normal",
            "wild-type",
            "WT",
            "mock",
            "Untreated",
            "non-diseased",
        ),
        *("PATO:0000461", "Doublet", "doublets", "Negative", "low quality", "QC_fail", "other", "unknown 2", "unkown"),
    ],
)
def test_a_lookalike_is_no_disease_unless_declared(label):
    adata = relabelled(label, 11, 12)
    found = validate(adata)
    assert codes(found) == ["condition-unclear"]
    assert [row.read_as for row in found.design if row.label == label] == ["unclear"]
    assert validate(adata, case=["disease", label])
    assert validate(adata, control=["healthy", label])


@pytest.mark.parametrize("label", ["unknown", "None", "NULL", "not reported", "-", "?"])
def test_a_placeholder_is_missing_unless_declared(label):
    adata = relabelled(label, 11, 12)
    assert codes(validate(adata)) == ["labels-missing"]
    assert validate(adata, case=["disease", label])
    assert [row.samples for row in validate(adata, control=["healthy", label]).design if row.label == label] == [2]


@pytest.mark.parametrize(
    "label",
    [
        *("COVID-19", "sham", "NR", "R", "RA", "IPF", "AML", "treated", "stimulated", "infected", "non-responder", "1"),
        *(
            "normal pressure hydrocephalus",
            "normal tension glaucoma",
            "impulse control disorder",
            "uncontrolled asthma",
        ),
        *(
            "triple negative breast cancer",
            "cancer of unknown primary",
            "IDH wild-type glioma",
            "unhealthy",
            "abnormal",
        ),
        *("non-small cell lung cancer", "mixed connective tissue disease", "MONDO:0005252", "HIV controller", "tumor"),
        *(
            "wild-type ATTR amyloidosis",
            "treatment-naive MS",
            "disease",
            "case",
            "patient",
            "Disease 2",
            "\u80ba\u708e",
        ),
    ],
)
def test_real_diseases_need_no_declaration(label):
    assert validate(relabelled(label, 13, 14, 15, 16)).findings == ()


@pytest.mark.parametrize(
    ("control", "case"),
    [("day 0", "day 7"), ("D-7", "D7"), ("LPS-", "LPS+"), ("OA", "RA"), ("stage I", "stage II"), ("groupA", "groupB")],
)
def test_a_case_may_be_named_much_like_its_control(control, case):
    adata = mapping()
    adata.obs["condition"] = adata.obs["condition"].map({"healthy": control, "disease": case})
    assert validate(adata, control=control)


def test_a_misspelling_of_any_declared_control_is_doubted():
    adata = relabelled("pre-surgrey", 12)
    adata.obs["condition"] = adata.obs["condition"].replace("healthy", "pre surgery")
    assert codes(validate(adata, control="pre surgery")) == ["condition-unclear"]


def test_declared_cases_are_all_there_and_no_others():
    assert validate(mapping(), case="Disease ").provenance.query.case == ("Disease ",)
    assert validate(mapping(), case="Disease ")
    assert "Did you mean 'disease'" in text(validate(mapping(), case=["disease", "diseaze"]), "cases-missing")
    assert "'asthma'" in text(validate(relabelled("asthma", 16), case="disease"), "condition-unclear")
    assert codes(validate(mapping(), case=["disease", "healthy"])) == ["condition-unclear"]
    assert codes(validate(mapping(), case=[])) == ["condition-unclear"]


def test_a_table_cut_before_its_cases_is_refused_under_the_manifest_that_init_wrote(tmp_path):
    table = as_table(mapping())
    table.to_csv(tmp_path / "lab.csv")
    assert main(["init", str(tmp_path / "lab.csv")]) == 0
    assert read_manifest(tmp_path / "lab.mapqc.yaml").submission.case == ("disease",)
    table[table["condition"] == "healthy"].to_csv(tmp_path / "lab.csv")
    (found,) = mapqc_gate.validate(tmp_path / "lab.mapqc.yaml").findings
    assert (found.code, found.key) == ("cases-missing", "case")


def test_init_takes_the_querys_clear_cases_and_asks_about_the_rest(tmp_path, capsys):
    adata = relabelled("Doublet", 12)
    adata.obs.loc[of_samples(adata, 0), "condition"] = "COPD"
    assert main(["init", str(written(adata, tmp_path / "lab.h5ad"))]) == 0
    assert "Fill in `case`, from: 'Doublet'" in capsys.readouterr().out
    assert read_manifest(tmp_path / "lab.mapqc.yaml").submission.case == ("disease",)
    assert codes(mapqc_gate.validate(tmp_path / "lab.mapqc.yaml")) == ["condition-unclear"]


def test_init_reads_the_conditions_from_a_sheet(tmp_path):
    adata = mapping()
    adata.obs[["sample", "condition"]].drop_duplicates().to_csv(tmp_path / "sheet.csv", index=False)
    del adata.obs["condition"]
    assert (
        main(["init", str(written(adata, tmp_path / "lab.h5ad")), "--sample-sheet", str(tmp_path / "sheet.csv")]) == 0
    )
    manifest = read_manifest(tmp_path / "lab.mapqc.yaml").submission
    assert (manifest.control, manifest.case) == (("healthy",), ("disease",))


@pytest.mark.parametrize("as_csv", [False, True])
def test_cases_in_another_column_are_not_overlooked(as_csv, tmp_path):
    data = mapping()
    data.obs["tissue_state"] = "healthy"
    if as_csv:
        as_table(data).to_csv(data := tmp_path / "a.csv")
    assert "'condition' has both" in text(validate(data, condition="tissue_state"), "cases-missing")
    assert validate(data, condition="tissue_state", case=[])


def test_a_column_of_barcodes_is_refused_and_not_read_back(monkeypatch):
    monkeypatch.setattr(design, "MAX_QUERY_SAMPLES", 100)
    adata = mapping()
    adata.obs.loc[is_query(adata), "condition"] = adata.obs_names[is_query(adata)]
    found = validate(adata)
    assert "conditions is 800" in text(found, "too-large")
    assert found.design == ()


def test_a_query_of_only_controls_is_valid():
    adata = mapping()
    assert validate(adata[~is_query(adata) | (adata.obs["condition"] == "healthy")].copy()).findings == ()
