"""Reports from result folders, without the data."""

import os
from collections.abc import Sequence
from pathlib import Path

from mapqc_gate.api.result import Result
from mapqc_gate.report import FolderError, comparison
from mapqc_gate.report import folder as files
from mapqc_gate.report.drawing import Drawing


def result_folders(path: Path) -> list[Path]:
    """The result folder that a path means, or those of several submissions below it."""
    folder = path.parent if path.name == files.RECORD else path
    if (folder / files.RECORD).exists():
        return [folder]
    if found := sorted(record.parent for record in folder.glob(f"*/{files.RECORD}")):
        return found
    raise FolderError(f"{path} holds no {files.RECORD}. Give a folder that `mapqc-gate check` finished writing.")


def redraw(result: Result, folder: Path, *, pdf: bool) -> None:
    """Replace the reports, and the PDF if there is one. The result and its tables are not touched."""
    drawing = Drawing()
    drawing.add_result(result.record, result.tables, result.branding, pdf=pdf or (folder / files.PDF).exists())
    files.write_files(folder, drawing.files)
    drawing.raise_problems()


def compare(folders: Sequence[Path], page: Path) -> list[comparison.Place]:
    """Write one page that ranks the results, in the look of the first."""
    paths = list(dict.fromkeys(folder.resolve() for folder in folders))
    records = [files.read_record(path) for path in paths]
    names = [record.name for record in records]
    if len(set(names)) < len(names):  # candidate mappings of one query often share a file name
        names = [path.relative_to(os.path.commonpath([path.parent for path in paths])).as_posix() for path in paths]
    entries = [
        comparison.Entry(name, record, Path(os.path.relpath(path, page.resolve().parent)))
        for name, record, path in zip(names, records, paths, strict=True)
    ]
    drawing = Drawing()
    html = drawing.html("compare.html", comparison.context(entries, files.read_branding(paths[0])))
    files.write_files(page.parent, {page.name: html.encode()})
    drawing.raise_problems()
    return comparison.rank(entries)
