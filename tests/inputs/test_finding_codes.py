from pathlib import Path

from mapqc_gate.models import codes as table

DOCS = Path(__file__).parents[2] / "docs"


def test_the_table_of_codes_is_current():
    written = (DOCS / "findings.md").read_text(encoding="utf-8")
    assert written == table.markdown(), "Run: python -m mapqc_gate.models.codes > docs/findings.md"


def test_each_code_has_one_meaning():
    names = [code.code for code in table.all_codes()]
    assert len(names) == len(set(names))
