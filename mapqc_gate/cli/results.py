"""The commands that work from result folders, without the data: `report`, `compare` and `diff`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from rich.console import Group
from rich.text import Text

from mapqc_gate.cli import FAILED, UsageError, mention_left_out, printing, require_folder, say
from mapqc_gate.io import writing
from mapqc_gate.io.files import distinct_path, path_from
from mapqc_gate.models.result import Record
from mapqc_gate.report import FolderError, ReportError, changes, ranking, storage, terminal, text
from mapqc_gate.report.drawing import Drawing
from mapqc_gate.results.result import Result, save_index


def report(args: Namespace) -> int:
    """Exits 0 once the reports are drawn, whatever their verdict."""
    try:
        with writing.locked(args.folder) if storage.indexed(args.folder) else nullcontext():
            problems = _redraw_all(args.folder, pdf=args.pdf, overwrite=args.force)
    except FolderError as error:
        raise UsageError(error) from error
    for problem in dict.fromkeys(problems):
        say("failed", problem)
    return FAILED if problems else 0


def compare(args: Namespace) -> int:
    """Exits 0 once the page is written, whatever the verdicts."""
    page = args.out if args.out.suffix.lower() in (".html", ".htm") else args.out / "compare.html"
    require_folder(page.parent)
    with printing(args) as print_json:
        try:
            folders = [folder for path in args.folders for folder in storage.result_folders(path)]
            unjudged = [name for path in args.folders for name in storage.unjudged(path)]
            for path in args.folders:
                mention_left_out(path)
            places = _write_ranking(folders, page, unjudged, overwrite=args.force)
        except FolderError as error:
            raise UsageError(text.plain(error)) from error
        show_ranking(places, unjudged)
        print(f"Page: {text.plain(page)}")
        print_json(ranking.as_json(places, unjudged))
    return 0


def diff(args: Namespace) -> int:
    """Exits 1 if a submission that is in both runs has another verdict."""
    try:
        old, new = _read_run(args.old), _read_run(args.new)
    except FolderError as error:
        raise UsageError(error) from error
    if _is_one_result(args.old) and _is_one_result(args.new):  # a pair, whatever they are called
        old = dict(zip(new, old.values(), strict=True))
    found = changes.between(old, new)
    with printing(args) as print_json:
        print_json(found.model_dump(mode="json"))
        print(changes.as_markdown(found).rstrip() if args.markdown else changes.as_text(found))
    return 1 if found.changed else 0


def show_ranking(places: Sequence[ranking.Place], unjudged: Sequence[str]) -> None:
    table = terminal.headed_table()
    table.add_column("Rank", justify="right")
    table.add_column("Name", overflow="fold")
    table.add_column("Verdict", min_width=16)
    for heading in ("Overall", "Batch\nremoved", "Biology\nkept"):
        table.add_column(heading, justify="right", no_wrap=True)
    for place in places:
        labels = (Text(text.plain(place.name)), Text(text.verdict(place.record), "bold"))
        shares = (place.overall, place.batch_removed, place.biology_kept)
        table.add_row(str(place.rank or text.MISSING), *labels, *map(text.percent, shares))
    terminal.print_lines(Group(table, ""))
    print(f"Ranking: {text.plain(ranking.conclusion(places))}")
    if caveat := ranking.caveat(places):
        print(f"Note: {text.plain(caveat)}")
    if unjudged:
        print(f"Note: {text.plain(ranking.unjudged_note(unjudged))}")


def _redraw_all(top: Path, *, pdf: bool, overwrite: bool) -> list[str]:
    """Returns what kept any report from being drawn."""
    results = {folder: Result.load(folder) for folder in storage.result_folders(top)}
    has_index = bool(storage.indexed(top))
    if has_index:
        storage.require_replaceable(top, storage.INDEX_FILES, overwrite=overwrite)
    for folder in results:
        names = [*storage.REPORTS, storage.PDF] if pdf or storage.holds_our(folder, storage.PDF) else storage.REPORTS
        storage.require_replaceable(folder, names, overwrite=overwrite)
    mention_left_out(top)

    problems = []
    for folder in results:
        try:
            with writing.locked(folder):
                if storage.read_record(folder) != results[folder].record:  # another run has written here since
                    results[folder] = Result.load(folder)
                _redraw(results[folder], folder, pdf=pdf or storage.holds_our(folder, storage.PDF))
        except ReportError as error:
            problems.append(str(error))
        print(f"{text.verdict(results[folder])}: {text.plain(folder / storage.HTML)}")
    if has_index:
        by_name = {folder.name: result for folder, result in results.items()}
        try:
            save_index(by_name, top, overwrite=overwrite, unjudged=storage.unjudged(top))
        except ReportError as error:
            problems.append(str(error))
        print(f"Index: {text.plain(top / storage.INDEX)}")
    return problems


def _redraw(result: Result, folder: Path, *, pdf: bool) -> None:
    drawing = Drawing()
    indexed = folder.resolve() in storage.indexed(folder.resolve().parent)
    drawing.add_result(result.record, result.tables, result.branding, pdf=pdf, indexed=indexed)
    storage.write_files(folder, drawing.files)
    drawing.raise_problems()


def _write_ranking(
    folders: Sequence[Path], page: Path, unjudged: Sequence[str], *, overwrite: bool
) -> list[ranking.Place]:
    """Write one page that ranks the results, in the look of the first."""
    if page.name in storage.PROOFS and storage.holds_our(page.parent, storage.RECORD):
        raise writing.WouldOverwrite(f"{page} is a name that the result in its folder needs. Give another --out.")
    writing.require_replaceable(page, writing.is_our_page, overwrite=overwrite)
    paths = list(dict.fromkeys(folder.resolve() for folder in folders))
    records = [storage.read_record(path) for path in paths]
    names = [record.name for record in records]
    if len(set(names)) < len(names):  # candidate mappings of one query often share a file name
        names = [distinct_path(path, paths) for path in paths]
    candidates = [
        ranking.Candidate(name, record, path_from(page.resolve().parent, path))
        for name, record, path in zip(names, records, paths, strict=True)
    ]
    drawing = Drawing()
    html = drawing.ranking_page(candidates, storage.read_branding(paths[0]), unjudged)
    storage.write_files(page.parent, {page.name: html.encode()})
    drawing.raise_problems()
    return ranking.rank(candidates)


def _is_one_result(path: Path) -> bool:
    return storage.result_folders(path) in ([path], [path.parent])


def _read_run(path: Path) -> dict[str, Record | None]:
    """By the name of each result's folder, which no other submission of the run has."""
    records = {folder: storage.read_record(folder) for folder in storage.result_folders(path)}
    if _is_one_result(path):
        from mapqc_gate.api.batch import folder_name  # which loads all of the gate

        return {folder_name(record.name): record for record in records.values()}
    mention_left_out(path)
    return {**dict.fromkeys(storage.unjudged(path)), **{folder.name: record for folder, record in records.items()}}
