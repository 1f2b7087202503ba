"""Reports from result folders, without the data."""

import os
from collections.abc import Sequence
from pathlib import Path

from mapqc_gate.io import ownership
from mapqc_gate.report import FolderError, comparison
from mapqc_gate.report import folder as files
from mapqc_gate.report.drawing import Drawing
from mapqc_gate.result import Result


def result_folders(path: Path) -> list[Path]:
    """The result folder that a path means, or those below it: the ones in its index, if it has one."""
    folder = path.parent if path.name == files.RECORD else path
    if listed := files.indexed(folder):
        if found := [each for each in listed if (each / files.RECORD).exists()]:
            return found
    elif (folder / files.RECORD).exists():
        return [folder]
    elif found := files.results_below(folder):
        return found
    raise FolderError(f"{path} holds no {files.RECORD}. Give a folder that `mapqc-gate check` finished writing.")


def redrawn_files(folder: Path, *, pdf: bool) -> list[str]:
    return [*files.REPORTS, files.PDF] if pdf or files.holds_our(folder, files.PDF) else list(files.REPORTS)


def redraw(result: Result, folder: Path, *, pdf: bool) -> None:
    """Replace the `redrawn_files`. The caller has locked the folder, and made sure that they may be replaced."""
    drawing = Drawing()
    drawing.add_result(result.record, result.tables, result.branding, pdf=files.PDF in redrawn_files(folder, pdf=pdf))
    files.write_files(folder, drawing.files)
    drawing.raise_problems()


def compare(folders: Sequence[Path], page: Path, *, overwrite: bool = False) -> list[comparison.Place]:
    """Write one page that ranks the results, in the look of the first."""
    if page.name in files.PROOFS and files.holds_our(page.parent, files.RECORD):
        raise ownership.WouldOverwrite(f"{page} is a name that the result in its folder needs. Give another --out.")
    ownership.require_replaceable(page, ownership.is_our_page, overwrite=overwrite)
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
