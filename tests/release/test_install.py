"""Install the package outside the checkout, in a clean environment, and use it there."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from mapqc_gate import __version__
from mapqc_gate.models.schemas import schemas

ROOT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv", "--quiet")


def run(*command, cwd):
    # Without CI's constraints, an install gets the newest libraries, as a user's does.
    dropped = ("PYTHON", "PYTEST", "UV_CONSTRAINT")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory, need):
    """What to give an installer, for each way of installing."""
    need(shutil.which("git"), "git is not installed")
    folder = tmp_path_factory.mktemp("release")
    run(*UV, "build", "--sdist", "--wheel", "--out-dir", folder, cwd=ROOT)
    # A repository of the working tree, so that uncommitted changes are tested too.
    git = ("git", f"--git-dir={folder / 'repository.git'}", "-c", "user.name=test", "-c", "user.email=test@localhost")
    run(*git, "init", "--bare", cwd=folder)
    run(*git, "--work-tree=.", "add", "--all", cwd=ROOT)
    run(*git, "--work-tree=.", "-c", "commit.gpgsign=false", "commit", "--no-verify", "--message=test", cwd=ROOT)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{(folder / 'repository.git').as_uri()}",
    }


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Holds only the declared dependencies, and pytest. The three installs share it, and so its compiled bytecode."""
    folder = tmp_path_factory.mktemp("environment")
    run(*UV, "venv", "--python", sys.executable, folder, cwd=folder)
    return folder


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_demo_runs_and_the_plugin_loads(kind, sources, environment, tmp_path):
    python = environment / "bin" / "python"
    run(*UV, "pip", "uninstall", "--python", python, "mapqc-gate", cwd=tmp_path)
    run(*UV, "pip", "install", "--python", python, sources[kind], "pytest", cwd=tmp_path)

    run(environment / "bin" / "mapqc-gate", "demo", cwd=tmp_path)
    demo = tmp_path / "mapqc-demo"
    assert json.loads((demo / "results/lab-b/result.json").read_text())["verdict"] == "under-integrated"
    assert "under-integrated" in (demo / "results/lab-b/report.html").read_text()

    where = "from mapqc_gate import resource; print(resource('schemas'))"
    installed = Path(run(python, "-c", where, cwd=tmp_path).strip())
    assert installed.is_relative_to(environment)
    assert {path.name for path in installed.iterdir()} == set(schemas())

    collected = run(python, "-m", "pytest", "--collect-only", "-q", "submissions/lab-a.mapqc.yaml", cwd=demo)
    assert "control-test" in collected


def test_the_changelog_and_the_citation_name_this_version():
    assert f"## {__version__}" in (ROOT / "CHANGELOG.md").read_text()
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == __version__
