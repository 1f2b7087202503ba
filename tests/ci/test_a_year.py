"""A consortium's year on the lung atlas, with real git, the Action's own steps and the stand-in for GitHub."""

import json
import shutil
from pathlib import Path

import numpy as np
import yaml
from fake_hosting import FORK, Hosting
from fake_runner import Runner

from mapqc_gate.calibration import trials
from mapqc_gate.cli import main
from mapqc_gate.results.result import Result

COLUMNS = {
    "sample": "sample",
    "dataset": "study",
    "donor": "donor_id",
    "condition": "lung_condition",
    "cell_type": "ann_level_4",
}
FLAGS = ["--embedding=X_scanvi", *(f"--{key.replace('_', '-')}={column}" for key, column in COLUMNS.items())]
POLICY = Path("mapqc-policy.yaml")
OWN_RULE = '''

def test_has_cases(mapqc_result):
    """The submission has cases"""
    assert mapqc_result.case.labels, "Add disease samples."
'''


def run(*words):
    return main([str(word) for word in words])


def pack(cells, out, *flags, coordinates=None):
    mapped = cells.copy()
    mapped.obsm["X_scanvi"] = cells.X.copy() if coordinates is None else coordinates
    mapped.write_h5ad("../mapped.h5ad")
    assert run("pack", "../mapped.h5ad", "--out", out, *FLAGS, *flags) == 0


def submit(name, cells, coordinates=None):
    pack(cells, f"submissions/{name}.h5ad", "--control=Healthy", coordinates=coordinates)
    assert run("init", f"submissions/{name}.h5ad", "--force") == 0


def edit_policy(change):
    policy = yaml.safe_load(POLICY.read_text())
    change(policy)
    POLICY.write_text(yaml.safe_dump(policy))


def test_a_year_of_a_consortium(lung, github, waits, need, tmp_path, monkeypatch, capsys):
    need(shutil.which("git") and shutil.which("bash"), "git or bash is not installed")
    atlas, query = lung[lung.obs["r_or_q"] == "r"].copy(), lung[lung.obs["r_or_q"] == "q"][::8].copy()

    # The set-up and the audit, as the repository's README has them.
    assert run("init", "--consortium", tmp_path / "origin") == 0
    monkeypatch.chdir(tmp_path / "origin")
    for simulated in [Path("reference/atlas.h5ad"), *Path("submissions").iterdir()]:
        simulated.unlink()
    pack(atlas, "reference/atlas.h5ad")
    edit_policy(lambda policy: policy["reference"].update(embedding="X_scanvi", columns=COLUMNS, control=["Healthy"]))
    edit_policy(lambda policy: policy.update(scoring={"n_neighborhoods": 100}, rules=None))  # both save time
    monkeypatch.setattr(trials, "SIZES", (0, 8))  # and so do fewer planted shifts
    monkeypatch.setattr(trials, "TRIALS", 1)
    assert run("calibrate", "reference/atlas.h5ad", "--force", "--report", "audit") == 3  # one study is too small
    assert all(study in Path("audit/report.html").read_text() for study in atlas.obs["study"].unique())
    hosting = Hosting(Path.cwd(), github, Runner(tmp_path / "runner", github.url))

    # Two labs submit good mappings.
    submit("fibrosis", query)
    submit("healthy", query[query.obs["lung_condition"] == "Healthy"])
    job = hosting.propose()
    assert (job.exit_code, json.loads(job.outputs["verdicts"])) == (0, {"fibrosis": "pass", "healthy": "pass"})
    hosting.merge()

    # A third has a batch effect, and its fork uploads a result that was edited to a pass.
    submit("shifted", query, query.X + 2 * atlas.X.std(axis=0))
    job = hosting.propose(FORK)
    assert (job.exit_code, json.loads(job.outputs["verdicts"])) == (1, {"shifted": "under-integrated"})
    forged = hosting.runner.artifacts / "mapqc-gate.results.1/shifted"
    (forged / "result.json").write_text(
        json.dumps(json.loads((forged / "result.json").read_text()) | {"verdict": "pass"})
    )
    assert hosting.after_fork_run("success").exit_code == 4
    assert github.states(hosting.head) == {"mapqc-gate/shifted": "error"}
    assert run("report", forged) == 2

    # It then sends in the result of a good mapping as its own. That agrees with itself, but not with their data.
    assert run("check", "submissions/fibrosis.mapqc.yaml", "--policy", POLICY, "--name=shifted", "--out=../sent") == 0
    assert run("verify", "../sent", "submissions/shifted.mapqc.yaml", "--policy", POLICY) == 1
    assert "the result says pass, but these inputs give under-integrated" in capsys.readouterr().out
    for refused in Path("submissions").glob("shifted.*"):
        refused.unlink()

    # A new rule fails one of the two, until the steering group waives it.
    rules = Path("rules/test_rules.py")
    rules.write_text(rules.read_text() + OWN_RULE)
    edit_policy(lambda policy: policy.update(rules=str(rules)))
    job = hosting.push()
    assert json.loads(job.outputs["verdicts"]) == {"fibrosis": "pass", "healthy": "inconclusive"}
    assert "Add disease samples." in job.summary
    checksum = Result.load(Path(job.outputs["result-path"], "healthy")).provenance.query.content_sha256
    waiver = {"submission": "healthy", "check": "rule-has-cases", "reason": "A study of ageing.", "sha256": checksum}
    edit_policy(lambda policy: policy.update(waivers=[waiver]))
    assert hosting.propose().exit_code == 3  # the base's policy still judges
    assert "From inconclusive to pass: healthy" in github.own_comments[0]
    assert "a waiver now covers rule-has-cases: A study of ageing." in github.own_comments[0]
    job = hosting.push()
    assert job.exit_code == 0
    accepted = shutil.copytree(job.outputs["result-path"], tmp_path / "accepted")
    assert all(text in (accepted / "index.html").read_text() for text in ("fibrosis", "healthy", "A study of ageing."))
    assert run("verify", accepted / "healthy", "submissions/healthy.mapqc.yaml", "--policy", POLICY) == 0

    # The second release has a new latent space. Reviewers see that both labs must map again, and one does.
    pack(atlas, "reference/atlas-2.h5ad", coordinates=np.roll(atlas.X, 1, axis=1))
    assert run("calibrate", "reference/atlas-2.h5ad", "--force") == 3
    assert hosting.propose().exit_code == 0
    assert "2 of 2 verdicts changed" in github.own_comments[0]
    assert "**Reference:** other coordinates or labels" in github.own_comments[0]
    submit("fibrosis", query, np.roll(query.X, 1, axis=1))
    job = hosting.push()
    capsys.readouterr()
    assert run("diff", accepted, job.outputs["result-path"], "--json") == 1
    diff = json.loads(capsys.readouterr().out)
    [changed], [unchanged] = diff["changed"], diff["unchanged"]
    assert (changed["name"], changed["old"], unchanged["name"]) == ("healthy", "pass", "fibrosis")
    assert {cause["kind"] for cause in changed["causes"]} == {"reference"}
    assert {cause["kind"] for cause in unchanged["causes"]} == {"data", "reference"}
