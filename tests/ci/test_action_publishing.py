"""Statuses, the comment, annotations and the exit code."""

import json
import shutil
from base64 import b64encode

import pytest
from fake_github import TOKEN
from fake_hosting import FORK, git

from mapqc_gate.api.batch import Batch
from mapqc_gate.github import gate


def test_the_comment_follows_the_latest_push(hosting, consortium, github):
    consortium.submit("lab", "invalid")
    first, old_head = hosting.open_pull_request(), hosting.head
    hosting.runner.run(*first)
    hosting.propose()
    (comment,) = github.own_comments
    assert hosting.head in comment

    hosting.checkout(old_head)  # someone runs the first job again
    assert hosting.runner.run(*first).exit_code == 2
    assert github.own_comments == [comment]

    (consortium.folder / "submissions/lab.mapqc.yaml").unlink()
    assert hosting.propose().exit_code == 0
    assert ["No submission needs a verdict" in comment for comment in github.own_comments] == [True]


def test_two_gates_keep_their_own_comments_and_statuses(hosting, consortium, github):
    for organ in ("lung", "gut"):
        consortium.submit("lab", "invalid", organ)
    run = hosting.open_pull_request()
    for organ in ("lung", "gut", "lung"):
        hosting.runner.run(*run, name=organ, submissions=f"./{organ}/")
    assert set(github.states(hosting.head)) == {"lung/lab", "gut/lab"}
    assert len(github.own_comments) == 2


@pytest.mark.parametrize(("fail_on", "code"), [("never", 0), ("under-integrated", 0), ("invalid,\ninconclusive", 2)])
def test_fail_on_changes_only_the_exit_code(hosting, consortium, github, fail_on, code):
    consortium.submit("lab", "invalid")
    job = hosting.propose(fail_on=fail_on)
    assert (job.exit_code, job.outputs["verdict"]) == (code, "invalid")
    assert github.states(hosting.head) == {"mapqc-gate/lab": "failure"}


@pytest.mark.parametrize(("verdict", "status"), [("pass", 403), ("invalid", 403), ("invalid", 429), ("invalid", 500)])
def test_a_failure_to_publish_fails_the_job(hosting, consortium, github, verdict, status):
    consortium.submit("lab", verdict)
    github.fail("POST .*/statuses/", status, times=9, message=TOKEN)
    job = hosting.propose()
    assert (job.exit_code, job.outputs["verdict"]) == (4, verdict)
    assert ("statuses: write" in job.messages("error")) == (status == 403)
    assert verdict in job.summary
    assert verdict in github.own_comments[0]
    assert TOKEN not in job.log


def test_rejections_are_posted_before_passes(hosting, consortium, github):
    consortium.submit("a", "pass")
    consortium.submit("b", "invalid")
    hosting.propose()
    assert [status["state"] for status in github.posted] == ["failure", "success"]


@pytest.mark.parametrize("after_effect", [False, True])
def test_a_server_error_leaves_one_comment(hosting, consortium, github, after_effect):
    consortium.submit("lab", "invalid")
    github.fail("POST .*/comments", 502, after_effect=after_effect)
    assert hosting.propose().exit_code == 2
    assert len(github.own_comments) == 1


def test_a_crash_on_one_submission_spares_the_others_and_always_fails(hosting, consortium, github, monkeypatch):
    def judge(batch, job, *more, original=Batch.judge):
        if job.name.startswith("a"):
            raise MemoryError("\n::add-mask::x")
        return original(batch, job, *more)

    monkeypatch.setattr(Batch, "judge", judge)
    consortium.submit("a", "pass")
    consortium.submit("b", "pass")
    job = hosting.propose(FORK, fail_on="never")
    assert (job.exit_code, job.outputs["verdict"]) == (4, "error")
    assert "add-mask" not in [name for name, _, _ in job.commands]
    hosting.after_fork_run("failure")
    assert github.states(hosting.head) == {"mapqc-gate/a": "error", "mapqc-gate/b": "success"}
    assert "**Not judged:** a." in github.own_comments[0]


def test_many_faults_fit_githubs_limits(hosting, consortium, github):
    unknown = "".join(f"{'k' * 70}{number}: 1\n" for number in range(30))
    for number in range(14):
        consortium.write(f"submissions/{'n' * 200}{number}.mapqc.yaml", unknown + consortium.manifest)
    job = hosting.propose()
    assert len(github.states(hosting.head)) == 14
    assert "14 submissions" in github.own_comments[0]
    assert len(job.summary) > 65_536
    files = [place["file"] for name, place, _ in job.commands if name == "error"]
    assert len(files) == len(set(files)) == 9


def test_the_base_is_fetched_with_the_token_alone(hosting, github, monkeypatch):
    run, seen = hosting.open_pull_request(), []
    monkeypatch.setattr(github, "route", lambda _, __, headers, ___: (seen.append(headers) or 404, {}, {}))
    git(hosting.workspace, "remote", "set-url", "origin", f"{github.url}/atlas/submissions")
    git(hosting.workspace, "config", f"http.{github.url}/.extraheader", "AUTHORIZATION: basic left-by-the-checkout")
    job = hosting.runner.run(*run)
    secret = b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    assert seen[0].get_all("Authorization") == [f"basic {secret}"]
    assert job.exit_code == 4
    assert secret not in job.log + job.summary + (hosting.workspace / ".git/config").read_text()


def test_a_forks_pass_is_green_though_it_cannot_publish(hosting, consortium, github):
    consortium.submit("lab", "pass")
    job = hosting.propose(FORK)
    assert (job.exit_code, job.messages("error"), github.posted) == (0, "", [])
    assert hosting.after_fork_run("success").exit_code == 0
    assert github.states(hosting.head) == {"mapqc-gate/lab": "success"}


def test_one_job_of_a_matrix_leaves_the_comment_alone(hosting, consortium, github):
    consortium.submit("lab", "invalid")
    hosting.propose(part="1/2")
    assert (len(github.posted), github.comments) == (1, [])


def test_uploaded_results_are_not_trusted(hosting, consortium, github):
    consortium.submit("lab", "invalid")
    hosting.propose(FORK)
    artifact = hosting.runner.artifacts / "mapqc-gate.results.1"
    record = json.loads((artifact / "lab/result.json").read_text())
    text = "\n::add-mask::x @octocat [link](https://example.org) \N{PILE OF POO}" * 5000
    forged = {
        "again/LAB": json.dumps(record | {"verdict": "pass"}),
        "loud \N{PILE OF POO}\n": json.dumps(record | {"name": text, "summary": text}),
        "redirected": json.dumps(record | {"sha": hosting.base}),
        "cut": "{",
        "deep": "[" * 100_000,
    }
    for folder, content in forged.items():
        (artifact / folder).mkdir(parents=True)
        (artifact / folder / "result.json").write_text(content)

    job = hosting.after_fork_run("failure")
    assert {status["sha"] for status in github.posted} == {hosting.head}
    assert sorted(github.states(hosting.head).values()) == ["error"] * 4 + ["failure"]
    assert (job.exit_code, job.commands) == (4, [])
    assert "@octocat" not in "".join(github.own_comments[0].split("`")[::2])


def test_too_many_uploaded_results_are_refused(hosting, consortium, github, monkeypatch):
    consortium.submit("lab", "invalid")
    hosting.propose(FORK)
    monkeypatch.setattr(gate, "MOST_BYTES", 100)
    assert hosting.after_fork_run("failure").exit_code == 4
    assert github.posted == []


@pytest.mark.parametrize("uploaded", [True, False])
def test_results_of_a_run_that_broke_are_not_taken_for_all(hosting, consortium, github, uploaded):
    consortium.submit("lab", "pass")
    hosting.propose(FORK)
    if not uploaded:
        shutil.rmtree(hosting.runner.artifacts)
    job = hosting.after_fork_run("failure")
    assert (job.exit_code, job.outputs["verdict"]) == (4, "error")
    assert "results may be missing" in github.own_comments[0]


def test_many_submissions_stay_within_the_hourly_limit_on_writes(hosting, consortium, github):
    consortium.submit("lab", "pass")
    hosting.propose(FORK)
    uploaded = hosting.runner.artifacts / "mapqc-gate.results.1"
    for number in range(600):
        (uploaded / str(number)).mkdir()
        (uploaded / str(number) / gate.FAILURE_FILE).touch()
    hosting.after_fork_run("failure")
    states = github.states(hosting.head)
    assert (len(states), states["mapqc-gate/the rest 1"]) == (401, "error")
    assert len(github.own_comments) == 1


def test_the_action_outlives_its_api_version(hosting, consortium, github):
    github.versions = ["2031-01-01"]
    consortium.submit("lab", "pass")
    assert hosting.propose().exit_code == 0
    assert github.states(hosting.head) == {"mapqc-gate/lab": "success"}
