import shutil
import subprocess
import sys

import made_up
import pytest

from mapqc_gate import plot
from mapqc_gate.cli import main
from mapqc_gate.models.checks import Check, CheckKind, CheckName
from mapqc_gate.report.drawing import render_pdf
from mapqc_gate.results.result import ReportError, Result


@pytest.fixture
def read(need):
    """Gives the text of each page of a PDF."""
    need(shutil.which("pdftotext"), "Poppler is not installed")
    try:
        render_pdf("")
    except ReportError as error:
        need(False, str(error))

    def pages(path):
        found = subprocess.run(["pdftotext", "-raw", path, "-"], capture_output=True, check=True, encoding="utf-8")
        return [" ".join(page.split()) for page in found.stdout.split("\f")[:-1]]

    return pages


@pytest.fixture
def no_pango(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("modules")
    (folder / "weasyprint.py").write_text("print('advice'); raise OSError('cannot load library libpango-1.0-0')")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "weasyprint", raising=False)


def test_page_one_stands_alone_and_the_methods_follow(read, tmp_path):
    result = made_up.result("under-integrated", share=0.312, waiver=made_up.HOSTILE, label="=$<b>")
    result.save(tmp_path, pdf=True)
    first, *rest = read(tmp_path / "report.pdf")
    expected = ["under-integrated", "31.2%", "below 15%", "Map =$<b>type 0 again.", "<script>alert(1)</script>", "$x$"]
    expected += ["ab" * 32, "Signature", "--seed", *(check.name.label.split()[0] for check in result.checks)]
    assert [words for words in expected if words not in first] == []
    assert (
        "31.2% of judged cells were distant or had no reference near them (90% interval over donors 30.2% to 32.2%;"
        in " ".join(rest)
    )
    assert "doi:10.1101/2025.05.23.655749" in " ".join(rest)


def test_a_crowded_page_one_keeps_every_check_and_the_sign_off(read, tmp_path):
    long = "word " * 120
    figures = {"message": long + "message", "value": 0.5, "interval": (0.4, 0.6), "limit": 0.7}
    ours = [name for name in CheckName if name.kind is not CheckKind.REQUIREMENT]
    checks = [
        Check(name=name, status="waived", waiver=long + "reason", **figures)
        if place >= len(ours) - 5
        else Check(name=name, status="failed", fix=f"{place} {long}", **figures)
        for place, name in enumerate(ours)
    ]
    statuses = ["failed"] * 2 + ["passed"] * 48
    checks += [
        Check(name=f"rule-{place}", title=f"Rule {place} {'W' * 90}", status=status, message="Unmet.")
        for place, status in enumerate(statuses)
    ]
    made_up.result("invalid").model_copy(update={"checks": tuple(checks), "summary": long}).save(tmp_path, pdf=True)
    first, *rest = read(tmp_path / "report.pdf")
    assert (first.count("above 70%"), first.count("Waived:"), first.count("Signature")) == (len(ours), 5, 1)
    assert "50 more of the consortium's checks: 2 failed, 48 passed." in first
    assert all(f"Rule {place} " in " ".join(rest) for place in range(50))
    assert " ".join(rest).count("reason") == 5


def test_many_case_labels_get_a_row_each(read, tmp_path):
    result = made_up.result()
    first = result.case.labels[0]
    labels = [first.model_copy(update={"label": f"disease {number}"}) for number in range(11)]
    labels.append(first.model_copy(update={"label": "rare", "best": None, "status": "undecided"}))
    result.model_copy(update={"case": result.case.model_copy(update={"labels": tuple(labels)})}).save(
        tmp_path, pdf=True
    )
    printed = " ".join(read(tmp_path / "report.pdf"))
    assert all(f"disease {number} \N{CHECK MARK} retained" in printed for number in range(11))
    assert "rare ? undecided" in printed
    assert "on the separation: 11 retained, 1 undecided." in printed


def test_printing_reads_no_file(read, tmp_path):
    (tmp_path / "style.css").write_text("p::after { content: ' leaked' }")
    (tmp_path / "notes.txt").write_text("private")
    page = f'<link rel="stylesheet" href="{(tmp_path / "style.css").as_uri()}"><p>kept</p>'
    page += f'<link rel="attachment" href="{(tmp_path / "notes.txt").as_uri()}">'
    (path := tmp_path / "page.pdf").write_bytes(render_pdf(page))
    assert read(path) == ["kept"]
    assert subprocess.check_output(["pdfdetach", "-list", path], text=True).startswith("0 embedded")


def test_a_figure_prints_on_one_page_with_its_labels(read, tmp_path):
    plot.cell_types(made_up.result(label="Клетка ")).save(tmp_path / "figure.pdf")
    (page,) = read(tmp_path / "figure.pdf")
    assert all(f"Клетка type {number}" in page for number in range(4))


def test_without_pango_all_else_is_written(no_pango, tmp_path, capsys):
    with pytest.raises(ReportError, match="apt install libpango"):
        made_up.result().save(tmp_path, pdf=True)
    assert Result.load(tmp_path).verdict == "pass"
    assert not (tmp_path / "report.pdf").exists()
    assert capsys.readouterr() == ("", "")
    assert main(["report", str(tmp_path), "--pdf"]) == 4
    assert "brew install pango" in capsys.readouterr().err
