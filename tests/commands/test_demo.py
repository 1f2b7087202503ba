import json
from dataclasses import replace

from mapqc_gate import demo
from mapqc_gate.cli import main
from mapqc_gate.models.checks import Verdict


def test_the_demo_shows_three_verdicts(demo_folder):
    results = [json.loads(path.read_text()) for path in sorted(demo_folder.glob("results/*/result.json"))]
    assert [result["verdict"] for result in results] == ["pass", "under-integrated", "over-integrated"]
    assert (demo_folder / "results/index.html").is_file()


def test_a_verdict_other_than_the_truth_fails_the_demo(demo_verdicts, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(demo.LABS, "lab-b", replace(demo.LABS["lab-b"], expected=Verdict.PASS))
    assert main(["demo", "--out", str(tmp_path)]) == 4
    assert "lab-b got the wrong verdict, under-integrated" in capsys.readouterr().err


def test_the_demo_keeps_off_a_folder_in_use(tmp_path):
    (tmp_path / "mapqc-policy.yaml").write_text("version: 1")
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["version: 1"]


def test_the_lung_demo_passes_in_a_folder_that_the_demo_wrote(lung_path, demo_folder, tmp_path):
    (tmp_path / "README.txt").write_bytes((demo_folder / "README.txt").read_bytes())
    assert main(["demo", "--lung", "--out", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "lung/result.json").read_text())["verdict"] == "pass"
