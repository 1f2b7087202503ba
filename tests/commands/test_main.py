"""What holds for every command: usage, crashes and interrupts never look like a verdict."""

import os
import subprocess
import sys

import pytest

from mapqc_gate import __version__
from mapqc_gate.cli import checking, main
from mapqc_gate.cli.arguments import data_flags


@pytest.mark.parametrize(
    "argv",
    [
        [],
        ["chek"],
        ["check"],
        ["check", "x", "--threads", "0"],
        ["check", "x", "--seed", "-1"],
        ["check", "x", "--pol"],
        ["check", "x", "--name", " "],
    ],
)
def test_wrong_usage_exits_2(argv, capsys):
    assert main(argv) == 2
    assert "usage: mapqc-gate" in capsys.readouterr().err


@pytest.mark.parametrize(
    "argv",
    [
        ["pack", "x", "--embedding", "a", "--embedding=b"],
        ["check", "x", "--out", "mapqc-results", "--out", "b"],
        ["validate", "x", "--policy", "a", "--policy", "b"],
        ["explain", "x", "--layer", "a", "--layer", "b"],
        ["calibrate", "--seed", "0", "--seed", "1"],
    ],
    ids=" ".join,
)
def test_two_values_for_one_flag_are_wrong_usage(argv, capsys):
    assert main(argv) == 2
    assert "given twice" in capsys.readouterr().err


def test_a_flag_may_repeat_its_value_and_control_takes_several(monkeypatch):
    seen = []
    monkeypatch.setattr(checking, "check", lambda args: seen.append(data_flags(args)) or 0)
    assert main(["check", "x", "--embedding=X", "--embedding=X", "--control=a", "--control=b"]) == 0
    assert seen == [{"embedding": "X", "control": ["a", "b"]}]


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"mapqc-gate {__version__}\n"


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (RuntimeError("a label\n::error::\x1b[2J ##[error]"), 4),
        (MemoryError(), 4),
        (SystemExit(0), 4),
        (SystemExit(1), 4),
        (KeyboardInterrupt(), 130),
    ],
)
def test_a_failure_is_no_verdict(error, code, monkeypatch, capsys):
    def fail(args):
        raise error

    monkeypatch.delenv("MAPQC_GATE_DEBUG", raising=False)
    monkeypatch.setattr(checking, "check", fail)
    assert main(["check", "x"]) == code
    said = capsys.readouterr().err
    assert said.startswith("mapqc-gate: ")
    assert not any(mark in said for mark in ("Traceback", "\n::", "\x1b", "##["))


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from mapqc_gate.cli import COMMANDS, main\n"
        "assert not any(main([command, '--help']) for command in COMMANDS)\n"
        "sys.exit(', '.join({'numpy', 'pandas', 'pydantic', 'rich', 'yaml'} & set(sys.modules)) or None)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_an_ascii_terminal_gets_the_verdict(demo_folder, tmp_path):
    command = [sys.executable, "-m", "mapqc_gate", "check", "submissions/lab-a.mapqc.yaml"]
    command += ["--policy", "mapqc-policy.yaml", "--out", tmp_path]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=demo_folder, env=environment, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["as rich writes", "as print writes"])
def test_a_closed_pipe_ends_quietly_and_forges_no_verdict(flags):
    command = [sys.executable, "-m", "mapqc_gate", "validate", "absent.h5ad", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        said = process.stderr.read()
    assert (process.returncode, said) == (141, b"")
