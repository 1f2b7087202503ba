"""Files as release 0.2.0 wrote them, with version 2 of the result. They must always open, so they never change."""

import json
import shutil
from pathlib import Path

import pytest

import mapqc_gate
from mapqc_gate.cli import main
from mapqc_gate.models.audit import Audit
from mapqc_gate.models.scores import ScoresRecord

STORED = Path(__file__).parents[1] / "stored" / "v2"


def test_the_result_opens_whole():
    result = mapqc_gate.Result.load(STORED / "result")
    stored = json.loads((STORED / "result/result.json").read_text("utf-8"))
    assert result.version == 2 and result.model_dump(mode="json", exclude_unset=True) == stored
    assert result.cells[["usable", "case_specific"]].sum().tolist() == [480, 83]
    assert set(result.cells["covariate_site"]) == {"Köln", "=Boston"}


def test_the_result_is_drawn_again(tmp_path):
    folder = shutil.copytree(STORED / "result", tmp_path / "result")
    assert main(["report", str(folder)]) == 0
    assert all(words in (folder / "report.html").read_text("utf-8") for words in ("Köln", "A pilot.", "Has a title"))


def test_the_manifest_policy_rules_and_packed_files_give_the_stored_checks():
    inputs = STORED / "inputs"
    result = mapqc_gate.check(inputs / "lab.mapqc.yaml", policy=inputs / "mapqc-policy.yaml")
    stored = mapqc_gate.Result.load(STORED / "result")
    assert {(each.name, each.status) for each in stored.checks} <= {(each.name, each.status) for each in result.checks}


@pytest.mark.parametrize(("model", "name"), [(Audit, "audit.json"), (ScoresRecord, "scores.json")])
def test_the_audit_and_the_scores_open_whole(model, name):
    text = (STORED / name).read_text("utf-8")
    assert model.model_validate_json(text).model_dump(mode="json", exclude_unset=True) == json.loads(text)
