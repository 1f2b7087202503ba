import json
import shlex
import shutil
from pathlib import Path

import anndata
import pytest
import yaml

import mapqc_gate
from mapqc_gate.api.check import judge
from mapqc_gate.cli import main
from mapqc_gate.io.documents import read_policy
from mapqc_gate.report import ReportError
from mapqc_gate.results.result import Result

POLICY = ["--policy", "mapqc-policy.yaml"]
FLAGS = ["--embedding=X_emb", "--sample=sample", "--dataset=dataset", "--condition=condition", "--control=healthy"]
KEYWORDS = dict(flag.removeprefix("--").split("=") for flag in FLAGS)
LAB_A, LAB_B = "submissions/lab-a.mapqc.yaml", "submissions/lab-b.mapqc.yaml"


@pytest.fixture(autouse=True)
def in_a_copy_of_the_demo(demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo_folder, tmp_path / "demo"))


def stored(folder="mapqc-results"):
    return json.loads(Path(folder, "result.json").read_text())


def verdicts(folder="mapqc-results"):
    return {result["name"]: result["verdict"] for result in map(stored, Path(folder).glob("*/"))}


def checksum_of(data, **flags):
    return mapqc_gate.validate(data, policy="mapqc-policy.yaml", **flags).provenance.query.content_sha256


def waive(submission, *data, **flags):
    """Without data, the waivers name none."""
    pinned = {"sha256": checksum_of(*data, **flags)} if data else {}
    waivers = [
        {"submission": submission, "check": check, "reason": "agreed", **pinned}
        for check in ("control-test", "control-samples")
    ]
    with Path("mapqc-policy.yaml").open("a") as file:
        file.write(yaml.safe_dump({"waivers": waivers, "case_test": "advisory"}))


def test_the_lung_mapping_passes(lung_path, capsys):
    flags = "--embedding X --role r_or_q --query-label q --sample sample --dataset study --condition lung_condition"
    assert main(["check", str(lung_path), *flags.split(), "--control", "Healthy", "--cell-type", "ann_level_4"]) == 0
    assert stored()["verdict"] == "pass"
    assert {"report.html", "cells.csv.gz"} < {path.name for path in Path("mapqc-results").iterdir()}
    said = capsys.readouterr()
    assert " pass " in said.out
    assert said.err == ""


def test_a_query_with_a_separate_reference():
    assert main(["check", "submissions/lab-b.h5ad", "--reference", "reference.h5ad", *FLAGS, "--seed", "7"]) == 1
    assert (stored()["verdict"], stored()["provenance"]["parameters"]["seed"]) == ("under-integrated", 7)


def test_invalid_input_gets_a_result_and_a_report():
    assert main(["check", "missing.h5ad", *FLAGS]) == 2
    assert stored()["verdict"] == "invalid"
    assert "missing.h5ad" in Path("mapqc-results/report.html").read_text()


def test_a_folder_gets_subfolders_an_index_and_the_highest_code():
    Path("submissions/lab-c.mapqc.yaml").write_text("version: 1\n")
    assert main(["check", "submissions", f"./{LAB_A}", *POLICY]) == 2
    assert verdicts() == {"lab-a": "pass", "lab-b": "under-integrated", "lab-c": "invalid"}
    assert "lab-b/report.html" in Path("mapqc-results/index.html").read_text()


def test_a_folder_of_one_has_the_same_layout():
    for name in ("lab-a", "lab-c"):
        Path(f"submissions/{name}.mapqc.yaml").unlink()
    assert main(["check", "submissions", *POLICY]) == 1
    assert verdicts() == {"lab-b": "under-integrated"}


def test_a_zarr_folder_is_data():
    anndata.read_h5ad("submissions/lab-b.h5ad").write_zarr("store")
    assert main(["check", "store", *POLICY, *FLAGS]) == 1
    assert stored()["verdict"] == "under-integrated"


def test_a_folder_without_manifests_is_wrong_usage_and_deletes_nothing(capsys):
    Path("empty").mkdir()
    assert main(["check", "empty", "--out", "results/lab-a"]) == 2
    assert "holds no *.mapqc.yaml" in capsys.readouterr().err
    assert Path("results/lab-a/result.json").exists()


def test_data_files_of_one_name_share_no_folder_and_no_waiver():
    waive("query", "submissions/lab-b.h5ad", **KEYWORDS)
    for folder in ("one", "two"):
        Path(folder).mkdir()
        shutil.copy("submissions/lab-b.h5ad", f"{folder}/query.h5ad")
    assert main(["check", "one/query.h5ad", *POLICY, *FLAGS, "--out", "alone"]) == 0
    assert main(["check", "one/query.h5ad", "two/query.h5ad", *POLICY, *FLAGS]) == 1
    assert verdicts() == {"one/query.h5ad": "under-integrated", "two/query.h5ad": "under-integrated"}


def test_manifests_of_one_name_are_invalid():
    waive("lab-b", LAB_B)
    shutil.copytree("submissions", "other")
    Path("other/lab-b.mapqc.yaml").rename("other/LAB-B.mapqc.yaml")
    assert main(["check", LAB_B, "other/LAB-B.mapqc.yaml", *POLICY]) == 2
    assert list(verdicts().values()) == ["invalid", "invalid"]


def test_a_name_cannot_lead_out_of_the_result_folder_or_onto_the_index():
    manifests = ["...mapqc.yaml", "index.html.mapqc.yaml"]
    for manifest in manifests:
        Path(manifest).touch()
    assert main(["check", *manifests]) == 2
    assert list(verdicts().values()) == ["invalid", "invalid"]
    assert Path("mapqc-results/index.html").is_file()


@pytest.mark.parametrize(("inputs", "out"), [([LAB_A], "results/lab-a"), (["submissions"], "results")])
def test_a_run_that_dies_leaves_no_earlier_verdict(inputs, out, monkeypatch):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr("mapqc_gate.api.check.judge", interrupt)
    Path(out, "notes.txt").touch()
    assert main(["check", *inputs, *POLICY, "--out", out]) == 130
    assert [path.name for path in Path(out).rglob("*") if path.is_file()] == ["notes.txt"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["results/lab-a/cells.csv.gz"],
        ["link.csv.gz"],
        ["table.mapqc.yaml"],
        ["mapped.h5ad", "--sample-sheet", "results/lab-a/cells.csv.gz"],
        ["mapped.h5ad", "--reference", "results/lab-a/cells.csv.gz"],
        ["mapped.h5ad", "--policy", "table-policy.yaml"],
    ],
)
def test_results_never_overwrite_an_input(arguments, capsys):
    table = Path("results/lab-a/cells.csv.gz")
    before = table.read_bytes()
    Path("link.csv.gz").symlink_to(table)
    Path("table.mapqc.yaml").write_text(f"version: 1\ndata: {table}\n")
    Path("table-policy.yaml").write_text(f"version: 1\nreference: {{data: {table}, sha256: {'a' * 64}}}\n")
    assert main(["check", *arguments, "--out", "results/lab-a"]) == 2
    assert "would change the input cells.csv.gz" in capsys.readouterr().err
    assert table.read_bytes() == before


def test_out_must_be_a_folder(capsys):
    assert main(["check", LAB_A, "--out", "mapped.h5ad"]) == 2
    assert "--out needs a folder" in capsys.readouterr().err


def test_a_report_that_cannot_be_drawn_exits_4_and_still_shows_the_verdict(monkeypatch, capsys):
    def fail(self, folder, **options):
        raise ReportError("Pango is missing.")

    monkeypatch.setattr(Result, "save", fail)
    assert main(["check", LAB_B, *POLICY, "--pdf"]) == 4
    said = capsys.readouterr()
    assert "under-integrated" in said.out
    assert "Pango is missing." in said.err


def findings(result, code):
    return [finding for finding in result.findings if finding.code == code]


def test_a_waiver_covers_only_the_data_that_it_names():
    policy = Path("mapqc-policy.yaml").read_text()
    waive("lab-b")
    assert main(["check", LAB_B, *POLICY]) == 1
    [finding] = findings(Result.load("mapqc-results"), "waiver-unpinned")
    assert f"sha256: {checksum_of(LAB_B)}" in finding.fix

    Path("mapqc-policy.yaml").write_text(policy)
    waive("lab-b", LAB_B)
    assert main(["check", LAB_B, *POLICY]) == 0
    assert not findings(Result.load("mapqc-results"), "waiver-unpinned")
    anndata.read_h5ad("submissions/lab-b.h5ad")[1:].copy().write_h5ad("submissions/lab-b.h5ad")
    assert main(["check", LAB_B, *POLICY]) == 1


def test_a_policy_that_was_not_named_is_pointed_out_in_the_result():
    for arguments in ([LAB_A], ["submissions/lab-a.h5ad", "--reference", "reference.h5ad", *FLAGS]):
        main(["check", *arguments])
        [finding] = findings(Result.load("mapqc-results"), "policy-passed-over")
        assert "../mapqc-policy.yaml" in finding.message
        assert "add --policy mapqc-policy.yaml" in finding.fix


def printed_json(capsys):
    return json.loads(capsys.readouterr().out)


def test_json_is_the_stored_result_and_nothing_else(capsys):
    name = "../\N{SNOWMAN} ##[error]"
    assert main(["check", "missing.h5ad", *FLAGS, "--json", "--name", name]) == 2
    said = capsys.readouterr().out
    assert json.loads(said) == stored()
    assert (stored()["name"], said.isascii(), "##[" in said) == (name, True, False)


def test_json_of_a_folder_lists_its_results_and_those_that_have_none(capsys, monkeypatch):
    monkeypatch.setattr(
        "mapqc_gate.api.check.judge", lambda each, **rest: 1 / 0 if each.name == "lab-c" else judge(each, **rest)
    )
    assert main(["check", "submissions", *POLICY, "--json"]) == 4
    listing = printed_json(capsys)
    assert (listing["best"], listing["unjudged"]) == ("lab-a", ["lab-c"])
    assert listing["results"] == {name: stored(f"mapqc-results/{name}") for name in ("lab-a", "lab-b")}
    assert main(["compare", "mapqc-results", "--json"]) == 0
    assert printed_json(capsys) == listing


def test_validate_prints_json_for_one_input_and_for_several(capsys):
    assert main(["validate", LAB_A, *POLICY, "--json", "--name", "mine"]) == 0
    one = printed_json(capsys)
    assert (one["name"], one["valid"], one["design"][0]["side"]) == ("mine", True, "query")
    assert main(["validate", LAB_A, *POLICY, "--json", "--embedding=X_emb", "--embedding=absent"]) == 2
    results = printed_json(capsys)["results"]
    assert {key: each["valid"] for key, each in results.items()} == {"X_emb": True, "absent": False}
    assert results["absent"]["findings"][0]["code"] == "embedding-missing"


def test_quiet_says_only_what_is_wrong_with_the_input(capsys):
    assert main(["validate", LAB_A, *POLICY, "--quiet"]) == 0
    assert capsys.readouterr() == ("", "")
    assert main(["check", "missing.h5ad", *FLAGS, "--quiet"]) == 2
    said = capsys.readouterr()
    assert (said.out, said.err.startswith("mapqc-gate: invalid: missing: ")) == ("", True)


def test_a_name_neither_takes_nor_loses_a_waiver():
    waive("lab-b", LAB_B)
    shutil.copy(LAB_B, "submissions/other.mapqc.yaml")
    assert main(["check", "submissions/other.mapqc.yaml", *POLICY, "--name", "lab-b"]) == 1
    result = mapqc_gate.check(LAB_B, policy="mapqc-policy.yaml", name="it's ours")
    assert (result.name, result.verdict) == ("it's ours", "pass")
    assert shlex.split(result.provenance.command)[-1] == "--name=it's ours"


def test_several_inputs_cannot_share_a_name(capsys):
    assert main(["check", "submissions", "--name", "all"]) == 2
    assert "--name is for one input" in capsys.readouterr().err


def test_a_repeated_embedding_ranks_them_and_exits_with_the_highest_code(capsys):
    assert main(["check", LAB_A, *POLICY, "--embedding=../absent", "--embedding=X_emb", "--json"]) == 2
    listing = printed_json(capsys)
    assert (listing["best"], [row["name"] for row in listing["table"]]) == ("X_emb", ["X_emb", "../absent"])
    assert verdicts() == {"lab-a (X_emb)": "pass", "lab-a (../absent)": "invalid"}
    assert stored("mapqc-results/X_emb") == listing["results"]["X_emb"]
    assert 'href="../index.html"' in Path("mapqc-results/X_emb/report.html").read_text()


def test_only_a_policy_that_differs_from_the_one_in_use_is_pointed_out(monkeypatch, tmp_path):
    data, nearby = Path("submissions/lab-a.h5ad").absolute(), Path("mapqc-policy.yaml").absolute()
    (other := Path("other.yaml").absolute()).write_text(nearby.read_text() + "limits: {control_share: 0.9}\n")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    for policy, expected in ((None, 1), (other, 1), (nearby, 0), (read_policy(nearby), 0)):
        found = findings(mapqc_gate.validate(data, policy=policy, **KEYWORDS), "policy-passed-over")
        assert len(found) == expected
        assert str(tmp_path) not in str(found)
