import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import anndata
import yaml
from fake_runner import ROOT

from mapqc_gate.demo import write_repository


def test_laying_out_a_repository_changes_no_file_that_is_there(tmp_path, example):
    (tmp_path / "README.md").write_text("ours")
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/test_rules.py").symlink_to(tmp_path / "not-yet.py")
    written, kept = write_repository(tmp_path)
    assert kept == [tmp_path / "README.md", tmp_path / "rules/test_rules.py"]
    assert (tmp_path / "README.md").read_text() == "ours"
    assert not (tmp_path / "not-yet.py").exists()
    assert {tmp_path / ".github/CODEOWNERS", tmp_path / ".github/workflows/mapqc.yml"} < set(written)
    assert write_repository(tmp_path)[0] == []


def test_the_rules_workflow_takes_only_changed_submissions(hosting, consortium, example, pytester, monkeypatch):
    shutil.copytree(example / "rules", consortium.folder / "rules")
    consortium.submit("old", "invalid")
    hosting.merge()
    consortium.submit("lab-a", "pass")
    consortium.submit("lab-b", "pass")
    consortium.edit("submissions/lab-b.mapqc.yaml", "title:", "# title:")
    for path in ("rules/test_rules.py", "conftest.py", "submissions/conftest.py", "submissions/test_x.py"):
        consortium.write(path, "raise SystemExit")
    steps = yaml.safe_load((example / ".github/workflows/rules.yml").read_text())["jobs"]["rules"]["steps"]
    keep, put_back, _, test = (step["run"] for step in steps if "run" in step)

    job = hosting.propose(**steps[1]["with"])
    assert (job.exit_code, job.outputs["verdict"], hosting.github.requests) == (0, "none", [])
    env = os.environ | {"RUNNER_TEMP": str(hosting.runner.temp)}
    subprocess.run(["bash", "-ec", keep], cwd=hosting.workspace, env=env, check=True)
    hosting.checkout(hosting.base)
    subprocess.run(["bash", "-ec", put_back], cwd=hosting.workspace, env=env, check=True)
    monkeypatch.chdir(hosting.workspace)
    arguments = test.replace('"$POLICY"', job.outputs["policy-path"]).split()[1:]
    pytester.runpytest_subprocess(*arguments).assert_outcomes(passed=3, failed=1)


def test_the_pipeline_keeps_the_first_mapping_that_passes(tmp_path, monkeypatch, capsys, no_reports):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples/pipeline/choose_mapping.py")
    assert [line.split(": ")[1] for line in capsys.readouterr().out.splitlines()] == ["under-integrated", "pass"]
    assert anndata.read_h5ad("mapped.h5ad").obs["mapqc_score"].notna().any()


def test_snakemake_releases_only_what_passes(tmp_path, example, need):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    need(shutil.which("snakemake", path=env["PATH"]), "snakemake is not installed")
    shutil.copytree(example, tmp_path, dirs_exist_ok=True)
    command = ["snakemake", "--snakefile", ROOT / "examples/snakemake/Snakefile", "--cores", "1", "--keep-going"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert [path.name for path in tmp_path.glob("release/*")] == ["lab-a.h5ad"], done.stderr
    assert json.loads((tmp_path / "mapqc-results/lab-b/result.json").read_text())["verdict"] == "under-integrated"
