"""No command or call deletes or replaces a file that is not its own output."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata
import pandas as pd
import pytest

import mapqc_gate
from mapqc_gate import Result, plot
from mapqc_gate.cli import main
from mapqc_gate.io import download
from mapqc_gate.report import markdown
from mapqc_gate.report.storage import write_files

POLICY = ["--policy", "mapqc-policy.yaml"]
LAB_A, BAD = "submissions/lab-a.mapqc.yaml", "bad/one.mapqc.yaml"
NAMES = ["result.json", "report.html", "report.pdf", "summary.md", "cells.csv.gz", "branding.json"]
THEIRS = '{"verdict": "my own work"}'


@pytest.fixture(autouse=True)
def in_a_copy_of_the_demo(demo_folder, tmp_path, monkeypatch):
    """With two manifests that are invalid, and so quick to judge."""
    monkeypatch.chdir(shutil.copytree(demo_folder, tmp_path / "demo"))
    Path("bad").mkdir()
    for name in ("one", "two"):
        Path(f"bad/{name}.mapqc.yaml").write_text("version: 1\n")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_refused(arguments, named, capsys):
    before = contents()
    assert main(arguments) == 2
    assert named in capsys.readouterr().err
    assert contents() == before


def append(path, text):
    with Path(path).open("a") as file:
        file.write(text)


@pytest.mark.parametrize("name", [*NAMES, "mapqc_gate_mqc.json"])
def test_a_users_file_beside_our_result_is_refused(name, capsys):
    Path("results/lab-a", name).write_text(THEIRS)
    for command in ("check", "explain"):
        assert_refused([command, LAB_A, *POLICY, "--pdf", "--out", "results/lab-a"], name, capsys)
    assert_refused(["check", "submissions", *POLICY, "--pdf", "--out", "results"], name, capsys)
    assert_refused(["report", "results", "--pdf"], name, capsys)
    assert_refused(["demo", "--pdf", "--out", "."], name, capsys)


def test_force_replaces_only_what_is_in_the_way():
    Path("out").mkdir()
    for name in [*NAMES, "index.html"]:
        Path("out", name).write_text(THEIRS)
    main(["check", BAD, "--out", "out", "--force"])
    assert Result.load("out").verdict == "invalid"
    assert main(["report", "out"]) == 0
    assert {path.name for path, data in contents("out").items() if data == THEIRS.encode()} == {
        "report.pdf",
        "index.html",
    }


def test_a_users_index_is_refused(capsys):
    Path("results/index.html").write_text(THEIRS)
    assert_refused(["check", "bad", "--out", "results"], "index.html", capsys)
    assert_refused(["compare", "results", "--out", "results/index.html"], "index.html", capsys)
    for flags in (["--force"], []):
        assert main(["compare", "results", "--out", "results/index.html", *flags]) == 0
    assert_refused(["compare", "results", "--out", "results/lab-a/report.html"], "report.html", capsys)


def test_an_edited_summary_or_table_is_the_users():
    result = Result.load("results/lab-a")
    append("results/lab-a/summary.md", "My notes\n")
    pd.read_csv("results/lab-b/cells.csv.gz")[:5].to_csv("results/lab-b/cells.csv.gz", index=False)
    for folder, name in (("results/lab-a", "summary.md"), ("results/lab-b", "cells.csv.gz")):
        before = contents()
        with pytest.raises(FileExistsError, match=f"{name}.*overwrite=True"):
            result.save(folder)
        assert contents() == before
        result.save(folder, overwrite=True)
        assert Result.load(folder).record == result.record


def test_our_pdf_goes_with_its_result_and_a_signed_one_stays():
    result, pdf = Result.load("results/lab-a"), Path("out/report.pdf")
    result.save("out", pdf=True)
    signed = pdf.read_bytes() + b"1 0 obj <</Type /Sig>> endobj\n%%EOF\n"
    result.save("out")
    assert not pdf.exists()
    pdf.write_bytes(signed)
    result.save("out")
    assert pdf.read_bytes() == signed


def test_a_folder_of_the_first_release_is_ours():
    shutil.copytree(Path(__file__).parents[1] / "stored/v1/result", "old")
    Path("old/summary.md").write_text(markdown.render(Result.load("old").record), encoding="utf-8")
    main(["check", BAD, "--out", "old"])
    assert Result.load("old").name == "one"


@pytest.mark.parametrize(
    "command",
    [["check", BAD], ["explain", BAD], ["demo"], ["compare", "results"], ["pack", LAB_A], ["init", "mapped.h5ad"]],
)
def test_an_empty_out_is_wrong_usage(command, capsys):
    assert_refused([*command, "--out", ""], "must not be empty", capsys)


@pytest.mark.parametrize("name", ["mapqc-policy.yaml", LAB_A, "reference.h5ad"])
def test_the_demo_keeps_an_edited_file(name, capsys):
    append(name, "# mine\n")
    assert_refused(["demo", "--out", "."], name, capsys)


def test_the_demo_runs_again_when_unchanged_or_forced(demo_verdicts):
    policy = Path("mapqc-policy.yaml").read_text()
    append("mapqc-policy.yaml", "# mine\n")
    assert main(["demo", "--out", ".", "--force"]) == 0
    assert Path("mapqc-policy.yaml").read_text() == policy
    assert main(["demo", "--out", "."]) == 0


def test_pack_replaces_only_a_packed_file(capsys):
    assert_refused(["pack", LAB_A, "--out", "mapped.h5ad"], "mapped.h5ad", capsys)
    for flags in (["--force"], []):
        assert main(["pack", LAB_A, "--out", "mapped.h5ad", *flags]) == 0
    anndata.read_h5ad("mapped.h5ad").write_h5ad("mapped.h5ad")
    with pytest.raises(FileExistsError):
        mapqc_gate.pack(LAB_A, "mapped.h5ad")


def test_force_never_replaces_an_input(capsys):
    table = "results/lab-a/cells.csv.gz"
    assert_refused(["pack", LAB_A, "--out", "submissions/lab-a.h5ad", "--force"], "change the input", capsys)
    assert_refused(["check", table, "--out", "results/lab-a", "--force"], "change the input", capsys)
    with pytest.raises(ValueError, match="change the input"):
        mapqc_gate.check(table).save("results/lab-a", overwrite=True)


@pytest.mark.parametrize("name", ["figure.svg", "figure.pdf"])
def test_a_figure_replaces_only_an_unedited_figure(name):
    result = Result.load("results/lab-a")
    plot.coverage(result).save(name)
    plot.limits(result).save(name)
    append(name, "<!-- retouched -->")
    with pytest.raises(FileExistsError, match=name):
        plot.limits(result).save(name)
    plot.limits(result).save(name, overwrite=True)
    assert b"retouched" not in Path(name).read_bytes()


def test_pack_meets_a_write_error():
    before = contents()
    program = (
        "import resource, sys; from mapqc_gate.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)); sys.exit(main(sys.argv[1:]))"
    )
    done = subprocess.run([sys.executable, "-B", "-c", program, "pack", LAB_A], capture_output=True, text=True)
    assert done.returncode == 4
    assert "could not write lab-a.packed.h5ad: File too large" in done.stderr
    assert contents() == before


def test_racing_saves_leave_one_whole_result(monkeypatch):
    results = [Result.load(f"results/lab-{letter}") for letter in "abc"]
    writers = []

    def write_slowly(folder, files):
        written = b"".join(files.values())
        writers.extend(result.name for result in results if result.name.encode() in written)
        time.sleep(0.05)
        write_files(folder, files)

    monkeypatch.setattr("mapqc_gate.report.storage.write_files", write_slowly)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda result: result.save("out", indexed=True), results))
    assert writers == sorted(writers, key=writers.index)  # each had the folder to itself
    found, alone = (contents(folder) for folder in ("out", f"results/{writers[-1]}"))
    assert {path.name: data for path, data in found.items()} == {path.name: data for path, data in alone.items()}


def test_a_removed_submission_is_not_listed_again(capsys):
    main(["check", "bad", "--out", "out"])
    Path("bad/two.mapqc.yaml").unlink()
    main(["check", "bad", "--out", "out"])
    assert main(["report", "out"]) == main(["compare", "out"]) == 0
    assert capsys.readouterr().err.count("left out") == 3
    for page in ("out/index.html", "compare.html"):
        assert "one/report.html" in Path(page).read_text()
        assert "two/report.html" not in Path(page).read_text()


def test_sigterm_during_a_download_leaves_nothing():
    program = """
import os, signal
from mapqc_gate.io import download
def begin(self, path):
    path.write_bytes(b"the start")
    os.kill(os.getpid(), signal.SIGTERM)
download._Download.write_to = begin
download.fetch("https://data.example.org/atlas.h5ad", "a" * 64)
"""
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | {"MAPQC_GATE_DATA": "cache"})
    assert done.returncode == -signal.SIGTERM
    assert list(Path("cache").iterdir()) == []


def test_what_a_killed_run_left_is_removed_by_the_next(monkeypatch):
    monkeypatch.setenv("MAPQC_GATE_DATA", ".")
    old, live = (Path(f".partial-{digit * 8}-{'a' * 64}") for digit in "01")
    table, lock = Path("results/lab-a/.partial-00000000-cells.csv.gz"), Path("results/lab-a/.mapqc-gate.lock")
    for path in (old, live, table, lock):
        path.touch()
    os.utime(old, (0, 0))
    download.fetch("https://data.example.org/mapped.h5ad", download.sha256_of(Path("mapped.h5ad")))
    main(["check", BAD, "--out", "results/lab-a"])
    assert [path for path in (old, live, table, lock) if path.exists()] == [live]


def test_pytest_refuses_a_users_file(pytester):
    pytester.makefile(".mapqc.yaml", one="version: 1")
    theirs = pytester.mkdir("out") / "one/result.json"
    theirs.parent.mkdir()
    theirs.write_text(THEIRS)
    refused = pytester.runpytest_subprocess("--mapqc-out=out")
    assert refused.ret == 2
    assert "--mapqc-force" in refused.stdout.str() + refused.stderr.str()
    assert theirs.read_text() == THEIRS
    assert pytester.runpytest_subprocess("--mapqc-out=out", "--mapqc-force").ret == 1
    assert json.loads(theirs.read_text())["verdict"] == "invalid"
