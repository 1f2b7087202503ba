"""Tables of cells and sample sheets, as R, Windows and spreadsheets save them."""

import csv
import gzip

import numpy as np
import openpyxl
import pytest
from input_cases import (
    APART,
    JOINT,
    as_table,
    assert_clean,
    codes,
    document,
    is_query,
    mapping,
    sides,
    source,
    text,
    written,
)

from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.io.files import sha256_of


def with_header(change):
    return lambda table: table.rename(columns=change).to_csv()


def write_table(table, sep=" "):
    """As R's function does: row names without a header field, and a backslash before a quote within a value."""

    def row(values):
        fields = ['"' + value.replace('"', '\\"') + '"' if isinstance(value, str) else str(value) for value in values]
        return sep.join(fields) + "\n"

    named = table.astype(object).set_axis(table.index.astype(str))
    return row(table.columns) + "".join(map(row, named.itertuples()))


def only_last(table, value, others=""):
    return table.assign(notes=[others] * (len(table) - 1) + [value])


def width(table):
    return table.shape[1]


SAVED = {
    "plain": lambda table: table.to_csv(),
    "tabs": lambda table: table.to_csv(sep="\t"),
    "bars": lambda table: table.to_csv(sep="|"),
    "commas among tabs": lambda table: table.assign(notes="CD4-positive, alpha-beta, " * 9).to_csv(sep="\t"),
    "apostrophes": lambda table: table.assign(assay="10x 3' v2", notes="'90s").to_csv(),
    "many titles": lambda table: "Sample and condition, by donor; v1\n" * 20 + table.to_csv(sep="\t"),
    "windows": lambda table: "\ufeff" + table.to_csv(lineterminator="\r\n"),
    "old mac": lambda table: table.to_csv(lineterminator="\r"),
    "semicolons": lambda table: table.to_csv(sep=";", decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(decimal=","),
    "separator line": lambda table: "sep=;\n" + table.to_csv(sep=";"),
    "title": lambda table: "Sample list, part 1, part 2 (Müller)\n\n" + table.to_csv(),
    "padded title": lambda table: "\ufeffSample" + "," * width(table) + "\r\n" + table.to_csv(),
    "empty rows": lambda table: "\n" + table.to_csv().replace("\n", f"\n\n{',' * width(table)}\n \n", 3) + ",,\n",
    "upper case": with_header(str.upper),
    "spaced header": with_header(lambda name: f" {name.replace('_', ' ').title()} "),
    "spaces": lambda table: table.to_csv(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "trailing delimiter": lambda table: table.to_csv(lineterminator="\n").replace("\n", ",\n"),
    "columns reversed": lambda table: table.iloc[:, ::-1].to_csv(),
    "other columns": lambda table: table.assign(notes='a; b, "c"\nd').to_csv(),
    "non-breaking spaces": lambda table: table.to_csv().replace("sample 9", "sample\u00a09", 1),
    "escaped quotes": lambda table: write_table(table.assign(notes='called "fresh" by the lab')),
    "escaped quotes and commas": lambda table: write_table(table.assign(notes='a 5", long'), ","),
    "a late escaped quote": lambda table: write_table(only_last(table, 'a 5" biopsy', "none")),
    "a backslash that ends a value": lambda table: table.assign(path="C:\\runs\\").iloc[:, ::-1].to_csv(quoting=1),
    "row names, last column mostly empty": lambda table: only_last(table, "x").to_csv(sep="\t", index_label=False),
    "row names, last column empty": lambda table: table.assign(notes="").to_csv(sep="\t", index_label=False),
    "delimiter ends rows, not header": lambda table: table.to_csv().replace("\n", ",\n").replace(",\n", "\n", 1),
    "write.table": lambda table: table.to_csv(sep=" ", index_label=False),
    "write.table with tabs": lambda table: table.to_csv(sep="\t", index_label=False),
}


def saved(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize("form", SAVED)
def test_a_table_however_it_was_saved(form, tmp_path):
    prepared = prepare(saved(tmp_path, SAVED[form](as_table(mapping()))), **JOINT)
    assert_clean(prepared)
    assert list(prepared.mapping.names) == list(mapping().obs_names[1500:])


def test_parquet_and_gzip(tmp_path):
    table = as_table(mapping())
    table.astype({"sample": "category"}).to_parquet(tmp_path / "cells.parquet")
    for path in (tmp_path / "cells.parquet", saved(tmp_path, gzip.compress(table.to_csv().encode()), "cells.csv.gz")):
        prepared = prepare(path, **JOINT | {"embedding": "x_emb_"})
        assert_clean(prepared)
        assert prepared.mapping.names[0] == "cell1500"


def test_numbered_columns_are_in_numeric_order(tmp_path):
    table = as_table(mapping()).rename(columns={f"X_emb_{i + 1}": f"PC{i + 7}" for i in range(6)})
    table = table.assign(level_1="a", level_2="b")
    path = saved(tmp_path, table[sorted(table)].to_csv(index=False))
    assert_clean(prepare(path, **JOINT | {"embedding": None}))
    path = saved(tmp_path, table.assign(harmony_1=0.1, harmony_2=0.2, harmony_3=0.3).to_csv())
    assert "'PC', 'harmony'" in text(prepare(path, **JOINT | {"embedding": None}), "embedding-ambiguous")


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("embedding", [None, "X"])
def test_columns_named_by_bare_numbers_are_the_embedding_x(first, embedding, tmp_path):
    table = as_table(mapping()).rename(columns={f"X_emb_{i + 1}": str(i + first) for i in range(6)})
    table = table.assign(ann_level_1="Immune", ann_level_2="Myeloid").iloc[:, ::-1]
    table.to_parquet(tmp_path / "a.parquet")
    for path in (saved(tmp_path, table.to_csv()), tmp_path / "a.parquet"):
        assert_clean(prepare(path, **JOINT | {"embedding": embedding}))


def test_two_runs_of_bare_numbers_are_not_joined(tmp_path):
    table = as_table(mapping()).rename(columns={f"X_emb_{i + 1}": str(i % 4) for i in range(6)})
    prepared = prepare(saved(tmp_path, table.to_csv()), **JOINT | {"embedding": "X"})
    assert "2 columns are named '0'" in text(prepared, "table-malformed")


def test_an_escaped_quote_in_a_label_is_a_quote(tmp_path):
    table = as_table(mapping()).replace({"sample 16": '5"'})
    for sep in " ,\t":
        assert '5"' in set(prepare(saved(tmp_path, write_table(table, sep)), **JOINT).mapping.query.samples["name"])


@pytest.mark.parametrize(
    "options", [{}, {"index": False}, {"index_label": "cell"}, {"index_label": "Row.names"}, {"index_label": False}]
)
@pytest.mark.parametrize("rows", ["type ", "type 1"])
def test_an_unquoted_comma_is_named(rows, options, tmp_path):
    content = as_table(mapping()).to_csv(**options).replace(rows, f"CD4-positive, {rows}")
    assert "unquoted comma" in text(prepare(saved(tmp_path, content), **JOINT), "table-malformed")


def test_an_extra_field_that_could_be_at_either_end_is_refused(tmp_path):
    table = as_table(mapping())
    table.insert(6, "counts", 1000)
    content = table.assign(genes=200, notes="").to_csv(index_label=False)
    assert "either a row name" in text(prepare(saved(tmp_path, content), **JOINT), "table-malformed")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("rows", "after"), [([-3], {}), ([-5, -2], {}), ([-3, -2], {}), ([-5, -2], {"genes": 200})])
@pytest.mark.parametrize("note", ['"fresh', '"'])
def test_a_stray_quote_cannot_hide_rows(note, rows, after, ending, tmp_path):
    def with_quotes(table):
        notes = np.full(len(table), "none")
        notes[rows] = "@"
        return saved(tmp_path, table.assign(notes=notes, **after).to_csv(lineterminator=ending).replace("@", note))

    assert "not closed" in text(prepare(with_quotes(as_table(mapping())), **JOINT), "table-malformed")
    sheet = with_quotes(sheet_of(mapping()))
    assert "not closed" in text(prepare(mapping(), sample_sheet=sheet, **JOINT), "table-malformed")


def test_a_windows_encoding_matters_only_in_the_columns_used(tmp_path):
    content = as_table(mapping()).assign(notes="Müller").to_csv() + " \n"
    assert_clean(prepare(saved(tmp_path, content.encode("cp1252")), **JOINT))


def test_a_tables_labels_mean_what_was_typed(tmp_path):
    table = as_table(mapping()).replace({"sample 9": "01", "sample 10": "1", "sample 11": "1e3"})
    assert {"01", "1", "1e3"} < set(prepare(saved(tmp_path, table.to_csv()), **JOINT).mapping.query.samples["name"])


def with_last(value):
    table = as_table(mapping()).astype({"X_emb_6": object})
    table.iloc[-1, -1] = value
    return table.to_csv()


@pytest.mark.parametrize(
    ("make", "code", "words"),
    [
        (lambda: with_last("NA"), "coordinates-damaged", "1 of 800"),
        (lambda: with_last(""), "coordinates-damaged", "1 of 800"),
        (lambda: with_last("1,234"), "table-malformed", "thousands separator"),
        (lambda: with_last("3-Mar"), "table-malformed", "row 2,300 of column 'X_emb_6' holds '3-Mar'"),
        (lambda: with_last(1)[:-30], "table-malformed", "cut short"),
        (lambda: with_last(1).replace("donor,", "sample,"), "table-malformed", "2 columns are named 'sample'"),
        (lambda: with_last(1).replace("X_emb_2", "X_emb_1"), "table-malformed", "2 columns are named"),
        (lambda: with_last(1).replace("type 1", "é").encode("cp1252"), "table-malformed", "UTF-8"),
        (lambda: with_last(1).encode("utf-16-le"), "file-format", "null bytes"),
        (lambda: with_last(1).encode("utf-16"), "file-format", "UTF-16"),
        (lambda: with_last(1).partition("\n")[2], "table-malformed", "no row is a header"),
        (lambda: with_last(1).partition("\n")[0], "no-cells", "no cells"),
    ],
)
def test_a_bad_table_gets_its_cause_named(make, code, words, tmp_path):
    assert words in text(prepare(saved(tmp_path, make()), **JOINT), code)


@pytest.mark.filterwarnings("error")
def test_binary_damage_in_a_table_prints_no_traceback(tmp_path):
    assert codes(prepare(saved(tmp_path, with_last(1).encode() + b"\xff\xfe\n"), **JOINT)) == ["file-damaged"]


def sheet_of(adata):
    return adata.obs[["sample", "dataset", "condition", "donor"]].drop_duplicates().reset_index(drop=True)


def without_labels():
    """As the HLCA tutorial leaves it: the columns are there, and empty on the query's rows."""
    adata = mapping()
    adata.obs.loc[is_query(adata), ["dataset", "condition", "donor"]] = np.nan
    return adata


@pytest.mark.parametrize("form", SAVED)
def test_a_sheet_however_it_was_saved(form, tmp_path):
    sheet = saved(tmp_path, SAVED[form](sheet_of(sides()[0])))
    assert_clean(prepare(without_labels(), sample_sheet=sheet, **JOINT))


def workbook(path, **worksheets):
    book = openpyxl.Workbook()
    book.active.append(["Samples of our study, by condition"])
    for title, table in worksheets.items():
        worksheet = book.create_sheet(title)
        worksheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in [["Sample list"], [], list(table.columns.str.title()), [], *table.to_numpy().tolist()]:
            worksheet.append([None, *row])
    book.save(path)
    return path


def test_a_sheet_in_a_workbook(tmp_path):
    rows = sheet_of(sides()[0])
    path = workbook(tmp_path / "download", hidden=rows.assign(condition="old"), samples=rows)
    assert_clean(prepare(without_labels(), sample_sheet=path, **JOINT))


def test_numbers_in_a_workbook_are_labels(tmp_path):
    adata, rows = without_labels(), sheet_of(sides()[0])
    adata.obs["sample"] = adata.obs["sample"].str.removeprefix("sample ")
    rows["sample"] = rows["sample"].str.removeprefix("sample ").astype(float)
    found = prepare(adata, sample_sheet=workbook(tmp_path / "a.xlsx", samples=rows), **JOINT).mapping
    assert found.query.samples.set_index("name")["condition"]["16"] == "disease"


def test_a_bad_workbook_gets_its_cause_named(tmp_path, monkeypatch):
    def finding(code, **worksheets):
        return text(prepare(without_labels(), sample_sheet=workbook(tmp_path / "a.xlsx", **worksheets), **JOINT), code)

    rows = sheet_of(sides()[0])
    assert "'first', 'second'" in finding("table-malformed", first=rows, second=rows)
    assert "no row is a header" in finding("table-malformed", samples=rows.rename(columns={"sample": "id"}))
    assert "Only a sample sheet may be a workbook" in text(prepare(tmp_path / "a.xlsx", **JOINT), "file-format")
    monkeypatch.setattr("mapqc_gate.io.tables.MAX_SHEET_FIELDS", 20)
    assert "number of fields" in finding("too-large", samples=rows)
    monkeypatch.setattr("mapqc_gate.io.tables.MAX_SHEET_BYTES", 1000)
    assert "unpacked size" in finding("too-large", samples=rows)


def test_an_accent_matches_however_it_is_composed(tmp_path):
    sheet = saved(tmp_path, sheet_of(sides()[0]).to_csv().replace("sample 9", "Zoe\u0308"))
    adata = without_labels()
    adata.obs["sample"] = adata.obs["sample"].replace("sample 9", "Zo\u00eb")
    assert "Zo\u00eb" in set(prepare(adata, sample_sheet=sheet, **JOINT).mapping.query.samples["name"])


def test_a_sheet_adds_whole_columns_to_both_sides(tmp_path):
    sheet = saved(tmp_path, sheet_of(mapping()).assign(notes="é").to_csv(index=False).encode("cp1252"))
    query, reference = sides()
    for side in (query, reference):
        side.obs = side.obs[["sample", "cell_type"]]
    assert_clean(prepare(query, reference=reference, sample_sheet=sheet, **APART))
    unnamed = APART | dict.fromkeys(["dataset", "condition", "donor"])
    assert_clean(prepare(query, reference=reference, sample_sheet=sheet, **unnamed))


def test_the_querys_row_is_not_applied_to_a_reference_sample_of_that_id(tmp_path):
    adata = mapping()
    adata.obs["sample"] = adata.obs["sample"].replace("sample 16", "sample 0")
    sheet = saved(tmp_path, sheet_of(sides(adata)[0])[["sample", "condition"]].to_csv())
    del adata.obs["condition"]
    found = prepare(adata, sample_sheet=sheet, **JOINT).mapping
    assert len(found.reference) == 1500
    assert found.query.samples.set_index("name")["condition"]["sample 0"] == "disease"


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (lambda rows: rows + "sample 9,new study,disease,donor 9\n", "sheet-conflict", "'disease' on line 10"),
        (lambda rows: rows + "sample 0,study 0,disease,donor 0\n", "sheet-conflict", "'healthy' in the data"),
        (lambda rows: rows.replace("sample 12", "sample 21"), "labels-missing", "'sample 12'"),
        (lambda rows: rows.replace("sample,", "id,"), "table-malformed", "header with 'sample'"),
        (lambda rows: rows.replace("disease", "IPF, severe"), "table-malformed", "line 6 has 5 fields"),
        (lambda rows: rows.replace("donor ", "Smith, donor "), "table-malformed", "unquoted comma"),
        (lambda rows: rows.replace("disease", "é").encode("cp1252"), "table-malformed", "UTF-8"),
        (lambda rows: b"\xd0\xcf\x11\xe0\0\0", "file-format", "workbook"),
        (lambda rows: b"PK\x03\x04\0\0[Content_Types].xml", "file-damaged", "truncated"),
    ],
)
def test_a_bad_sheet_gets_its_cause_named(change, code, words, tmp_path):
    sheet = saved(tmp_path, change(sheet_of(sides()[0]).to_csv(index=False)))
    prepared = prepare(without_labels(), sample_sheet=sheet, **JOINT)
    assert code in codes(prepared)
    assert words in text(prepared, code)


def test_a_submission_cannot_change_how_the_policys_sheet_is_read(tmp_path):
    query, reference = sides()
    saved(tmp_path, sheet_of(reference)[["sample", "condition"]].assign(condition=["COPD"] + ["healthy"] * 8).to_csv())
    del reference.obs["condition"]
    pinned = source("a.h5ad", sha256=sha256_of(written(reference, tmp_path / "a.h5ad")), sample_sheet="table.csv")
    query.obs["sample"] = query.obs["sample"].replace("sample 9", "sample 0")
    own = saved(tmp_path, sheet_of(query).to_csv(), "own.csv")
    prepared = prepare(query, policy=document(tmp_path / "policy.yaml", reference=pinned), sample_sheet=own, **APART)
    assert "sample 0" not in set(prepared.mapping.reference.samples["name"])


def test_a_recurring_id_needs_its_dataset_in_the_sheet(tmp_path):
    adata = mapping()
    adata.obs.loc[adata.obs["sample"] == "sample 16", ["dataset", "sample"]] = ["other", "sample 9"]
    expected, rows = prepare(adata, **JOINT), sheet_of(sides(adata)[0])
    adata.obs.loc[is_query(adata), "condition"] = None
    assert_clean(prepare(adata, sample_sheet=saved(tmp_path, rows.to_csv()), **JOINT), expected)
    vague = saved(tmp_path, rows.drop(columns=["dataset", "donor"]).drop_duplicates("sample").to_csv())
    assert "several datasets" in text(prepare(adata, sample_sheet=vague, **JOINT), "sheet-conflict")
