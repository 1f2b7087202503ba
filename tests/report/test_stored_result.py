"""A folder that version 1 wrote, from simulated cells. Every later release must open it, so it never changes."""

import json
import shutil
from pathlib import Path

from mapqc_gate.cli import main
from mapqc_gate.results.result import Result

STORED = Path(__file__).parents[1] / "stored/v1/result"


def test_it_opens():
    result, stored = Result.load(STORED), json.loads((STORED / "result.json").read_text("utf-8"))
    assert result.model_dump(mode="json", exclude_unset=True) == stored
    assert len(result.cells) == 360
    assert set(result.cells["cell_type"]) == {"01", "=肺", "T cell"}
    assert len(result.tables.neighborhoods) == 60


def test_it_is_drawn_again(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "result")
    assert main(["report", str(folder)]) == 0
    page = (folder / "report.html").read_text("utf-8")
    assert page.count('<div class="frame">') == 13
    assert all(words in page for words in ("Simulated atlas", "--accent: teal", "=肺", 'class="logo"'))
