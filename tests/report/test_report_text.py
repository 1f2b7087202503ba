"""The terminal, Markdown and MultiQC summaries."""

import json
import os
import re
import shutil
import subprocess
from io import StringIO

import made_up
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from mapqc_gate.models.checks import Check, Verdict
from mapqc_gate.report import markdown, methods, terminal, text

PARSER = MarkdownIt().enable(["table", "strikethrough"])
GITHUB_ACTS_ON = re.compile(r"[@#$]|:\w+:|://|www\.|gh-\d|\b[0-9a-f]{7,}\b", re.IGNORECASE)
PIECES = [*"`*_~|\\<>[]()!&#@$:\n a1é", "www.a.org", "https://a.org", ":smile:", "GH-1", "deadbeef", "&lt;", "<b>"]


def shown(show, what, width=100):
    show(what, Console(file=(screen := StringIO()), width=width))
    return screen.getvalue()


@pytest.mark.parametrize("verdict", Verdict)
def test_the_terminal_gives_the_verdict_and_every_fix(verdict):
    result = made_up.result(verdict)
    screen = shown(terminal.show, result)
    assert f" {verdict}   lab\n{result.summary}" in screen
    assert all(check.name.label in screen for check in result.checks)
    assert all(item.fix in screen for item in (*result.checks, *result.findings) if item.fix)


@pytest.mark.parametrize("width", [24, 61, 80, 200])
def test_labels_cannot_steer_a_terminal_or_a_runner(width):
    result = made_up.result(label="::error::a ::error::b \x1b[2J\n::add-mask::c ##[error] [bold]\u202e", waiver="x")
    screen = shown(terminal.show, result, width) + shown(terminal.show_table, [result], width)
    assert not re.search(r"^\s*::|##\[|[\x1b\u202e]", screen, re.MULTILINE)
    assert width < 80 or "[bold]" in screen


def test_a_waiver_goes_wherever_the_verdict_goes(tmp_path):
    result = made_up.result(waiver="Sorted cells only.")
    result.save(tmp_path)
    outputs = [(tmp_path / name).read_text() for name in ("report.html", "summary.md", "mapqc_gate_mqc.json")]
    outputs += [shown(terminal.show, result), shown(terminal.show_table, [result]), repr(result), str(result)]
    assert all("with 1 waiver" in output for output in outputs)


@pytest.mark.parametrize(
    ("value", "expected"), [(0.061, "6.1%"), (0.15004, "15.004%"), (0.15, "15.0%"), (-1e-9, "0.0%")]
)
def test_a_value_is_never_rounded_onto_its_limit(value, expected):
    assert text.value(Check(name="control-test", status="failed", message="", value=value, limit=0.15)) == expected


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join))
@example(made_up.HOSTILE)
@example("a\\| b` ``c _d_ e_f")
def test_any_label_is_text_in_markdown(label):
    line, table = f"Label: {markdown.escape(label)}", f"| Label: {markdown.escape(label, in_table=True)} |\n|---|"
    for source in (line, table):
        (inline,) = (token for token in PARSER.parse(source) if token.type == "inline")
        assert {child.type for child in inline.children} <= {"text", "code_inline"}
        assert "".join(child.content for child in inline.children).split() == ["Label:", *text.plain(label).split()]
        assert not any(GITHUB_ACTS_ON.search(child.content) for child in inline.children if child.type == "text")


def test_no_field_of_a_record_reaches_markdown_as_markup():
    hostile = [made_up.result(verdict, label=made_up.HOSTILE, waiver=made_up.HOSTILE) for verdict in Verdict]
    for source in (markdown.render(hostile), *map(markdown.render, hostile)):
        inline = [child for token in PARSER.parse(source) for child in token.children or ()]
        assert {child.type for child in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
        assert not any(GITHUB_ACTS_ON.search(child.content) for child in inline if child.type == "text")
        assert "<script>" in source


@pytest.mark.parametrize("limit", [0, 200, 1000, 20_000, 65_000])
def test_markdown_keeps_to_its_limit_and_drops_passes_first(limit):
    passing = made_up.result(label="肺")
    source = markdown.render([*[passing] * 300, made_up.result("over-integrated", name="last")], limit)
    assert len(source.encode()) <= limit
    assert source.count("<details") == source.count("</details>")
    if limit:
        assert "300 pass, 1 over-integrated" in source
        assert "does not fit" in source
    if limit >= 1000:
        assert "| last |" in source


def test_multiqc_reads_our_files_strictly(tmp_path, need):
    need(multiqc := shutil.which("multiqc"), "MultiQC is not installed")
    made_up.result(name="lab-a", share=0.061).save(tmp_path / "a")
    made_up.result("invalid", name="lab-b").save(tmp_path / "b")
    made_up.result("under-integrated", name="<u>lab-c").save(tmp_path / "c")
    for folder, share in (("d", 0.01), ("e", 0.02)):
        made_up.result(name="lung.counts", share=share).save(tmp_path / folder)
    command = [multiqc, "--strict", "--no-version-check", "--no-ai", "--module", "custom_content", "."]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)}, check=True, capture_output=True)
    (rows,) = json.loads((tmp_path / "multiqc_data/multiqc_data.json").read_text())["report_saved_raw_data"].values()
    found = sorted((row["name"], row["verdict"], row.get("control_share")) for row in rows.values())
    assert found[0][:2] == ("&lt;u&gt;lab-c", "under-integrated")
    assert found[1:] == [
        ("lab-a", "pass", 6.1),
        ("lab-b", "invalid", None),
        ("lung.counts", "pass", 1),
        ("lung.counts", "pass", 2),
    ]
    assert "<u>lab-c" not in (tmp_path / "multiqc_report.html").read_text()


def test_a_consortiums_checks_read_like_ours(tmp_path):
    donors = Check(name="require-control-donors", status="failed", message="Few.", value=2, limit=3, percent=False)
    rule = Check(name="rule-own", title=made_up.HOSTILE, status="failed", message="Unmet.", fix="Run `a --b` now.")
    result = made_up.result("inconclusive")
    result = result.model_copy(update={"checks": (*result.checks, donors, rule)})
    result.save(tmp_path)
    page, summary = ((tmp_path / name).read_text("utf-8") for name in ("report.html", "summary.md"))
    screen = shown(terminal.show, result)
    assert all("at least 3" in output and "2.00" not in output for output in (page, summary, screen))
    assert "<script>alert(1)</script>" in screen
    assert "<script>alert" not in page
    assert not any(child.type == "html_inline" for token in PARSER.parse(summary) for child in token.children or ())
    assert "Run <code>a --b</code> now." in page
    assert "Run a --b now." in summary


def test_an_interval_without_width_is_not_shown():
    result = made_up.result()
    control = result.control.model_copy(update={"distant_share": 0.187, "interval": (0.1868, 0.1872)})
    paragraph = methods.paragraph(result.model_copy(update={"control": control}), result.tables)
    assert "18.7% of judged cells were distant or had no reference near them (limit 15%;" in paragraph


def test_the_methods_name_a_matched_baseline():
    result = made_up.result()
    matched = result.covariates[0].model_copy(update={"baseline_samples": 4})
    assert "match" not in methods.paragraph(result, result.tables)
    paragraph = methods.paragraph(result.model_copy(update={"covariates": (matched,)}), result.tables)
    assert "Only the 4 reference samples that match the query in site" in paragraph
