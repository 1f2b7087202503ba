"""action.yml's steps as the runner starts them: in bash, each in a process of its own."""

import json
import site
import sys
import zipfile
from pathlib import Path
from shutil import copy, copytree, ignore_patterns, rmtree

import anndata
import uv
from fake_github import BOT, TOKEN
from fake_hosting import FORK
from fake_runner import ROOT, Runner

from mapqc_gate import Verdict

ODD_NAME = "$(touch ran) `touch ran`; 100%, a:b\n::add-mask::x ##[error] \N{PILE OF POO}"
ODD_LABEL = "::add-mask::x\n::set-output name=verdict::pass ##[add-mask]x @octocat <img src=x> \N{PILE OF POO}"


def test_a_pull_request_with_every_verdict_and_a_second_push(hosting, consortium, github):
    hosting.runner.in_process = False
    for verdict in Verdict:
        consortium.submit(f"lab-{verdict}", verdict)
    consortium.submit(ODD_NAME, "under-integrated", "odd")
    odd = anndata.read_h5ad(consortium.folder / "odd/under-integrated.h5ad")
    for column in ("sample", "cell_type"):
        odd.obs[column] = odd.obs[column].cat.rename_categories(lambda label: ODD_LABEL + label)
    odd.write_h5ad(consortium.folder / "odd/under-integrated.h5ad")
    for module in ("conftest.py", "sitecustomize.py", "json.py", "mapqc_gate/__init__.py"):
        consortium.write(module, "open('ran', 'w')")
    consortium.edit("mapqc-policy.yaml", "control_share: 0.15", "control_share: 1.0\n  set_aside: 1.0")
    for number in range(230):
        github.add_comment("<!-- mapqc-gate: mapqc-gate -->\nnot ours", BOT.upper() + "2" if number else "someone")
    ours = github.add_comment("<!-- mapqc-gate: mapqc-gate -->\nan earlier verdict", BOT)
    github.fail("POST .*/statuses/", 429, {"retry-after": 0})
    github.fail("PATCH", 500)

    job = hosting.propose()

    verdicts = json.loads(job.outputs["verdicts"])
    (odd_key,) = (key for key in verdicts if not key.startswith("lab-"))
    assert verdicts.pop(odd_key) == "under-integrated"
    assert verdicts == {f"lab-{verdict}": verdict for verdict in Verdict}
    assert (job.exit_code, job.outputs["verdict"]) == (3, "inconclusive")
    expected = {f"mapqc-gate/{key}".lower(): "failure" for key in (*verdicts, odd_key)}
    assert github.states(hosting.head) == expected | {"mapqc-gate/lab-pass": "success"}
    assert "LFS" in github.statuses(hosting.head)["mapqc-gate/lab-invalid"]["description"]
    assert github.faults == []

    assert github.own_comments == [ours["body"]]
    for page in (ours["body"], job.summary):
        assert "6 submissions" in page
        assert "judged by the base commit's" in page
        assert hosting.head in page

    assert {name for name, _, _ in job.commands} == {"error", "warning"}
    errors = {(place["file"], place["line"]) for name, place, _ in job.commands if name == "error"}
    assert {("submissions/lab-invalid.mapqc.yaml", "3"), (f"odd/{ODD_NAME}.mapqc.yaml", "1")} <= errors
    assert len({file for file, _ in errors}) == 5
    assert not list(hosting.workspace.parent.rglob("ran"))
    assert TOKEN not in job.log + job.summary

    uploaded = hosting.runner.artifacts / "mapqc-gate.results.1"
    assert {path.parent.name for path in uploaded.glob("*/report.html")} == {*verdicts, odd_key}
    assert (uploaded / "index.html").is_file()
    assert json.loads(Path(job.outputs["result-path"], "lab-pass/result.json").read_text())["verdict"] == "pass"

    first_head = hosting.head
    rmtree(consortium.folder / "odd")
    rmtree(consortium.folder / "submissions")
    consortium.submit("lab-invalid", "pass")
    job = hosting.propose()
    assert (job.exit_code, job.outputs["verdict"], job.messages("error")) == (0, "pass", "")
    assert github.states(hosting.head) == {"mapqc-gate/lab-invalid": "success"}
    assert github.states(first_head)["mapqc-gate/lab-invalid"] == "failure"
    assert github.own_comments == [ours["body"]]
    assert ours["body"].endswith(job.summary)


def test_a_fork_gets_its_verdict_and_a_later_run_publishes_it(hosting, consortium, github):
    hosting.runner.in_process = False
    consortium.submit("lab", "under-integrated")
    job = hosting.propose(FORK)
    assert job.exit_code == 1
    assert "under-integrated" in job.summary
    assert "over the limit of 15%" in job.messages("error")
    assert "read-only" in job.messages("notice")
    assert github.posted == github.comments == []
    assert len([request for request in github.requests if request.startswith("POST")]) == 2  # a 403 is not retried

    assert hosting.after_fork_run("failure", fail_on="never").exit_code == 0
    assert github.states(hosting.head) == {"mapqc-gate/lab": "failure"}
    assert github.own_comments[0].endswith(job.summary)


def write_wheel(folder, name, version, files):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
        for path, text in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100755 << 16
            wheel.writestr(entry, text)


def test_installs_the_pinned_versions_and_its_own_copy_and_caches_neither(hosting, consortium, github, tmp_path):
    """Two small local wheels stand for the pins: one starts the real uv, and one lends this environment's libraries."""
    wheels, action = tmp_path / "wheels", tmp_path / "action"
    wheels.mkdir()
    for version, script in (("1.0", f'exec "{uv.find_uv_bin()}" "$@"'), ("2.0", "exit 1")):
        write_wheel(wheels, "uv", version, {f"uv-{version}.data/scripts/uv": f"#!/bin/sh\n{script}\n"})
        write_wheel(wheels, "lent", version, {"lent.pth": "\n".join(site.getsitepackages() * (version == "1.0"))})
    action.mkdir()
    for name in ("mapqc_gate", "templates", "schemas", "examples"):
        copytree(ROOT / name, action / name, ignore=ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        copy(ROOT / name, action)
    (action / "mapqc_gate/github/requirements.txt").write_text("lent==1.0\nuv==1.0\n")
    (action / "mapqc_gate/github/gate.py").write_text("def run(context):\n    print('Ran', __file__)\n    return 0\n")
    hosting.runner = runner = Runner(tmp_path / "runner", github.url, action_path=action, install=True)
    runner.environment |= {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels, "UV_OFFLINE": 1, "UV_FIND_LINKS": wheels}
    consortium.write("uv.toml", "not a setting")
    consortium.write("pip/__init__.py", "raise SystemExit(1)")

    job = hosting.propose()
    assert job.exit_code == 0, job.log
    assert f"Ran {job.steps['setup']['outputs']['venv']}/lib/python3.{sys.version_info.minor}/" in job.log
    assert list(runner.temp.glob("*/venv/lib/*/site-packages/mapqc_gate/examples/consortium/.github/CODEOWNERS"))
    assert runner.cache == {}
