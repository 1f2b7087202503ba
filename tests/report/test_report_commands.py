"""`report` and `compare`, and a consortium's branding."""

import shutil

import made_up
import pytest

from mapqc_gate.cli import main
from mapqc_gate.models.policy import Limits, Policy
from mapqc_gate.models.result import ControlTest, Kept
from mapqc_gate.report import ranking
from mapqc_gate.results.result import ReportError, Result, save_index

LOGO = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1"/></svg>'


def branded(folder, files, **consortium):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    result = made_up.result()
    return Result.of(result, result.tables, Policy(version=1, consortium=consortium), folder)


def ranked(tmp_path, **results):
    places = ranking.rank([ranking.Candidate(name, result, tmp_path) for name, result in results.items()])
    return [(place.rank, place.name) for place in places], places


def test_report_draws_the_same_files_without_the_policy(tmp_path):
    files = {
        "logo.svg": LOGO,
        "look/theme.css": ":root { --accent: teal }",
        "look/sections/footer.html": 'Ask us about {{ record.name }}. {% include "builtin/sections/footer.html" %}',
    }
    branded(tmp_path / "policy", files, name="Lung <Network>", logo="logo.svg", templates="look").save(tmp_path / "out")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    shutil.rmtree(tmp_path / "policy")
    for name in ("report.html", "summary.md", "mapqc_gate_mqc.json"):
        (tmp_path / "out" / name).unlink()
    assert main(["report", str(tmp_path / "out")]) == 0
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
    page = (tmp_path / "out/report.html").read_text()
    expected = ["Lung &lt;Network&gt;", "data:image/svg+xml;base64,", "--accent: teal", "Ask us about lab. Drawn by"]
    assert [words for words in expected if words not in page] == []


@pytest.mark.parametrize(
    ("consortium", "said"),
    [
        ({"logo": "absent.png"}, "No such file"),
        ({"logo": "notes.txt"}, "not a PNG"),
        ({"logo": "huge.png"}, "larger than"),
        ({"logo": "link.png"}, "symbolic links"),
        ({"templates": "absent"}, "not a folder"),
    ],
)
def test_unusable_branding_is_a_warning(tmp_path, consortium, said):
    (tmp_path / "link.png").symlink_to("notes.txt")
    result = branded(tmp_path, {"notes.txt": "private", "huge.png": "x" * 1_000_001}, **consortium)
    assert (result.verdict, result.findings[-1].code, result.branding.logo) == ("pass", "branding-unusable", None)
    assert said in result.findings[-1].message
    assert str(tmp_path) not in result.model_dump_json()


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("\n{% if %}", "footer.html, line 2"),
        ("{{ record.nmae }}", "nmae"),
        ("{{ record.__class__.__mro__ }}", "SecurityError"),
        ("{{ record.parse_file('notes.txt') }}", "SecurityError"),
        ("{% include '../pyproject.toml' %}", "TemplateNotFound"),
    ],
)
def test_a_faulty_template_gives_way_to_the_built_in_one(tmp_path, source, said):
    result = branded(tmp_path, {"look/sections/footer.html": source}, templates="look")
    with pytest.raises(ReportError, match=said):
        result.save(tmp_path / "out")
    assert "Drawn by mapqc-gate" in (tmp_path / "out/report.html").read_text()
    assert main(["report", str(tmp_path / "out")]) == 4


def test_report_redraws_a_batch_with_its_index(tmp_path):
    results = [made_up.result(name="a"), made_up.result("invalid", name="b")]
    for result in results:
        result.save(tmp_path / result.name)
    save_index(results, tmp_path)
    before = (tmp_path / "index.html").read_text()
    (tmp_path / "index.html").write_text(before + "stale")
    (tmp_path / "b/report.html").unlink()
    assert main(["report", str(tmp_path)]) == 0
    assert (tmp_path / "index.html").read_text() == before
    assert (tmp_path / "b/report.html").exists()


@pytest.mark.parametrize("command", ["report", "compare"])
def test_a_folder_without_a_result_is_wrong_usage(command, tmp_path, capsys):
    assert main([command, str(tmp_path)]) == 2
    assert "holds no result.json" in capsys.readouterr().err


def test_ranks_go_by_verdict_and_are_shared_within_the_noise(tmp_path):
    ranks, places = ranked(
        tmp_path,
        invalid=made_up.result("invalid"),
        erased=made_up.result("over-integrated", share=0.01),
        waived=made_up.result(share=0.02, waiver="Agreed."),
        near=made_up.result(share=0.063),
        beyond=made_up.result(share=0.066),
        best=made_up.result(share=0.05),
    )
    # Each interval reaches 0.01 to a side, so noise explains a difference of up to 0.0141.
    assert ranks == [(1, "best"), (1, "near"), (3, "beyond"), (4, "waived"), (5, "erased"), (None, "invalid")]
    assert ranking.conclusion(places).startswith("4 of 6 pass (1 with waivers). best and near share first place")
    assert ranking.caveat(places) is None


def keeping(difference, **figures):
    return made_up.result(**figures).model_copy(update={"kept": Kept(difference=difference, limit=0.75, structure=1)})


def test_among_passes_the_biology_counts(tmp_path):
    ranks, places = ranked(tmp_path, mixed=keeping(0.8, share=0.01), whole=keeping(1, share=0.1))
    assert ranks == [(1, "whole"), (2, "mixed")]
    assert [place.overall for place in places] == pytest.approx([0.4 * 0.9 + 0.6, 0.4 * 0.99 + 0.6 * 0.9])


def test_noisy_controls_do_not_hide_lost_biology(tmp_path):
    noisy = {"control": ControlTest(distant_share=0.05, interval=(0, 0.3), limit=0.15)}
    results = {f"{kept}": keeping(kept).model_copy(update=noisy) for kept in (1, 0.98, 0.9)}
    assert ranked(tmp_path, **results)[0] == [(1, "1"), (1, "0.98"), (3, "0.9")]


def test_different_queries_have_no_winner(tmp_path):
    _, places = ranked(tmp_path, a=made_up.result(), b=made_up.result(samples=4), c=made_up.result("invalid"))
    assert ranking.conclusion(places) == "2 of 3 pass: a, b."


@pytest.mark.parametrize(("embedding", "differ"), [("X_emb", True), ("X_other", False)])
def test_another_release_of_the_reference_points_to_diff_but_another_embedding_does_not(tmp_path, embedding, differ):
    old = made_up.result()
    reference = old.provenance.reference.model_copy(update={"content_sha256": "cd" * 32, "embedding": embedding})
    new = old.model_copy(update={"provenance": old.provenance.model_copy(update={"reference": reference})})
    assert ("mapqc-gate diff" in (ranking.caveat(ranked(tmp_path, old=old, new=new)[1]) or "")) is differ


def test_failures_have_no_winner_and_unlike_limits_are_named(tmp_path):
    one = made_up.result("over-integrated")
    looser = one.provenance.model_copy(update={"limits": Limits(control_share=0.5)})
    _, places = ranked(tmp_path, one=one, other=one.model_copy(update={"provenance": looser}))
    assert ranking.conclusion(places) == "None of these mappings passes."
    assert "different limits" in ranking.caveat(places)


@pytest.mark.parametrize("out", ["pages", "pages/compare.html"])
def test_compare_tells_namesakes_apart_by_folder(tmp_path, capsys, out):
    made_up.result(share=0.055).save(tmp_path / "scvi/out")
    made_up.result(share=0.05).save(tmp_path / "scanvi/out")
    assert main(["compare", str(tmp_path / "scvi/out"), str(tmp_path / "scanvi"), "--out", str(tmp_path / out)]) == 0
    assert "scanvi/out and scvi/out share first place" in capsys.readouterr().out
    page = (tmp_path / "pages/compare.html").read_text()
    assert 'href="../scvi/out/report.html"' in page
    assert "within the noise of scanvi/out" in page
