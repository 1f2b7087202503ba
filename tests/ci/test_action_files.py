"""action.yml, the workflows and the pinned versions."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from fake_runner import ACTION, ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

WORKFLOWS = [*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob("examples/*/.github/workflows/*.yml")]


@pytest.mark.parametrize(
    "command",
    [
        ["check-jsonschema", "--builtin-schema", "vendor.github-actions", ROOT / "action.yml"],
        ["check-jsonschema", "--builtin-schema", "vendor.github-workflows", *WORKFLOWS],
        ["zizmor", "--offline", "--strict-collection", ROOT / "action.yml", *WORKFLOWS],
        ["actionlint", *WORKFLOWS],
    ],
    ids=["action schema", "workflow schema", "zizmor", "actionlint"],
)
def test_linters_pass(command, need):
    program = shutil.which(command[0], path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    need(program, f"{command[0]} is not installed")
    done = subprocess.run([program, *command[1:]], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_inputs_are_declared_used_and_documented():
    """No linter sees across the files."""
    declared = set(ACTION["inputs"])
    assert set(re.findall(r"\binputs\.([\w-]+)", (ROOT / "action.yml").read_text())) == declared
    jobs = [job for path in WORKFLOWS for job in yaml.safe_load(path.read_text())["jobs"].values()]
    calls = [step for job in jobs for step in job["steps"] if "/mapqc-gate@" in step.get("uses", "")]
    assert calls
    assert all(set(step.get("with", ())) <= declared for step in calls)
    documented = set(re.findall(r"^\| `([\w-]+)` \|", (ROOT / "docs/ci.md").read_text(), re.MULTILINE))
    assert documented >= declared | set(ACTION["outputs"])


def test_the_pins_satisfy_pyproject():
    lines = (ROOT / "mapqc_gate/github/requirements.txt").read_text().splitlines()[1:]
    matches = [re.fullmatch(r"([\w.-]+)==([\w.]+)( ; .*)?", line) for line in lines]
    assert all(matches)
    pins = {match[1]: match[2] for match in matches}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for wanted in map(Requirement, [*project["project"]["dependencies"], *project["build-system"]["requires"], "uv"]):
        pin = pins.get(canonicalize_name(wanted.name))
        assert pin and pin in wanted.specifier, f"{wanted} is not met: run scripts/pin_action.py"
