"""As much of GitHub's runner as it takes to run action.yml's own steps.

`run` steps get their `if`, their `env` and the runner's files. Steps that use another action are acted out.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from unittest import mock
from urllib.parse import unquote

import yaml
from fake_github import REPOSITORY, TOKEN

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
RUN_ID = 4242


@dataclass
class Job:
    exit_code: int = 0
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)
    steps: dict = field(default_factory=dict)

    @property
    def commands(self):
        """(name, properties, message) of each line that the runner would obey."""
        found, resume = [], None
        for line in re.split(r"\r\n|\r|\n", self.log):
            match = re.match(r"\s*::([\w-]+) ?(.*?)::(.*)", line) or re.search(r"##\[([\w-]+) ?(.*?)\](.*)", line)
            if not match or resume:
                resume = None if match and match[1] == resume else resume
            elif match[1] == "stop-commands":
                resume = match[3]
            else:
                properties = dict(pair.split("=", 1) for pair in match[2].split(",") if pair)
                found.append((match[1], {key: unquote(value) for key, value in properties.items()}, unquote(match[3])))
        assert resume is None
        return found

    def messages(self, level):
        return "\n".join(message for name, _, message in self.commands if name == level)


def evaluate(expression, contexts):
    def translate(match):
        if match[0].startswith("'"):
            return match[0]
        if match[0] in (fixed := {"!cancelled()": "True", "&&": "and", "||": "or"}):
            return fixed[match[0]]
        value, path = contexts, match[1].split(".")
        if path[0] == "inputs":
            assert path[1] in ACTION["inputs"], f"{match[1]} is not declared"
        if path[0] == "steps":
            assert path[1] in contexts["steps"], f"{match[1]} names no earlier step"
        for key in path:
            value = value.get(key, "") if isinstance(value, dict) else ""
        return f"{int(value or 0)} > " if match[2] else repr(value)

    return eval(re.sub(r"'[^']*'|!cancelled\(\)|&&|\|\||([a-z][\w.-]*)( > )?", translate, expression))


def expand(text, contexts):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: str(evaluate(match[1].strip(), contexts)), str(text))


def read_outputs(path):
    pairs = re.findall(r"^([\w-]+)(?:=([^\n]*)|<<(\S+)\n(.*?)\n\3)$", path.read_text(), re.MULTILINE | re.DOTALL)
    return {name: short or long for name, short, _, long in pairs}


class Runner:
    """With `in_process`, the package's steps are called instead of started, which saves seconds of imports."""

    def __init__(self, folder, api_url, *, python=sys.executable, action_path=ROOT, install=False):
        self.folder, self.api_url, self.python, self.action_path = folder, api_url, python, action_path
        self.install, self.in_process = install, not install
        self.temp, self.artifacts, self.cache = folder / "temp", folder / "artifacts", {}
        self.environment = {"MAPQC_GATE_DATA": str(self.temp / "data")}

    def run(self, workspace, event_name, event, sha, ref="refs/heads/main", **given):
        shutil.rmtree(self.temp, ignore_errors=True)
        self.temp.mkdir(parents=True)
        (self.temp / "event.json").write_text(json.dumps(event))
        variables = {
            **self.environment,
            "RUNNER_TEMP": self.temp,
            "GITHUB_WORKSPACE": workspace,
            "GITHUB_EVENT_NAME": event_name,
            "GITHUB_EVENT_PATH": self.temp / "event.json",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SHA": sha,
            "GITHUB_REF": ref,
            "GITHUB_RUN_ID": RUN_ID,
            "GITHUB_SERVER_URL": self.api_url,
            "GITHUB_API_URL": self.api_url,
            "GITHUB_OUTPUT": self.temp / "output",
            "GITHUB_STEP_SUMMARY": self.temp / "summary",
        }
        job, github = Job(), {"token": TOKEN, "action_path": str(self.action_path), "event": event, "run_id": RUN_ID}
        contexts = {"github": github, "runner": {"os": "Linux", "arch": "X64"}, "steps": job.steps}
        inputs = {name: expand(declared["default"], contexts) for name, declared in ACTION["inputs"].items()}
        contexts["inputs"] = inputs | {name.replace("_", "-"): value for name, value in given.items()}
        assert contexts["inputs"].keys() == inputs.keys()
        for step in ACTION["runs"]["steps"]:
            condition = step.get("if", "True").removeprefix("${{").removesuffix("}}").strip()
            job.steps[step["id"]] = state = {"outcome": "skipped", "outputs": {}}
            if (job.exit_code and "cancelled()" not in condition) or (
                "if" in step and not evaluate(condition, contexts)
            ):
                continue
            if "uses" in step:
                arguments = {name: expand(value, contexts) for name, value in step["with"].items()}
                code, state["outputs"] = 0, self._act_out(step["uses"].partition("@")[0], arguments, ref)
            else:
                env = variables | {name: expand(value, contexts) for name, value in step.get("env", {}).items()}
                folder = expand(step.get("working-directory", workspace), contexts)
                code, state["outputs"] = self._step(
                    step, {name: str(value) for name, value in env.items()}, folder, job
                )
            state["outcome"], job.exit_code = "failure" if code else "success", job.exit_code or code
        job.outputs = {name: expand(output["value"], contexts) for name, output in ACTION["outputs"].items()}
        return job

    def _step(self, step, env, folder, job):
        output, summary = Path(env["GITHUB_OUTPUT"]), Path(env["GITHUB_STEP_SUMMARY"])
        output.write_text("")
        summary.write_text("")
        if step["id"] == "install" and not self.install:
            python = Path(env["VENV"], "bin", "python")
            python.parent.mkdir(parents=True, exist_ok=True)
            # Outside GitHub's own images, setup-python's Python starts only if it is told where its library is.
            needs = f"case :$LD_LIBRARY_PATH: in *:{Path(self.python).parents[1]}/lib:*) ;; *) exit 127 ;; esac"
            python.write_text(f'#!/bin/sh\n{needs}\nexec "{self.python}" "$@"\n')
            python.chmod(0o755)
            return 0, {}
        if self.in_process and (call := re.search(r"-m mapqc_gate\.github (\w+)$", step["run"])):
            from mapqc_gate.github.__main__ import main

            with mock.patch.dict(os.environ, env), chdir(folder), redirect_stdout(io.StringIO()) as log:
                code = main(call[1])
            job.log += log.getvalue()
        else:
            shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(shell, env=os.environ | env, cwd=folder, capture_output=True, text=True)
            code, job.log = done.returncode, job.log + done.stdout + done.stderr
        assert summary.stat().st_size <= 2**20
        job.summary += summary.read_text()
        return code, read_outputs(output)

    def _act_out(self, action, arguments, ref):
        path = Path(arguments.get("path", ""))
        if action == "actions/setup-python":
            return {"python-path": self.python, "python-version": arguments["python-version"]}
        if action == "actions/cache/restore":
            key = arguments["key"]
            # A run's own ref is searched first, and an archive is unpacked wherever it says, whatever `path` is.
            hit = self.cache.get((ref, key)) or self.cache.get(("refs/heads/main", key))
            for place, content in (hit or {}).items():
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_bytes(content)
            return {"cache-hit": "true" if hit else "", "cache-primary-key": key}
        if action == "actions/cache/save":
            if path.exists():
                self.cache.setdefault((ref, arguments["key"]), {path: path.read_bytes()})
        elif action == "actions/upload-artifact":
            shutil.rmtree(self.artifacts / arguments["name"], ignore_errors=True)
            if path.exists():
                shutil.copytree(path, self.artifacts / arguments["name"], ignore=shutil.ignore_patterns(".*"))
        else:
            assert (action, arguments["run-id"]) == ("actions/download-artifact", str(RUN_ID))
            found = [artifact for artifact in self.artifacts.glob("*") if fnmatch(artifact.name, arguments["pattern"])]
            for artifact in found:  # a lone artifact gets no folder of its own
                shutil.copytree(artifact, path / artifact.name if len(found) > 1 else path)
        return {}
