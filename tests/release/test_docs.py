"""Run the `console` and `python` blocks of each page, in order, beside a copy of what `mapqc-gate demo` writes.

In a console block, a command starts with `$ ` and must exit 0, unless it ends with the comment `# exits N`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path
from textwrap import dedent

import pytest

from mapqc_gate.cli import COMMANDS, main
from mapqc_gate.models.manifest import Columns, Submission
from mapqc_gate.models.policy import Consortium, Limits, Policy, Require, Scoring, Waiver

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```(console|python)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)


def shell(command):
    """Run a line, and return its exit code. A plain mapqc-gate command runs in this process, which saves a second."""
    words = shlex.split(command.replace("\\\n", " "), comments=True)
    if not re.search(r"[|&;<>*$`]", command):
        if words[0] == "mapqc-gate":
            return main(words[1:])
        if words[0] == "cd":
            os.chdir(words[1])
            return 0
    return subprocess.run(["bash", "-o", "pipefail", "-c", command], check=False).returncode


def run_page(text, name):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        source = dedent(block[3])
        if block[2] == "python":
            exec(compile("\n" * text.count("\n", 0, block.start(3)) + source, name, "exec"), namespace)
            continue
        commands = COMMAND.findall(source)
        assert commands, f"A console block in {name} has no `$ ` line. Output alone belongs in a `text` block."
        for command in commands:
            expected = re.search(r"# exits (\d+)$", command)
            assert shell(command) == (int(expected[1]) if expected else 0), f"{name}: {command}"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, demo_folder, tmp_path, monkeypatch, request):
    if any("--lung" in block[3] for block in BLOCK.finditer(page.read_text())):
        request.getfixturevalue("lung_path")
    shutil.copytree(demo_folder, tmp_path / "mapqc-demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    run_page(page.read_text(), str(page))


def test_a_broken_example_is_noticed():
    run_page("```console\n$ mapqc-gate \\\n    --no-such-flag  # exits 2\nshown output\n```", "page")
    with pytest.raises(AssertionError, match="no-such-flag"):
        run_page("```console\n$ mapqc-gate --no-such-flag\n```", "page")
    with pytest.raises(ZeroDivisionError):
        run_page("```python\nzero = 0\n```\n\n```python\n1 / zero\n```", "page")


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_names_every_flag(command, capsys):
    assert main([command, "--help"]) == 0
    flags = set(re.findall(r"--[a-z][a-z-]+", capsys.readouterr().out)) - {"--help"}
    reference = (ROOT / "docs/cli.md").read_text()
    assert f"`{command}" in reference
    assert flags - set(re.findall(r"--[a-z][a-z-]+", reference)) == set()


def test_the_documented_defaults_are_the_models():
    rows = dict(re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", (ROOT / "docs/policy.md").read_text(), re.MULTILINE))
    defaults = dict(Scoring()) | dict(Limits())
    assert rows == {key: str(value) for key, value in defaults.items() if type(value) in (int, float)}


def test_every_key_is_documented():
    pages = {"inputs.md": (Submission, Columns), "policy.md": (Policy, Scoring, Limits, Require, Waiver, Consortium)}
    for page, models in pages.items():
        content = (ROOT / "docs" / page).read_text()
        assert [key for model in models for key in model.model_fields if not re.search(rf"{key}[`:]", content)] == []
