"""A pull request that changes the policy: whose code runs, and what the reviewers are shown."""

import hashlib

import pytest

from mapqc_gate.io import download

POLICY = "mapqc-policy.yaml"
RULES = """
from limits import ALLOWED

def test_allowed(mapqc_result):
    '''Only <b>@listed</b> labs'''
    assert mapqc_result.name in ALLOWED, "Join the consortium."
"""


def test_rules_and_their_imports_come_from_the_base_commit(hosting, consortium, github, tmp_path):
    consortium.write("own/rules.py", RULES)
    consortium.write("own/limits.py", "ALLOWED = []")
    consortium.extend_policy("rules: own/rules.py")
    consortium.submit("lab", "pass")
    hosting.merge()
    ran = tmp_path / "ran"
    consortium.write("own/limits.py", f"open({str(ran)!r}, 'w')\nALLOWED = ['lab']")
    job = hosting.propose()
    assert (job.exit_code, github.states(hosting.head)) == (3, {"mapqc-gate/lab": "failure"}), job.log
    assert not ran.exists()
    assert "Join the consortium." in job.messages("error")
    assert "rules in this pull request were not run" in github.own_comments[0]
    assert "<b>@listed" not in "".join(github.own_comments[0].split("`")[::2])


@pytest.mark.parametrize(
    ("rules", "problem"), [("own.py", "holds no rule"), ("absent.py", "cannot be read"), ("../own.py", "outside")]
)
def test_a_change_that_would_break_the_rules_fails(hosting, consortium, rules, problem):
    consortium.write("own.py", "import os")
    consortium.extend_policy(f"rules: {rules}")
    job = hosting.propose()
    assert job.exit_code == 2
    assert problem in job.messages("error")


def test_reviewers_see_the_verdicts_that_would_change_and_the_base_still_decides(hosting, consortium, github, tmp_path):
    consortium.submit("lab", "pass")
    hosting.merge()
    ran = tmp_path / "ran"
    consortium.write("new.py", f"open({str(ran)!r}, 'w')\ndef test_new(mapqc_result): assert False")
    consortium.extend_policy(consortium.waivers("lab", "pass", ["rule-new"], "Agreed"))
    consortium.extend_policy("require: {control_donors: 99}\nrules: new.py")
    job = hosting.propose()
    assert (job.exit_code, github.states(hosting.head)) == (0, {"mapqc-gate/lab": "success"}), job.log
    for page in (job.summary, github.own_comments[0]):
        assert "From pass to inconclusive: lab" in page
        assert "were not run" in page
    assert not ran.exists()
    assert len(list(hosting.runner.artifacts.rglob("result.json"))) == 1


def test_a_proposed_reference_is_tried_unless_it_is_on_a_new_host(hosting, consortium, monkeypatch):
    monkeypatch.setattr(download._Download, "write_to", lambda *_: pytest.fail("nothing may be fetched"))
    consortium.submit("lab", "pass")
    hosting.merge()
    atlas = consortium.folder / "reference/atlas.h5ad"
    consortium.edit(POLICY, hashlib.sha256(atlas.read_bytes()).hexdigest(), hashlib.sha256(b"cut").hexdigest())
    atlas.write_bytes(b"cut")
    job = hosting.propose()
    assert (job.exit_code, "From pass to invalid: lab" in job.summary) == (0, True), job.log

    consortium.edit(POLICY, "reference/atlas.h5ad", "https://atlas.invalid/atlas.h5ad")
    job = hosting.propose()
    assert job.exit_code == 0
    assert "The proposed policy was not tried" in job.summary
