"""Run mapqc-gate or its tests from a checkout, with nothing installed but Python.

    python3 scripts/run.py demo    # or any other mapqc-gate command
    python3 scripts/run.py test    # further arguments go to pytest

Packages go into .venv in the checkout, or into the folder that MAPQC_GATE_VENV names.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / os.environ.get("MAPQC_GATE_VENV", ".venv")
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(BIN / "python")


def install(requirement):
    if not any(BIN.glob("uv*")):
        print("Setting up", VENV, flush=True)
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv"], check=True)
    options = ["--quiet", "--python", PYTHON, "--editable", requirement]
    subprocess.run([PYTHON, "-m", "uv", "pip", "install", *options], cwd=ROOT, check=True)


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip can refuse an old Python
        print("mapqc-gate needs Python 3.11 or later, and this is", sys.version.split()[0], file=sys.stderr)
        return 2
    if not arguments:
        print(__doc__, file=sys.stderr)
        return 2
    testing = arguments[0] == "test"
    try:
        install(".[test]" if testing else ".")
    except subprocess.CalledProcessError:
        print("The packages could not be installed; the installer's message is above.", file=sys.stderr)
        return 4
    os.environ["PATH"] = str(BIN) + os.pathsep + os.environ.get("PATH", "")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # uv compiles nothing, so every start would compile every library
    if testing:
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # its idle threads would spin on the other workers' cores
        workers = ["--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
        return subprocess.call([PYTHON, "-m", "pytest", "-ra", *workers, *arguments[1:]], cwd=ROOT)
    return subprocess.call([PYTHON, "-m", "mapqc_gate", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
