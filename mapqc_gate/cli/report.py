"""`mapqc-gate report`: draw the reports again from a result folder."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mapqc_gate.cli import CRASHED, say
from mapqc_gate.cli.options import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RESULT_DIR", help="a folder that `mapqc-gate check` wrote")
    parser.add_argument(
        "--pdf", action="store_true", help="also write report.pdf (one that is there is always redrawn)"
    )


def run(args: Namespace) -> int:
    """Exits 0 once the reports are drawn, whatever their verdict."""
    from mapqc_gate.api.redrawing import redraw, result_folders
    from mapqc_gate.api.result import FolderError, ReportError, Result, save_index
    from mapqc_gate.report import folder as files
    from mapqc_gate.report import text

    try:
        results = {folder: Result.load(folder) for folder in result_folders(args.folder)}
    except FolderError as error:
        raise UsageError(text.plain(error)) from error
    problems = []
    for folder, result in results.items():
        try:
            redraw(result, folder, pdf=args.pdf)
        except ReportError as error:
            problems.append(str(error))
        print(f"{text.verdict(result)}: {text.plain(folder / files.HTML)}")
    if files.has_index(args.folder) and args.folder not in results:
        try:
            save_index({folder.name: result for folder, result in results.items()}, args.folder)
        except ReportError as error:
            problems.append(str(error))
        print(f"Index: {text.plain(args.folder / files.INDEX)}")
    for problem in dict.fromkeys(problems):
        say("failed", problem)
    return CRASHED if problems else 0
