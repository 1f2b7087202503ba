"""`mapqc-gate compare`: rank several results on one page."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mapqc_gate.cli.check import mention_left_out
from mapqc_gate.cli.options import UsageError, add_force_flag, out_path, require_folder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="RESULT_DIR", help="result folders, or their parent")
    parser.add_argument(
        "--out",
        type=out_path,
        default="compare.html",
        metavar="PATH",
        help="an .html file, or a folder to write compare.html in (default: compare.html)",
    )
    add_force_flag(parser)


def run(args: Namespace) -> int:
    """Exits 0 once the page is written, whatever the verdicts."""
    from mapqc_gate.redrawing import compare, result_folders
    from mapqc_gate.report import FolderError, comparison, terminal, text

    page = args.out if args.out.suffix.lower() in (".html", ".htm") else args.out / "compare.html"
    require_folder(page.parent)
    try:
        folders = [folder for path in args.folders for folder in result_folders(path)]
        for path in args.folders:
            mention_left_out(path)
        places = compare(folders, page, overwrite=args.force)
    except FolderError as error:
        raise UsageError(text.plain(error)) from error
    records = [place.record.model_copy(update={"name": place.name}) for place in places]
    notes = [f"within the noise of {place.level_with}" if place.level_with else "" for place in places]
    terminal.show_table(records, notes=notes if any(notes) else ())
    for label, line in (
        ("Ranking", comparison.conclusion(places)),
        ("Note", comparison.caveat(places)),
        ("Page", page),
    ):
        if line:
            print(f"{label}: {text.plain(line)}")
    return 0
