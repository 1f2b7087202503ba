import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fake_runner import ROOT

from mapqc_gate.demo import write_repository

WITH_OUR_COMMAND = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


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


@pytest.mark.parametrize(
    ("query", "flag", "exit_code", "verdict"),
    [("lab-a", "", 0, "pass"), ("lab-b", "", 0, "under-integrated"), ("lab-a", "--misspelt", 2, None)],
)
def test_the_nextflow_script_hands_on_only_what_passes(query, flag, exit_code, verdict, tmp_path, example):
    """Runs the process's script as Nextflow would: with `bash -ue`, on links to its inputs."""
    source = (ROOT / "examples/nextflow/main.nf").read_text()
    flags = re.search(r"params.flags = '(.*)'", source)[1]
    values = {"query": "query.h5ad", "reference": "atlas.h5ad", "params.flags": f"{flags} {flag}", "task.cpus": "1"}
    script = re.sub(r"\\(.)|\$\{(.*?)\}", lambda part: part[1] or values[part[2]], source.split('"""')[1])
    (tmp_path / "query.h5ad").symlink_to(example / f"submissions/{query}.h5ad")
    (tmp_path / "atlas.h5ad").symlink_to(example / "reference/atlas.h5ad")
    done = subprocess.run(["bash", "-uec", script], cwd=tmp_path, env=WITH_OUR_COMMAND, capture_output=True, text=True)
    assert (done.returncode, done.stdout, (tmp_path / "passed").exists()) == (exit_code, "", verdict == "pass")
    if verdict:
        assert json.loads((tmp_path / "result/result.json").read_text())["verdict"] == verdict


def test_snakemake_releases_only_what_passes(tmp_path, example, need):
    need(shutil.which("snakemake", path=WITH_OUR_COMMAND["PATH"]), "snakemake is not installed")
    shutil.copytree(example, tmp_path, dirs_exist_ok=True)
    command = ["snakemake", "--snakefile", ROOT / "examples/snakemake/Snakefile", "--cores", "1", "--keep-going"]
    done = subprocess.run(command, cwd=tmp_path, env=WITH_OUR_COMMAND, capture_output=True, text=True)
    assert done.returncode == 1
    assert [path.name for path in tmp_path.glob("release/*")] == ["lab-a.h5ad"], done.stderr
    assert json.loads((tmp_path / "mapqc-results/lab-b/result.json").read_text())["verdict"] == "under-integrated"
