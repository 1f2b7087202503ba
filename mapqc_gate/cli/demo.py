"""`mapqc-gate demo`: three simulated mappings with a known truth, or a real one."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from mapqc_gate.cli import CRASHED, options, say
from mapqc_gate.cli.check import show_report
from mapqc_gate.cli.progress import progress_bar

if TYPE_CHECKING:
    from mapqc_gate.result import Result

_README = "README.txt"
_ABOUT = b"Written by `mapqc-gate demo`."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--lung", action="store_true", help="download a real lung mapping and judge that instead")
    options.add_output_flags(parser, default="mapqc-demo")


def run(args: Namespace) -> int:
    """Exit 0 when every verdict is the known truth. Any other verdict is the tool's failure, not the data's."""
    from mapqc_gate.io.files import locked

    options.require_folder(args.out)
    with locked(args.out):
        _claim(args.out, args.force)
        if args.lung:
            wrong = _lung(args.out / "lung", args.pdf, args.force)
        else:
            wrong = _simulated(args.out, args.pdf, args.force)
    for result in wrong:
        say("failed", f"{result.name} got the wrong verdict, {result.verdict}: {result.summary}")
    return CRASHED if wrong else 0


def _claim(folder: Path, force: bool) -> None:
    """The demo writes a policy and a reference, so it must never land on a consortium's own."""
    from mapqc_gate.io.files import LOCK_NAME
    from mapqc_gate.io.ownership import is_ours

    readme = folder / _README
    if is_ours(readme, lambda path: path.read_bytes().startswith(_ABOUT)):
        return
    others = sorted(path.name for path in folder.iterdir() if path.name != LOCK_NAME)
    if others and not force:
        raise options.UsageError(
            f"{folder} holds files that the demo did not write, such as {others[0]}. "
            "Give --out a new folder, or use --force."
        )
    if _README not in others:
        readme.write_bytes(_ABOUT + b" Running it again replaces the files that you have not changed.\n")


def _simulated(folder: Path, pdf: bool, force: bool) -> list[Result]:
    from mapqc_gate.api import check
    from mapqc_gate.demo import LABS, SUBMISSIONS, write_demo
    from mapqc_gate.io.files import POLICY_NAME
    from mapqc_gate.models.manifest import MANIFEST_ENDING
    from mapqc_gate.report import folder as files
    from mapqc_gate.report import terminal
    from mapqc_gate.result import save_index

    files.require_replaceable(folder / "results", files.INDEX_FILES, overwrite=force)
    for name in LABS:
        files.require_replaceable(folder / "results" / name, files.result_files(pdf=pdf), overwrite=force)
    with progress_bar("Simulating"):
        write_demo(folder, overwrite=force)
    print("Three labs have mapped healthy and diseased samples onto one simulated atlas.\n", flush=True)
    manifests = {name: folder / SUBMISSIONS / f"{name}{MANIFEST_ENDING}" for name in LABS}
    results = []
    for name, manifest in manifests.items():
        with progress_bar(name) as progress:
            results.append(check(manifest, policy=folder / POLICY_NAME, progress=progress))
            results[-1].save(folder / "results" / name, pdf=pdf, overwrite=force)
    save_index(results, folder / "results", overwrite=force)

    terminal.show_table(results, notes=[f"truth: {lab.truth}" for lab in LABS.values()])
    again = ["mapqc-gate", "check", str(manifests["lab-b"]), "--policy", str(folder / POLICY_NAME)]
    print(f"\nTo see one in full:\n  {shlex.join(again)}\n")
    show_report(folder / "results" / "index.html")
    return [result for result in results if result.verdict != LABS[result.name].expected]


def _lung(folder: Path, pdf: bool, force: bool) -> list[Result]:
    import shutil

    from mapqc_gate.api import check
    from mapqc_gate.demo import LUNG_COLUMNS, LUNG_SHA256, fetch_lung
    from mapqc_gate.io.files import sha256_of, write_atomically
    from mapqc_gate.io.ownership import require_replaceable
    from mapqc_gate.models.checks import Verdict
    from mapqc_gate.report import folder as files
    from mapqc_gate.report import terminal

    data = folder / "mapped_q_and_r.h5ad"
    require_replaceable(data, lambda path: sha256_of(path) == LUNG_SHA256, overwrite=force)
    files.require_replaceable(folder, files.result_files(pdf=pdf), overwrite=force)
    print("Fibrotic and healthy lung (Tsukui et al. 2020) mapped onto the Human Lung Cell Atlas")
    print("(Sikkema et al. 2023). This is the tutorial data of mapqc, whose authors judge it good.\n", flush=True)
    files.clear(folder)
    with progress_bar("lung") as progress:
        with write_atomically(data) as temporary:
            shutil.copyfile(fetch_lung(), temporary)
        result = check(data, **LUNG_COLUMNS, progress=progress)
        result.save(folder, pdf=pdf, overwrite=force)
    terminal.show(result)
    print()
    show_report(folder / "report.html")
    return [] if result.verdict is Verdict.PASS else [result]
