"""Every way in finds the same submissions in a folder, and none passes over what may be one."""

import gc
import json
import shutil
import weakref
from pathlib import Path

import pytest

from mapqc_gate import manifests
from mapqc_gate.api.batch import Batch, find_jobs
from mapqc_gate.cli import main
from mapqc_gate.manifests import Obstacle

POLICY = ["--policy", "mapqc-policy.yaml"]
MANIFEST = "version: 1\ndata: lab.h5ad\nembedding: X\ncolumns:\n  sample: sample\ncontrol: [healthy]\n"
EXPECTED = {
    "lab-a": None,
    "lab-b.yaml": "manifest-misnamed",
    "lab-c.mapqc.yaml.txt": "manifest-misnamed",
    "lab-d": None,
    "lab-e": "document-unreadable",
    "unmounted": "folder-unsearched",
}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lab.yaml", MANIFEST),
        ("lab.YML", "\ufeff" + MANIFEST.replace("\n", "\r\n")),
        ("lab.yaml", MANIFEST.replace("  sample", "\tsample").replace("version: 1\n", "")),
        ("lab.yaml", "version: 1\ndata: packed.h5ad\n"),
        ("lab.yaml.txt", MANIFEST),
        ("lab_mapqc.yaml", MANIFEST),
        ("lab.mapqc (1).yaml", MANIFEST),
        ("lab.mapqc", MANIFEST),
        ("lab.mapqc.txt", MANIFEST),
        ("lab.mapqc.yaml ", ""),
        ("lab.mapqc.yaml.rtf", "{\\rtf1}"),
    ],
)
def test_a_misnamed_manifest_is_found(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert manifests.find(tmp_path) == {tmp_path / name: Obstacle.MISNAMED}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("strict.yaml", "version: 1\nreference:\n  data: atlas.h5ad\n  embedding: X\n  control: [healthy]\n"),
        ("mapqc.yml", "name: mapqc\non: push\njobs: {}\n"),
        ("table.yaml", "version: 1\ndata: table.csv\ncolumns: [a, b]\n"),
        ("config.yaml", "data: a.h5ad\nversion: 2\nepochs: 3\nlayers: 2\nrate: 0.1\n"),
        ("lab.mapqc.yaml.bak", MANIFEST),
        ("lab.mapqc.yaml~", MANIFEST),
        ("lab.mapqc.yaml.example", MANIFEST),
        ("._lab.mapqc.yaml", "\0"),
        ("lab.mapqc.log", "pass"),
    ],
)
def test_other_files_are_passed_over(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    assert manifests.find(tmp_path) == {}


def test_links_that_loop_or_lead_to_one_folder_find_each_manifest_once(tmp_path):
    (top := tmp_path / "top/real").mkdir(parents=True)
    for path in (top / "lab.mapqc.yaml", tmp_path / "outside.mapqc.yaml"):
        path.touch()
    (top.parent / "alias").symlink_to("real")
    (top / "up").symlink_to("../..")
    assert manifests.find(top.parent) == {top / "lab.mapqc.yaml": None}


def test_a_folder_that_cannot_be_listed_is_found(tmp_path, monkeypatch):
    def iterdir(path, original=Path.iterdir):  # permissions do not bind root
        if path.name == "private":
            raise PermissionError
        return original(path)

    (tmp_path / "private").mkdir()
    monkeypatch.setattr(Path, "iterdir", iterdir)
    assert manifests.find(tmp_path) == {tmp_path / "private": Obstacle.UNREADABLE_FOLDER}


@pytest.fixture
def untidy(consortium, monkeypatch, no_reports):
    consortium.submit("lab-a", "pass")
    for name in ("lab-b.yaml", "lab-c.mapqc.yaml.txt"):
        shutil.copy(consortium.folder / "submissions/lab-a.mapqc.yaml", consortium.folder / "submissions" / name)
    consortium.submit("lab-d", "pass", "elsewhere")
    for name, target in {"linked": "../elsewhere", "lab-e.mapqc.yaml": "gone", "unmounted": "../gone"}.items():
        (consortium.folder / "submissions" / name).symlink_to(target)
    monkeypatch.chdir(consortium.folder)


def first_errors(folder):
    records = [json.loads(path.read_text()) for path in Path(folder).glob("*/result.json")]
    return {
        record["name"]: next((found["code"] for found in record["findings"] if found["severity"] == "error"), None)
        for record in records
    }


def test_check_and_validate_agree(untidy, capsys):
    assert main(["validate", "submissions", *POLICY]) == 2
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith(("valid:", "invalid:"))]
    assert {line[1]: line[0] for line in lines} == {
        name: "invalid:" if code else "valid:" for name, code in EXPECTED.items()
    }
    assert main(["check", "submissions", *POLICY, "--out", "out"]) == 2
    assert first_errors("out") == EXPECTED
    assert main(["check", "submissions/lab-b.yaml", *POLICY]) == 0


def test_pytest_finds_the_same(untidy, pytester, consortium, monkeypatch):
    monkeypatch.chdir(consortium.folder)
    assert pytester.runpytest_subprocess("submissions", "--mapqc-out=out").ret == 1
    assert first_errors("out") == EXPECTED


def test_the_action_finds_the_same(hosting, untidy, consortium, tmp_path):
    (consortium.folder / "submissions/outside").symlink_to(tmp_path)
    run = hosting.open_pull_request()
    (hosting.workspace / "submissions/left-by-a-step.mapqc.yaml").touch()
    job = hosting.runner.run(*run, submissions="submissions")
    assert job.exit_code == 2
    assert first_errors(job.outputs["result-path"]) == EXPECTED | {"outside": "folder-unsearched"}


def test_validate_refuses_two_manifests_of_one_name(consortium, monkeypatch, capsys):
    consortium.submit("lab", "pass")
    consortium.submit("lab", "pass", "later")
    monkeypatch.chdir(consortium.folder)
    assert main(["validate", "submissions/lab.mapqc.yaml", "later/lab.mapqc.yaml", *POLICY]) == 2
    assert capsys.readouterr().out.count("name-shared") == 2


def test_a_killed_run_does_not_pass_off_earlier_results(tmp_path, monkeypatch, capsys, no_reports):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    for name in ("kept", "removed"):
        Path(f"{name}.mapqc.yaml").touch()
    main(["check", ".", "--out", "out"])
    Path("removed.mapqc.yaml").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(Batch, "judge", interrupt)
        assert main(["check", ".", "--out", "out"]) == 130
    assert main(["compare", "out"]) == main(["report", "out"]) == 2
    assert capsys.readouterr().err.count("has not finished") == 2
    main(["check", ".", "--out", "out"])
    assert main(["compare", "out"]) == 0
    assert "removed" not in Path("compare.html").read_text()


def test_a_batch_loads_its_reference_once_and_frees_it(consortium, monkeypatch):
    for name in ("a", "b"):
        consortium.submit(name, "pass")
    seen = []

    def note_reference(prepared, *, threads, progress):
        seen.append(weakref.ref(prepared.mapping.reference.embedding))

    monkeypatch.setattr("mapqc_gate.api.check.judge", note_reference)
    batch = Batch(policy=consortium.folder / "mapqc-policy.yaml")
    for job in find_jobs([str(consortium.folder / "submissions")]):
        batch.judge(job)
    assert seen[0]() is seen[1]() is not None
    del batch
    gc.collect()
    assert seen[0]() is None
