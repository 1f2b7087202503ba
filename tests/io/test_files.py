"""Paths on two Windows drives, worked out with Windows' rules on any system."""

import ntpath
import os
from pathlib import Path, PureWindowsPath

from mapqc_gate.io import files


class OnWindows(PureWindowsPath):
    def absolute(self):
        return self


def test_there_is_a_path_between_two_drives(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", ntpath.relpath)
        found = [files.path_from(Path("C:/policy"), place) for place in ("C:/atlas.h5ad", "D:/atlas.h5ad")]
    assert found == [Path("..\\atlas.h5ad"), Path("D:/atlas.h5ad")]


def test_files_of_one_name_on_two_drives_are_told_apart():
    paths = [OnWindows("C:/lab/query.h5ad"), OnWindows("D:/lab/query.h5ad")]
    assert [files.distinct_path(path, paths) for path in paths] == ["C/lab/query.h5ad", "D/lab/query.h5ad"]
