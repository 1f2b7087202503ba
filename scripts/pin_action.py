"""Write the versions that the GitHub Action installs. Run it, with uv, after changing a dependency."""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PINS = ROOT / "mapqc_gate" / "github" / "requirements.txt"

project = tomllib.loads((ROOT / "pyproject.toml").read_text())
wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"], "uv"]
options = ["--universal", "--python-version", "3.13", "--only-binary", ":all:", "--no-header", "--no-annotate"]
command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", *options, "-"]
pins = subprocess.run(command, input="\n".join(wanted), stdout=subprocess.PIPE, text=True, check=True).stdout
PINS.write_text(f"# What action.yml installs, for Python 3.13. Written by scripts/pin_action.py.\n{pins}")
