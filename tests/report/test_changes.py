import json
from pathlib import Path

import made_up
import pytest

from mapqc_gate.cli import main
from mapqc_gate.models.policy import Limits, Scoring
from mapqc_gate.report import changes, storage
from mapqc_gate.results.result import Result, save_index

STORED = Path(__file__).parents[1] / "stored/v1/result"
PASS, REJECTED = made_up.result(cells=60).record, made_up.result("under-integrated", cells=60).record
SIDE = PASS.provenance.query


def with_provenance(record, **fields):
    return record.model_copy(update={"provenance": record.provenance.model_copy(update=fields)})


def causes(old, new):
    [change] = changes.between({"lab": old}, {"lab": new}).changed
    return [f"{cause.kind}: {cause.what}" for cause in change.causes]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (
            {"query": SIDE.model_copy(update={"content_sha256": "cd" * 32, "cells": 50})},
            "data: other coordinates or labels (60 -> 50 cells)",
        ),
        ({"query": SIDE.model_copy(update={"embedding_before": "X_pca"})}, "data: embedding_before: none -> X_pca"),
        (
            {"reference": PASS.provenance.reference.model_copy(update={"content_sha256": "cd"}), "policy_sha256": "2"},
            "reference: other coordinates or labels",
        ),
        ({"limits": Limits(coverage=0.9), "policy_sha256": "2"}, "policy: limits.coverage: 0.5 -> 0.9"),
        ({"parameters": Scoring(min_cells=20), "policy_sha256": "2"}, "policy: scoring.min_cells: 10 -> 20"),
        ({"parameters": Scoring(seed=4)}, "policy: scoring.seed: 0 -> 4"),
        ({"settings": {"require": {"case_donors": 3}}}, "policy: require.case_donors: none -> 3"),
        ({"rules": "rules.py", "rules_sha256": "2"}, "policy: the file of rules, rules.py, is new"),
        ({"policy": "b.yaml", "policy_sha256": "2"}, "policy: another policy (none -> b.yaml), with the same limits"),
        (
            {"versions": {"mapqc-gate": "2.0"}, "limits": Limits(coverage=0.9)},  # a new default is no new policy
            "version: mapqc-gate unknown (result version 2) -> mapqc-gate 2.0 (result version 2)",
        ),
    ],
)
def test_each_cause_is_named_alone(fields, cause):
    assert causes(PASS, with_provenance(REJECTED, **fields)) == [cause]


def test_sizes_that_follow_the_data_are_no_change_of_policy():
    old, new = (
        with_provenance(record, parameters=Scoring(k_min=k), derived=("k_min",), limits=limits, policy_sha256=str(k))
        for record, k, limits in ((PASS, 500, Limits()), (REJECTED, 600, Limits(structure=0.4)))
    )
    assert causes(old, new) == ["policy: limits.structure: 0.3 -> 0.4"]
    assert causes(PASS, new) == ["policy: limits.structure: 0.3 -> 0.4"]  # nothing was derived


def test_a_waiver_is_named_when_it_comes_and_when_it_goes():
    waived = made_up.result(cells=60, waiver="Agreed.").record
    checks = [
        each.model_copy(update={"status": type(each.status).FAILED}) if each.waiver else each for each in waived.checks
    ]
    failed = waived.model_copy(update={"checks": tuple(checks), "verdict": REJECTED.verdict})
    assert causes(failed, waived) == ["policy: a waiver now covers structure: Agreed."]
    assert causes(waived, failed) == ["policy: the waiver of structure is gone, or does not cover this data"]


def test_users_text_stays_text_and_the_limit_holds():
    hostile = made_up.result("under-integrated", cells=60, label=made_up.HOSTILE + "\n::error::x").record
    names = [f"\n::error::{number} {made_up.HOSTILE}" for number in range(50)]
    found = changes.between(dict.fromkeys(names, PASS), dict.fromkeys([*names[1:], "@new"], hostile))
    outside_code = "".join(changes.as_markdown(found).replace("`&amp;", "").replace("``", "`").split("`")[::2])
    assert not any(mark in outside_code for mark in ("<script", "@name", "@new", "[a](b)", "::error"))
    assert len(changes.as_markdown(found, 3000).encode()) <= 3000
    assert not any(line.lstrip().startswith("::") for line in changes.as_text(found).splitlines())


def write_run(folder, unjudged=(), **records):
    for name, record in records.items():
        storage.write_files(
            folder / name, {storage.RECORD: record.model_copy(update={"name": name}).model_dump_json().encode()}
        )
    results = {name: Result(**dict(record)) for name, record in records.items()}
    save_index(results, folder, unjudged=unjudged)
    return str(folder)


def test_two_runs_are_matched_by_name(tmp_path, capsys):
    old = write_run(tmp_path / "old", same=PASS, worse=PASS, gone=PASS, crashed=PASS)
    new = write_run(tmp_path / "new", ["crashed"], same=PASS, worse=REJECTED, fresh=REJECTED)
    assert main(["diff", old, new, "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert {
        key: [(each["name"], each["old"], each["new"]) for each in found[key]] for key in found if key != "version"
    } == {
        "changed": [("crashed", "pass", None), ("worse", "pass", "under-integrated")],
        "added": [("fresh", None, "under-integrated")],
        "removed": [("gone", "pass", None)],
        "unchanged": [("same", "pass", "pass")],
    }
    assert main(["diff", old, new]) == 1
    assert "control-test: passed (6.0%) -> failed (40.0%)" in capsys.readouterr().out
    assert main(["diff", old, new, "--markdown"]) == 1
    assert capsys.readouterr().out.startswith("### 2 of 3 verdicts changed, 1 added, 1 removed\n")
    assert main(["diff", old, old]) == 0
    assert main(["diff", f"{old}/same", new]) == 0
    assert main(["diff", f"{old}/worse", new]) == 1
    assert main(["diff", old, str(tmp_path / "absent")]) == 2


def test_two_single_results_are_a_pair_whatever_their_names_and_versions(tmp_path, capsys):
    write_run(tmp_path, lab=PASS)
    assert main(["diff", str(STORED), str(tmp_path / "lab/result.json")]) == 1
    shown = capsys.readouterr().out
    assert "lab, inconclusive -> pass" in shown
    assert "mapqc-gate 0.1.0 (result version 1) ->" in shown
