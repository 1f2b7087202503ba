"""`mapqc-gate report`: draw the reports again from a result folder."""

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from mapqc_gate.cli import CRASHED, say
from mapqc_gate.cli.check import mention_left_out
from mapqc_gate.cli.options import UsageError, add_force_flag


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RESULT_DIR", help="a folder that `mapqc-gate check` wrote")
    parser.add_argument(
        "--pdf", action="store_true", help="also write report.pdf (one that is there is always redrawn)"
    )
    add_force_flag(parser)


def run(args: Namespace) -> int:
    """Exits 0 once the reports are drawn, whatever their verdict."""
    from mapqc_gate.io.files import locked
    from mapqc_gate.redrawing import result_folders
    from mapqc_gate.report import FolderError
    from mapqc_gate.report import folder as files

    try:
        with locked(args.folder) if files.indexed(args.folder) else nullcontext():
            return _redraw_all(result_folders(args.folder), args)
    except FolderError as error:
        raise UsageError(error) from error


def _redraw_all(folders: list[Path], args: Namespace) -> int:
    from mapqc_gate.io.files import locked
    from mapqc_gate.redrawing import redraw, redrawn_files
    from mapqc_gate.report import folder as files
    from mapqc_gate.report import text
    from mapqc_gate.result import ReportError, Result, save_index

    results = {folder: Result.load(folder) for folder in folders}
    has_index = bool(files.indexed(args.folder))
    if has_index:
        files.require_replaceable(args.folder, files.INDEX_FILES, overwrite=args.force)
    for folder in folders:
        files.require_replaceable(folder, redrawn_files(folder, pdf=args.pdf), overwrite=args.force)
    mention_left_out(args.folder)
    problems = []
    for folder in folders:
        try:
            with locked(folder):
                if files.read_record(folder) != results[folder].record:  # another run has written here since
                    results[folder] = Result.load(folder)
                redraw(results[folder], folder, pdf=args.pdf)
        except ReportError as error:
            problems.append(str(error))
        print(f"{text.verdict(results[folder])}: {text.plain(folder / files.HTML)}")
    if has_index:
        try:
            save_index({folder.name: result for folder, result in results.items()}, args.folder, overwrite=args.force)
        except ReportError as error:
            problems.append(str(error))
        print(f"Index: {text.plain(args.folder / files.INDEX)}")
    for problem in dict.fromkeys(problems):
        say("failed", problem)
    return CRASHED if problems else 0
