import csv
import gzip
import json
import pickle
from pathlib import Path

import made_up
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mapqc_gate
from mapqc_gate import simulate
from mapqc_gate.report.csv_tables import COLUMNS, encode, read_table, to_arrow
from mapqc_gate.report.storage import clear
from mapqc_gate.results.result import FolderError, Result, save_index

FILES = {"result.json", "report.html", "summary.md", "mapqc_gate_mqc.json"}
FILES |= {"cells.csv.gz", "neighborhoods.csv.gz", "z_scores.csv.gz", "map.csv.gz"}


def names(folder):
    return {path.name for path in folder.iterdir()}


@pytest.fixture(scope="module")
def checked(good_mapping):
    return mapqc_gate.check(good_mapping, **simulate.COLUMNS)


@pytest.fixture
def saved(tmp_path):
    made_up.result().save(tmp_path)
    return tmp_path


def test_a_real_result_comes_back_from_its_folder(checked, tmp_path):
    checked.save(tmp_path)
    loaded = Result.load(tmp_path)
    assert names(tmp_path) == FILES
    assert loaded.record == checked.record
    for name in COLUMNS:
        ours, theirs = (getattr(result.tables, name) for result in (loaded, checked))
        assert list(ours) == list(theirs)
        assert ours.index.tolist() == theirs.index.tolist()
        for column in ours:
            assert ours[column].isna().tolist() == theirs[column].isna().tolist()
            assert ours[column].dropna().tolist() == pytest.approx(theirs[column].dropna().tolist())


def test_saving_twice_gives_the_same_bytes(saved, tmp_path_factory):
    made_up.result().save(again := tmp_path_factory.mktemp("again"))
    assert all((saved / name).read_bytes() == (again / name).read_bytes() for name in FILES)
    assert (saved / "cells.csv.gz").read_bytes()[4:8] == bytes(4)  # gzip's timestamp


def test_invalid_input_gets_a_folder_that_opens(tmp_path):
    made_up.result("invalid").save(tmp_path)
    assert names(tmp_path) == FILES
    assert Result.load(tmp_path).cells.empty
    assert "mapqc_score" in pd.read_csv(tmp_path / "cells.csv.gz")


def test_a_result_survives_pickling():
    result = made_up.result()
    copy = pickle.loads(pickle.dumps(result))
    assert copy.record == result.record
    assert copy.cells.equals(result.cells)


@given(st.lists(st.text("=+-@'\" \t\r\n,01.NAé肺"), min_size=1, max_size=6, unique=True))
@example(["NA", "01", "=1+1", "'=1", "", "nan", "-1", "'-1", "true", "a\r\nb", "\t=1", "-1+1", "-1\n"])
def test_labels_come_back_exactly_and_none_is_a_formula(tmp_path_factory, labels):
    path = tmp_path_factory.mktemp("table") / "cells.csv.gz"
    cells = made_up.result(cells=60).cells[: len(labels)].set_axis(pd.Index(labels, name="cell"))
    path.write_bytes(encode(to_arrow(cells.assign(sample=pd.Categorical(labels)), "cells")))
    loaded = read_table("cells", path)
    assert loaded.index.tolist() == loaded["sample"].tolist() == labels
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            for field in (row["cell"], row["sample"]):
                assert not field.lstrip().startswith(("=", "+", "@", "-")) or float(field) <= 0


def test_covariates_stay_text_and_flags_stay_booleans(tmp_path):
    runs = pd.Categorical(["01", "1", None])
    cells = made_up.result(cells=60).cells[:3].assign(kbet=1.0, usable=[True, False, True], **{'=run, "a"': runs})
    (tmp_path / "cells.csv.gz").write_bytes(encode(to_arrow(cells, "cells")))
    loaded = read_table("cells", tmp_path / "cells.csv.gz")
    pd.testing.assert_frame_equal(loaded.iloc[:, -3:], cells.iloc[:, -3:])


def test_flags_and_missing_values_are_spelled_as_r_spells_them():
    cells = pd.DataFrame({"control": [True, False], "mapqc_score": [0.5, None], "reason": [None, "NA"]}, ["a", "b"])
    lines = gzip.decompress(encode(to_arrow(cells, "cells"))).decode().splitlines()
    assert lines == ['"cell","control","mapqc_score","reason"', '"a",TRUE,0.5,NA', '"b",FALSE,NA,"NA"']


def test_a_new_result_removes_nothing_foreign(saved):
    for name in ("report.pdf", "notes.txt", "index.html"):
        (saved / name).write_text("earlier")
    made_up.result("under-integrated").save(saved)
    assert names(saved) == FILES | {"report.pdf", "notes.txt", "index.html"}
    clear(saved)
    assert names(saved) == {"report.pdf", "notes.txt", "index.html"}


def test_clear_leaves_a_folder_that_we_never_wrote_to(tmp_path):
    for name in (theirs := {"report.pdf", "report.html", "summary.md", "index.html"}):
        (tmp_path / name).write_text("someone's own")
    clear(tmp_path)
    clear(tmp_path / "absent")
    assert names(tmp_path) == theirs


def test_an_index_and_a_result_replace_each_other(saved):
    save_index([made_up.result()], saved)
    assert names(saved) == {"index.html", "summary.md"}
    made_up.result().save(saved)
    assert names(saved) == FILES


def test_a_save_that_dies_leaves_no_verdict(saved, monkeypatch):
    write_bytes = Path.write_bytes

    def full_disk(path, content):
        if not path.name.endswith(".csv.gz"):  # the reports are written first
            return write_bytes(path, content)
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        made_up.result("under-integrated").save(saved)
    assert "result.json" not in names(saved)
    clear(saved)
    assert names(saved) == set()


@pytest.mark.parametrize(
    ("name", "damage", "said"),
    [
        ("result.json", None, "holds no result.json"),
        ("result.json", lambda data: data[:200], "result.json is damaged"),
        ("result.json", lambda data: json.dumps(json.loads(data) | {"version": 99}).encode(), "newer.*version"),
        ("map.csv.gz", None, "map.csv.gz is missing"),
        ("cells.csv.gz", lambda data: data[: len(data) // 2], "cells.csv.gz is damaged"),
        ("cells.csv.gz", lambda data: gzip.compress(b"a,b\n1,2\n"), "lacks the columns"),
        ("cells.csv.gz", lambda data: gzip.compress(b"\n".join(gzip.decompress(data).split(b"\n")[:9])), "the cells"),
    ],
)
def test_a_damaged_folder_is_named(saved, name, damage, said):
    if damage:
        (saved / name).write_bytes(damage((saved / name).read_bytes()))
    else:
        (saved / name).unlink()
    with pytest.raises(FolderError, match=said):
        Result.load(saved)
