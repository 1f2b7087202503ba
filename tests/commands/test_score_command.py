"""Scores without a verdict: the command, its folder, and what `Scores` offers in Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mapqc_gate
from mapqc_gate import simulate
from mapqc_gate.cli import main
from mapqc_gate.github.gate import _record
from mapqc_gate.results.result import FolderError

COLUMNS = {key: simulate.COLUMNS[key] for key in ("embedding", "role", "query_label", "sample", "dataset")}
FLAGS = [word for key, value in COLUMNS.items() for word in (f"--{key.replace('_', '-')}", value)]
SCORE = ["score", "cases.h5ad", *FLAGS, "--n-neighborhoods", "20", "--out", "out"]
FILES = {"scores.json", "report.html", "cells.csv.gz", "neighborhoods.csv.gz", "z_scores.csv.gz"}
STORED = Path(__file__).parents[1] / "stored/v1"


@pytest.fixture(scope="module")
def cases(good_mapping):
    obs = good_mapping.obs
    adata = good_mapping[(obs["role"] != "query") | (obs["condition"] != "healthy")].copy()
    adata.obs["run"] = "<i>run"
    return adata


@pytest.fixture(scope="module")
def cases_file(cases, tmp_path_factory):
    cases.write_h5ad(path := tmp_path_factory.mktemp("score") / "cases.h5ad")
    return path


@pytest.fixture(autouse=True)
def in_a_folder(cases_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(cases_file, tmp_path)


def names(folder="out"):
    return {path.name for path in Path(folder).iterdir()}


def test_a_query_without_controls_is_sent_here_and_gets_scores(cases, capsys):
    assert main(["validate", "cases.h5ad", *FLAGS, "--condition", "condition", "--control", "healthy"]) == 2
    assert "mapqc-gate score" in " ".join(capsys.readouterr().out.split())
    assert main([*SCORE, "--cell-type", "cell_type", "--covariate", "run", "--name", "<b>lab"]) == 0
    assert names() == FILES

    stored = pd.read_csv("out/cells.csv.gz", index_col="cell")["mapqc_score"]
    expected = mapqc_gate.score(cases, **COLUMNS, cell_type="cell_type", n_neighborhoods=20).cells["mapqc_score"]
    np.testing.assert_allclose(stored, expected)
    sentence = (
        f"{stored.count():,} of {len(stored):,} query cells have a MapQC score, and {(stored.dropna() > 2).mean():.1%}"
    )
    page = Path("out/report.html").read_text()
    assert all(sentence in text and "No verdict" in text for text in (page, capsys.readouterr().out))
    assert all(f"&lt;{tag}" in page and f"<{tag.replace('&gt;', '>')}" not in page for tag in ("b&gt;lab", "i&gt;run"))


def test_json_is_the_stored_file_and_quiet_is_silent(capsys):
    assert main([*SCORE, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads(Path("out/scores.json").read_text())
    assert "verdict" not in printed
    assert main([*SCORE, "--quiet"]) == 0
    assert tuple(capsys.readouterr()) == ("", "")


def test_a_manifest_is_scored_against_the_policys_reference_with_its_parameters():
    policy = STORED / "inputs/mapqc-policy.yaml"
    manifest = ["score", str(STORED / "inputs/lab.mapqc.yaml"), "--policy", str(policy), "--out", "out"]
    assert main([*manifest, "--n-neighborhoods", "7"]) == 0
    provenance = json.loads(Path("out/scores.json").read_text())["provenance"]
    assert provenance["reference"]["file"] == "reference.h5ad"
    assert provenance["parameters"]["n_neighborhoods"] == len(pd.read_csv("out/neighborhoods.csv.gz")) == 7
    scores = mapqc_gate.score("cases.h5ad", **COLUMNS, policy={"scoring": {"n_neighborhoods": 5, "k_min": 600}})
    assert (len(scores.neighborhoods), scores.neighborhoods["k"].min()) == (5, 600)


def test_scores_and_a_verdict_replace_each_other_and_are_never_confused(capsys):
    mapqc_gate.Result.load(STORED / "result").save("out")
    verdict_files = names()
    shutil.copytree("out", "out/earlier")
    assert main(SCORE) == 0
    assert names() == FILES | {"earlier"}
    for command in (["report", "out"], ["compare", "out", "out/earlier"]):
        assert main(command) == 2
        assert "scores without a verdict" in capsys.readouterr().err
    with pytest.raises(FolderError, match="scores without a verdict"):
        mapqc_gate.Result.load("out")
    assert _record(Path("out/scores.json")) is None
    mapqc_gate.Result.load("out/earlier").save("out")
    assert names() == verdict_files | {"earlier"}


@pytest.mark.parametrize("name", ["scores.json", "report.html", "cells.csv.gz"])
def test_a_users_file_is_kept(name, capsys):
    Path("out").mkdir()
    for file in (name, "summary.md"):
        Path("out", file).write_text("{}")
    assert main(SCORE) == 2
    assert "--force" in capsys.readouterr().err
    assert Path("out", name).read_text() == "{}"
    assert main([*SCORE, "--force"]) == 0
    assert names() == FILES | {"summary.md"}


def test_an_input_is_never_replaced(capsys):
    assert main(SCORE) == 0
    assert main(["score", "out/cells.csv.gz", "--out", "out", "--force"]) == 2
    assert "would change the input" in capsys.readouterr().err
    assert names() == FILES


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--donor", "who"], "'who' is not in the data"), (["--k-min", "9", "--k-max", "5"], "k_min (9)")],
)
def test_bad_input_is_named_and_leaves_no_earlier_scores(flags, said, capsys):
    assert main(SCORE) == 0
    assert main([*SCORE, *flags, "--quiet"]) == 2
    assert said in capsys.readouterr().err
    assert names() == set()


def test_a_query_that_cannot_be_scored_says_so():
    assert main([*SCORE, "--k-max", "5"]) == 0
    page = Path("out/report.html").read_text()
    assert "could be scored" in page
    assert "Most cells have no score" in page


def test_the_evaluation_is_that_of_the_cells(good_mapping):
    scores = mapqc_gate.score(good_mapping, **simulate.COLUMNS, n_neighborhoods=6, k_min=200, k_max=900)
    adata = good_mapping.copy()
    scores.annotate(adata)
    query = adata.obs[adata.obs["role"] == "query"]
    scored, sampled = query.dropna(subset="mapqc_score"), query[query["mapqc_reason"] != "not sampled"]
    above = {label: (rows["mapqc_score"] > 2).mean() for label, rows in scored.groupby("condition", observed=True)}
    evaluation = scores.evaluate()
    assert evaluation.above_cutoff_by_condition == above == scores.by("condition")["above_cutoff"].to_dict()
    assert evaluation.control_above_cutoff == above["healthy"]
    assert evaluation.cells_sampled == len(sampled) / len(query) < 1
    assert evaluation.sampled_cells_scored == len(scored) / len(sampled) < 1


def test_scores_take_the_place_of_a_verdicts_columns(good_mapping):
    adata = good_mapping.copy()
    mapqc_gate.check(adata, **simulate.COLUMNS).annotate(adata)
    mapqc_gate.score(adata, **COLUMNS, n_neighborhoods=5).annotate(adata)
    assert set(adata.obs) - set(good_mapping.obs) == {"mapqc_score", "mapqc_reason"}
    assert "verdict" not in adata.uns["mapqc_run"]
