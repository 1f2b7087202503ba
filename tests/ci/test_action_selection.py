"""Which submissions are judged, and by which policy."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from fake_hosting import git

from mapqc_gate.io import download
from mapqc_gate.report import storage

POLICY = "mapqc-policy.yaml"
WAIVED = ("control-test", "control-samples", "coverage", "case-test")


def verdicts(job):
    return json.loads(job.outputs["verdicts"])


@pytest.fixture
def three(hosting, consortium):
    """Merged submissions whose data is quickly found invalid."""
    for path in ("a.h5ad", "b.zarr/obs/0", "sheets/b.csv", "store/v1/c.h5ad", "store/v2/c.h5ad"):
        consortium.write(f"data/{path}", path)
    (consortium.folder / "data/current").symlink_to("store/v1")
    for name, data in {
        "a": "a.h5ad",
        "b": "b.zarr/\nsample_sheet: ..\\data\\sheets\\b.csv",
        "c": "current/c.h5ad",
    }.items():
        consortium.write(f"submissions/{name}.mapqc.yaml", f"version: 1\ndata: ../data/{data}\n")
    hosting.merge()


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("submissions/a.mapqc.yaml", "a"),
        ("data/a.h5ad", "a"),
        ("data/b.zarr/obs/1", "b"),
        ("data/sheets/b.csv", "b"),
        ("data/store/v1/c.h5ad", "c"),
        ("elsewhere/d.MapQC.yml", "d"),
        ("reference/atlas.h5ad", "abc"),
        ("data/a.h5ad.txt", ""),
    ],
)
def test_a_changed_file_selects_the_submissions_that_read_it(three, hosting, consortium, path, expected):
    consortium.write(path, "changed")
    assert "".join(sorted(verdicts(hosting.propose()))) == expected


def test_deleted_data_and_a_moved_link_are_changes(three, hosting, consortium):
    (consortium.folder / "data/a.h5ad").unlink()
    (consortium.folder / "submissions/b.mapqc.yaml").unlink()
    (consortium.folder / "data/current").unlink()
    (consortium.folder / "data/current").symlink_to("store/v2")
    assert verdicts(hosting.propose()) == {"a": "invalid", "c": "invalid"}


def test_a_path_that_leaves_the_checkout_and_comes_back_hides_no_change(hosting, consortium):
    consortium.write("a.mapqc.yaml", f"version: 1\ndata: {hosting.workspace}/data.h5ad")
    consortium.write("b.mapqc.yaml", f"version: 1\ndata: ../{hosting.workspace.name}/data.h5ad")
    hosting.merge()
    consortium.write("data.h5ad", "changed")
    assert set(verdicts(hosting.propose())) == {"a", "b"}


def test_a_push_judges_all_and_a_merge_queue_what_it_adds(three, hosting, consortium, github):
    assert set(verdicts(hosting.push())) == set("abc")
    assert len(github.states(hosting.head)) == 3
    consortium.write("data/a.h5ad", "changed")
    hosting.commit()
    hosting.checkout(hosting.head)
    event = {"merge_group": {"base_sha": hosting.base, "head_sha": hosting.head}}
    hosting.runner.run(hosting.workspace, "merge_group", event, hosting.head, "refs/heads/gh-readonly-queue/main/pr-7")
    assert github.states(hosting.head) == {"mapqc-gate/a": "failure"}
    assert github.comments == []


def test_nothing_to_judge_is_a_plain_success(three, hosting, consortium, github):
    consortium.write("README.md", "changed")
    job = hosting.propose()
    assert (job.exit_code, job.outputs["verdict"], job.commands) == (0, "none", [])
    assert "No submission needs a verdict" in job.summary
    assert github.posted == github.comments == []
    assert job.steps["upload"]["outcome"] == "skipped"


def test_a_matrix_judges_each_submission_once(three, hosting, github):
    parts = [verdicts(hosting.push(part=f"{part}/4", publish="false", fail_on="never")) for part in (1, 2, 3, 4)]
    assert sorted(name for part in parts for name in part) == ["a", "b", "c"]
    assert github.requests == []
    event = {"repository": {"default_branch": "main"}}
    job = hosting.runner.run(hosting.workspace, "push", event, hosting.head, mode="publish", conclusion="success")
    assert job.exit_code == 2
    assert len(github.states(hosting.head)) == 3
    results = Path(job.outputs["result-path"])
    assert storage.indexed(results) == [file.parent for file in sorted(results.rglob("result.json"))]


@pytest.mark.parametrize("how", ["pull request", "branch"])
def test_a_change_cannot_waive_its_own_failure(hosting, consortium, how):
    consortium.submit("lab-b", "under-integrated")
    consortium.extend_policy(consortium.waivers("lab-b", "under-integrated", WAIVED, "Agreed"))
    job = hosting.propose() if how == "pull request" else hosting.push("proposal")
    assert (job.exit_code, job.outputs["verdict"]) == (1, "under-integrated")
    job = hosting.push()
    assert (job.exit_code, job.outputs["verdict"]) == (0, "pass")
    assert "Agreed" in job.summary


def test_the_policy_is_that_of_the_test_merge_when_the_event_is_behind(hosting, consortium):
    original = (consortium.folder / POLICY).read_text()
    consortium.extend_policy(consortium.waivers("lab-b", "under-integrated", WAIVED, "Agreed"))
    hosting.merge()
    lenient = hosting.base
    consortium.write(POLICY, original)
    hosting.merge()
    consortium.submit("lab-b", "under-integrated")
    run = hosting.open_pull_request()
    run[2]["pull_request"]["base"]["sha"] = lenient
    assert hosting.runner.run(*run).outputs["verdict"] == "under-integrated"


def test_what_the_policy_points_to_comes_from_the_base(hosting, consortium):
    consortium.edit(POLICY, "consortium:\n", "consortium:\n  logo: logo.svg\n  templates: look\n")
    consortium.edit(POLICY, "  control: [healthy]", "  control: [healthy]\n  sample_sheet: sheet.csv")
    files = {"logo.svg": "<svg xmlns='http://www.w3.org/2000/svg'/>", "shared/footer.html": "<p>Ours</p>"}
    files["sheet.csv"] = "sample,donor\n" + "".join(f"sample {number},donor {number}\n" for number in range(16))
    for path, text in files.items():
        consortium.write(path, text)
    (consortium.folder / "look").symlink_to("shared")
    hosting.merge()
    for path in (*files, "shared/report.html", "reference/atlas.h5ad"):
        consortium.write(path, "from the pull request")
    consortium.submit("lab-a", "pass")
    job = hosting.propose()
    assert job.outputs["verdict"] == "pass", job.log
    branding = (hosting.runner.artifacts / "mapqc-gate.results.1/lab-a/branding.json").read_text()
    assert "Ours" in branding
    assert "from the pull request" not in branding


def test_a_reference_in_lfs_comes_from_the_checkout_and_must_match(hosting, consortium, example, queries):
    shutil.copy(queries / "invalid", consortium.folder / "reference/atlas.h5ad")
    hosting.merge()
    consortium.submit("lab-a", "pass")
    run = hosting.open_pull_request()
    for content, verdict in ((example / "reference/atlas.h5ad", "pass"), (queries / "pass", "invalid")):
        shutil.copy(content, hosting.workspace / "reference/atlas.h5ad")
        assert hosting.runner.run(*run).outputs["verdict"] == verdict


def test_a_reference_by_address_is_cached_on_the_default_branch_alone(hosting, consortium, example, monkeypatch):
    content, downloads = (example / "reference/atlas.h5ad").read_bytes(), []
    monkeypatch.setattr(download._Download, "write_to", lambda _, path: downloads.append(path.write_bytes(content)))
    consortium.edit(POLICY, "reference/atlas.h5ad", "https://atlas.invalid/atlas.h5ad")
    hosting.merge()
    consortium.submit("lab-b", "under-integrated")
    key = f"mapqc-gate-reference-{hashlib.sha256(content).hexdigest()}"
    planted = hosting.runner.folder / "written by an earlier commit"
    for ref in ("refs/pull/7/merge", "refs/heads/proposal"):
        hosting.runner.cache[ref, key] = {planted: b""}
    assert [hosting.propose().exit_code, hosting.push("proposal").exit_code] == [1, 1]
    assert not planted.exists()
    assert len(downloads) == 2
    assert [hosting.push().exit_code for _ in range(2)] == [1, 1]
    assert len(downloads) == 3


def test_only_what_is_read_is_fetched_from_lfs(hosting, consortium, need):
    need(shutil.which("git-lfs"), "git-lfs is not installed")
    git(consortium.folder, "lfs", "install", "--local")
    git(consortium.folder, "lfs", "track", "*.h5ad", "*.csv", "*.mapqc.yaml")
    consortium.edit(POLICY, "  control: [healthy]", "  control: [healthy]\n  sample_sheet: sheet.csv")
    consortium.write("sheet.csv", "sample,donor\n" + "".join(f"sample {n},donor {n}\n" for n in range(16)))
    consortium.submit("old", "under-integrated")
    git(consortium.folder, "add", "--renormalize", ".")
    hosting.merge()
    consortium.submit("new", "pass")
    job = hosting.propose()
    assert verdicts(job) == {"new": "pass"}, job.log
    assert b"git-lfs" in (hosting.workspace / "submissions/under-integrated.h5ad").read_bytes()

    consortium.write("reference/atlas.h5ad", "the next release")
    assert verdicts(hosting.propose()) == {"new": "pass", "old": "under-integrated"}
    shutil.rmtree(consortium.folder / ".git/lfs/objects")
    job = hosting.propose()
    assert job.exit_code == 4
    assert "from Git LFS" in job.messages("error")


def test_data_that_lfs_lacks_is_invalid_but_an_outage_is_no_verdict(hosting, consortium, github, need):
    need(shutil.which("git-lfs"), "git-lfs is not installed")
    consortium.submit("pointer", "invalid")
    consortium.write("submissions/other.mapqc.yaml", "version: 1")
    run = hosting.open_pull_request()
    git(hosting.workspace, "config", "lfs.url", github.lfs_url)
    assert verdicts(hosting.runner.run(*run)) == {"other": "invalid", "pointer": "invalid"}
    assert any("info/lfs" in request for request in github.requests)

    github.fail("POST .*/info/lfs", 403, message="This repository is over its data quota", times=9)
    job = hosting.runner.run(*run, fail_on="never")
    assert (job.exit_code, verdicts(job)) == (4, {"other": "invalid", "pointer": "error"})
    assert "Cannot fetch invalid.h5ad from Git LFS" in job.log
    assert github.states(hosting.head)["mapqc-gate/pointer"] == "error"


def test_a_merged_waiver_needs_a_branch_update(hosting, consortium, tmp_path):
    consortium.submit("lab-b", "under-integrated")
    run = hosting.open_pull_request()
    git(consortium.folder, "checkout", "--detach", hosting.base)
    consortium.extend_policy(consortium.waivers("lab-b", "under-integrated", WAIVED, "Agreed"))
    hosting.merge()
    assert hosting.runner.run(*run).exit_code == 1  # a re-run keeps its commits
    consortium.submit("lab-b", "under-integrated")
    assert hosting.propose().exit_code == 0


@pytest.mark.parametrize("twin", ["lab-b", "LAB-B"])
def test_a_second_manifest_of_one_name_gets_no_waiver_status_or_folder(hosting, consortium, github, twin):
    consortium.submit("lab-b", "under-integrated")
    consortium.extend_policy(consortium.waivers("lab-b", "under-integrated", WAIVED, "Agreed"))
    hosting.merge()
    consortium.submit(twin, "under-integrated", "submissions/other")
    job = hosting.propose()
    assert job.outputs["verdict"] == "invalid"
    assert "submissions/lab-b.mapqc.yaml" in job.messages("error")
    job = hosting.push()
    assert list(verdicts(job).values()) == ["invalid", "invalid"]
    assert len(github.states(hosting.head)) == len(list(hosting.runner.artifacts.rglob("result.json"))) == 2


def test_a_manifest_cannot_read_outside_the_checkout(hosting, consortium, queries):
    consortium.write("submissions/a.mapqc.yaml", consortium.manifest.replace("lab-a.h5ad", str(queries / "pass")))
    (outside := hosting.workspace.parent / "outside.yaml").write_text("private-text: 1")
    (consortium.folder / "submissions/b.mapqc.yaml").symlink_to(outside)
    job = hosting.propose()
    assert verdicts(job) == {"a": "invalid", "b": "invalid"}
    assert "private-text" not in job.log + job.summary


@pytest.mark.parametrize("proposed", ["version: 1\nlimts: {}\n", None])
def test_a_change_that_breaks_the_policy_fails(hosting, consortium, proposed):
    consortium.write(POLICY, proposed) if proposed else (consortium.folder / POLICY).unlink()
    job = hosting.propose()
    assert (job.exit_code, job.outputs["verdict"]) == (2, "invalid")
    assert [place["file"] for _, place, _ in job.commands] == [POLICY]


def test_fails_closed_without_a_base_policy(hosting, consortium, github):
    policy = (consortium.folder / POLICY).read_text()
    (consortium.folder / POLICY).unlink()
    hosting.merge()
    consortium.write(POLICY, policy)
    consortium.submit("lab-a", "pass")
    job = hosting.propose(fail_on="never")
    assert (job.exit_code, job.outputs["verdict"], github.posted) == (4, "error", [])
    assert f"has no {POLICY}" in job.messages("error")
    assert "No verdict" in job.summary


def test_fails_closed_without_the_right_commits(hosting, consortium, tmp_path):
    consortium.submit("lab-a", "pass")
    workspace, name, event, sha, ref = hosting.open_pull_request()

    def error(*run):
        job = hosting.runner.run(*run)
        assert job.exit_code == 4
        return job.messages("error")

    git(workspace, "remote", "set-url", "origin", (tmp_path / "gone").as_uri())
    assert "Cannot fetch the base commit" in error(workspace, name, event, sha, ref)
    hosting.checkout(hosting.base)
    assert "without `ref`" in error(workspace, name, event, sha, ref)
    assert "pull_request_target" in error(workspace, "pull_request_target", event, hosting.base, ref)
    shutil.rmtree(workspace / ".git")
    assert "actions/checkout first" in error(workspace, name, event, sha, ref)


@pytest.mark.parametrize(
    "given",
    [
        {"submissions": "submisions"},
        {"policy": "../mapqc-policy.yaml"},
        {"part": "0/4"},
        {"part": "5/4"},
        {"fail_on": ""},
        {"fail_on": "under-integrated, invalide"},
        {"mode": "chek"},
        {"pdf": "yes please"},
        {"name": "a --> b"},
        {"token": ""},
    ],
    ids=str,
)
def test_a_wrong_input_is_named(hosting, given):
    job = hosting.propose(**given)
    assert job.exit_code == 4
    assert f"The input `{next(iter(given)).replace('_', '-')}`" in job.messages("error")
