import re
from pathlib import Path

from mapqc_gate.models import codes as table
from mapqc_gate.models.manifest import Columns, Submission
from mapqc_gate.models.policy import Consortium, Limits, Policy, Scoring, Waiver

DOCS = Path(__file__).parents[2] / "docs"


def test_the_table_of_codes_is_current():
    written = (DOCS / "findings.md").read_text(encoding="utf-8")
    assert written == table.markdown(), "Run: python -m mapqc_gate.models.codes > docs/findings.md"


def test_each_code_has_one_meaning():
    names = [code.code for code in table.all_codes()]
    assert len(names) == len(set(names))


def test_the_documented_defaults_are_the_models():
    rows = dict(re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", (DOCS / "consortium.md").read_text(encoding="utf-8"), re.M))
    defaults = dict(Scoring()) | dict(Limits())
    assert rows == {key: str(value) for key, value in defaults.items() if type(value) in (int, float)}


def test_every_key_is_documented():
    pages = {"submitter.md": (Submission, Columns), "consortium.md": (Policy, Scoring, Limits, Waiver, Consortium)}
    for page, models in pages.items():
        content = (DOCS / page).read_text(encoding="utf-8")
        assert not [key for model in models for key in model.model_fields if f"{key}`" not in content]
