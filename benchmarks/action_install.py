"""Time action.yml's own steps: the install, and a run.

    python benchmarks/action_install.py --python python3.13

It judges the example repository's two submissions. The runner and GitHub are the tests' stand-ins, so the times leave
out setting up Python and uploading. Packages come from the registry that pip and uv are set to use.
"""

import shutil
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from time import perf_counter

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "ci"))

from fake_github import FakeGitHub
from fake_hosting import Hosting
from fake_runner import Runner

from mapqc_gate.demo import write_repository


class TimedRunner(Runner):
    def _step(self, step, *arguments):
        start = perf_counter()
        outcome = super()._step(step, *arguments)
        print(f"  {step['name']:<32}{perf_counter() - start:6.1f} s", flush=True)
        return outcome


parser = ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument(
    "--python", default=shutil.which("python3.13"), help="a Python 3.13 with pip, which the pins are for"
)
python = parser.parse_args().python or sys.exit("Put python3.13 on the PATH, or name it with --python.")

with tempfile.TemporaryDirectory() as temporary, FakeGitHub() as github:
    folder = Path(temporary)
    write_repository(folder / "origin")
    runner = TimedRunner(folder / "runner", github.url, python=python, install=True)
    hosting = Hosting(folder / "origin", github, runner)
    job = hosting.push()
    if job.outputs["verdicts"] != '{"lab-a": "pass", "lab-b": "under-integrated"}':
        sys.exit(job.log)
