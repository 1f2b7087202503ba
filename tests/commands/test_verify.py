import gzip
import hashlib
import json
import re
import shutil
from base64 import b64decode, b64encode
from dataclasses import replace
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path

import anndata
import pytest
import yaml
from PIL import Image, ImageOps

import mapqc_gate
from mapqc_gate.cli import main
from mapqc_gate.demo import write_consortium
from mapqc_gate.inputs import provenance
from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.report import storage
from mapqc_gate.report.csv_tables import encode, read_table, to_arrow
from mapqc_gate.results.result import FolderError, Result
from mapqc_gate.simulate import COLUMNS

STORED = Path(__file__).parents[1] / "stored/v1"
GOOD, BAD = "submissions/good.mapqc.yaml", "submissions/bad.mapqc.yaml"
POLICY = ["--policy", "mapqc-policy.yaml"]


@pytest.fixture(scope="module")
def judged(small_scenario, tmp_path_factory):
    """A consortium's folder, with the results of a good and a bad submission."""
    folder = tmp_path_factory.mktemp("judged")
    scenario = replace(small_scenario, reference_cells=1600, query_cells=800, cell_types=3)
    good, bad = scenario.build(), replace(scenario, batch_effect=6).build()
    is_query = good.obs["role"] == "query"
    good.write_h5ad(folder / "joint.h5ad")
    write_consortium(folder, good[~is_query].copy(), {"good": good[is_query].copy(), "bad": bad[is_query].copy()})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        edit_policy(scoring={"n_neighborhoods": 40})
        assert main(["check", "submissions", *POLICY, "--out", "results"]) == 1
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(judged, tmp_path, monkeypatch):
    shutil.copytree(judged, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def edit_policy(path="mapqc-policy.yaml", **keys):
    Path(path).write_text(yaml.safe_dump(yaml.safe_load(Path("mapqc-policy.yaml").read_text()) | keys))


def edit_result(folder, change):
    path = Path(folder, "result.json")
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def check_of(record, name):
    return next(check for check in record["checks"] if check["name"] == name)


def verified(folder, data, **keywords):
    return mapqc_gate.verify(folder, data, **{"policy": "mapqc-policy.yaml"} | keywords)


def found(answer, part):
    assert not answer
    return "\n".join(difference.what for difference in answer.differences if difference.part == part)


def test_a_genuine_result_verifies_whatever_its_verdict_and_place(capsys):
    shutil.move("results/bad", "sent")
    assert main(["verify", "sent", BAD, *POLICY, "--threads", "1"]) == 0
    assert capsys.readouterr().out.endswith("whose verdict is under-integrated.\n")
    assert main(["verify", "sent", GOOD, *POLICY, "--json"]) == 1
    answer = json.loads(capsys.readouterr().out)
    assert (answer["verified"], answer["verdict"], answer["recomputed"]) == (False, "under-integrated", "pass")
    assert {"verdict", "input", "check", "figure", "table"} == {each["part"] for each in answer["differences"]}


def test_flags_a_seed_and_a_name_need_no_retyping_and_are_shown(capsys):
    assert main(["explain", GOOD, *POLICY, "--seed=3", "--donor=sample", "--name=other", "--out=flagged"]) == 0
    assert main(["verify", "flagged", GOOD, *POLICY]) == 0
    shown = capsys.readouterr().out
    assert "flags overrode the policy or the manifest (--seed, --donor)" in shown
    assert "The seed is 3, and not the policy's" in shown
    assert "called 'other', and the input 'good'" in shown

    edit_result("flagged", lambda record: record["provenance"].update(overrides=["--seed"]))
    assert "overrides" in found(verified("flagged", GOOD), "policy")


def test_a_result_from_memory_verifies_against_the_file():
    result = mapqc_gate.check(anndata.read_h5ad("joint.h5ad"), seed=2, **COLUMNS)
    result.save("python", pdf=True)
    map_table = read_table("map", Path("python/map.csv.gz"))
    assert map_table["x"].tolist() == result.tables.map["x"].tolist()  # or the map might be drawn a pixel apart
    answer = mapqc_gate.verify("python", "joint.h5ad")
    assert answer
    assert "the built-in limits apply, with the seed 2" in answer.notes[0]


@pytest.mark.parametrize("lenient", ["limits", "waivers", "scoring"])
def test_a_result_cannot_bring_its_own_policy(lenient):
    checksum = storage.read_record(Path("results/bad")).provenance.query.content_sha256
    waiver = {"submission": "bad", "check": "control-test", "reason": "Ours.", "sha256": checksum}
    keys = {"limits": {"control_share": 1}, "waivers": [waiver], "scoring": {"n_neighborhoods": 30}}
    edit_policy("own.yaml", **{lenient: keys[lenient]})
    main(["check", BAD, "--policy", "own.yaml", "--out", "own"])
    claimed = {"policy": "mapqc-policy.yaml", "policy_sha256": sha256sum("mapqc-policy.yaml")}
    edit_result("own", lambda record: record["provenance"].update(claimed))
    assert main(["report", "own"]) == 0  # it agrees with itself

    answer = verified("own", BAD)
    assert answer.recomputed == "under-integrated"
    part, what = {
        "limits": ("policy", "limits.control_share is 1 in the result, and 0.15 now"),
        "waivers": ("check", "control-test.status is 'waived'"),
        "scoring": ("policy", "parameters.n_neighborhoods is 30"),
    }[lenient]
    assert what in found(answer, part)


def test_a_result_cannot_bring_its_own_reference():
    reference = anndata.read_h5ad("reference.h5ad")
    reference.obsm["X_own"] = reference.obsm["X_emb"] * 1.05
    reference[::2].copy().write_h5ad("half.h5ad")
    main(["check", GOOD, *POLICY, "--reference=half.h5ad", "--reference-embedding=X_own", "--out=own"])
    answer = verified("own", GOOD)
    assert "reference.content_sha256" in found(answer, "input")
    assert "made with --reference 'half.h5ad'" in " ".join(answer.notes)
    assert "reference.embedding is 'X_own'" in found(verified("own", GOOD, reference="half.h5ad"), "input")
    answer = verified("own", GOOD, reference="half.h5ad", reference_embedding="X_own")
    assert (bool(answer), answer.overrides) == (True, ("--reference", "--reference-embedding"))


def test_every_edited_part_is_named():
    def forge(record):
        record["summary"] = "All is well."
        record["samples"][0]["distant_share"] = 0.99
        record["findings"] = []
        record["provenance"]["versions"]["mapqc-gate"] = "9.9"
        record["provenance"]["query"]["sha256"] = "0" * 64
        record["provenance"]["flags"] = {"threads": "1", "policy": "own.yaml", "embedding": ["a", "b"]}
        check_of(record, "coverage")["limit"] += 0.0001

    edit_result("results/bad", forge)
    cells = read_table("cells", Path("results/bad/cells.csv.gz"))
    cells.loc[cells.index[4], "sample"] = cells["sample"].iloc[-1]
    cells.loc[cells.index[:2], "mapqc_score"] = -50.0
    Path("results/bad/cells.csv.gz").write_bytes(encode(to_arrow(cells, "cells")))

    answer = verified("results/bad", BAD)
    assert answer.summary == "not verified: these inputs give under-integrated too, but not this result."
    assert "'All is well.'" in found(answer, "verdict")
    assert "'9.9'" in found(answer, "version")
    assert "query.sha256" in found(answer, "input")
    assert "coverage.limit" in found(answer, "check")
    assert "samples[0].distant_share is 0.99" in found(answer, "figure")
    assert "findings." in found(answer, "figure")
    assert "mapqc_score differs in 2 of 800 rows" in found(answer, "table")
    assert "sample differs in 1 of 800 rows, first in row 5" in found(answer, "table")


@pytest.mark.parametrize(("error", "holds"), [(0.0005, True), (0.02, False)])
def test_rounding_is_tolerated(error, holds):
    edit_result(
        "results/good", lambda record: record["control"]["interval"].append(record["control"]["interval"].pop() + error)
    )
    z_scores = read_table("z_scores", path := Path("results/good/z_scores.csv.gz"))
    path.write_bytes(encode(to_arrow(z_scores.assign(z=z_scores["z"] + error), "z_scores")))
    assert main(["report", "results/good"]) == 0
    assert {each.part for each in verified("results/good", GOOD).differences} == (
        set() if holds else {"figure", "table"}
    )


def test_the_files_beside_a_genuine_result_count():
    for name in storage.REPORTS:
        shutil.copy(f"results/good/{name}", "results/bad")
    Path("results/bad/report.pdf").write_bytes(b"%PDF-1.7 pass")
    assert [line.split()[0] for line in found(verified("results/bad", BAD), "report").splitlines()] == [
        *storage.REPORTS,
        "report.pdf",
    ]
    branding = {"version": 2, "name": None, "logo": None, "templates": {"report.html": "pass"}}
    Path("results/bad/branding.json").write_text(json.dumps(branding))
    assert "branding.json" in found(verified("results/bad", BAD), "report")
    Path("results/bad/cells.csv.gz").write_bytes(gzip.compress(b"cell\n"))
    assert "cells.csv.gz lacks the columns" in found(verified("results/bad", BAD), "table")


@pytest.mark.parametrize("mirrored", [False, True])
def test_pictures_are_compared_by_their_pixels(mirrored):
    def saved_again(match):
        picture, stream = Image.open(BytesIO(b64decode(match[1]))), BytesIO()
        (ImageOps.mirror(picture) if mirrored else picture).save(stream, "PNG", compress_level=0)
        return b"png;base64," + b64encode(stream.getvalue())

    page = Path("results/good/report.html")
    content, pictures = re.subn(rb"png;base64,([\w+/=]+)", saved_again, page.read_bytes())
    page.write_bytes(content)
    assert pictures
    assert verified("results/good", GOOD).verified is not mirrored


def test_what_cannot_be_verified_gets_a_clear_answer(capsys):
    assert main(["verify", str(STORED / "result"), GOOD]) == 1
    assert "version 1 result" in capsys.readouterr().out
    assert main(["verify", "results", GOOD]) == 2
    assert "holds 2 results" in capsys.readouterr().err
    assert main(["verify", "submissions", GOOD]) == 2


def _passes(record, status="passed", **fields):
    record["verdict"] = "pass"
    for check in record["checks"]:
        if check["status"] in ("failed", "inconclusive"):
            check.update(status=status, **fields)


def _with_figures(record):
    _passes(record, value=None)
    check_of(record, "control-test")["value"] = record["control"]["distant_share"] = 0.01


def _without_failures(record):
    record.update(verdict="pass", checks=[each for each in record["checks"] if each["status"] in ("passed", "skipped")])


FORGERIES = {
    "its verdict is pass, but its checks give under-integrated": lambda record: record.update(verdict="pass"),
    "schema is missing": lambda record: record.update(verdict="pass", checks=[]),
    "control-test is missing": _without_failures,
    "rules are missing": lambda record: record["provenance"].update(rules_sha256="0" * 64),
    "is repeated": lambda record: record["checks"].append(record["checks"][-1]),
    "control-test is passed, with": _passes,
    "cannot be skipped": lambda record: _passes(record, "skipped", value=None),
    "cannot be waived": lambda record: _passes(record, "waived"),
    "cannot be advisory": lambda record: _passes(record, "advisory"),
    "figures under `control`": _with_figures,
    "or with the limit": lambda record: _passes(record, limit=1),
    "require-case-donors is missing": lambda record: record["provenance"]["settings"].update(
        require={"case_donors": 9}
    ),
    "labels under `case`": lambda record: _passes(record, "waived", waiver="Ours."),  # which leaves it unjudged
}


@pytest.mark.parametrize("cause", FORGERIES)
def test_a_result_that_contradicts_itself_does_not_load(cause):
    edit_result("results/bad", FORGERIES[cause])
    with pytest.raises(FolderError, match=cause):
        Result.load("results/bad")


def test_no_command_shows_a_forged_pass(capsys):
    page = Path("results/bad/report.html").read_bytes()
    edit_result("results/bad", lambda record: record.update(verdict="pass"))
    for command in (["report", "results"], ["compare", "results"], ["diff", "results/good", "results/bad"]):
        assert main(command) == 2
        assert "is not as mapqc-gate wrote it" in capsys.readouterr().err
    assert Path("results/bad/report.html").read_bytes() == page
    assert main(["verify", "results/bad", BAD, *POLICY]) == 1
    assert "the result says pass, but these inputs give under-integrated" in capsys.readouterr().out


def test_a_version_1_result_is_held_to_its_own_checks():
    shutil.copytree(STORED / "result", "old")
    assert Result.load("old").verdict == "inconclusive"
    edit_result("old", _passes)
    with pytest.raises(FolderError, match="control-test is passed"):
        Result.load("old")


def sha256sum(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_the_report_has_the_day_and_the_files_checksums():
    stored, page = Result.load("results/good").provenance, Path("results/good/report.html").read_text()
    assert (datetime.now(UTC).date() - stored.date).days in (0, 1)  # the run may span midnight
    for shown in (str(stored.date), sha256sum("submissions/good.h5ad"), sha256sum("reference.h5ad")):
        assert shown in page


@pytest.fixture
def hashed(monkeypatch):
    """The files that were hashed for the record alone."""
    names = []
    monkeypatch.setattr(provenance, "sha256_of", lambda path: names.append(path.name) or sha256sum(path))
    return names


def checksums(prepared):
    record = storage.read_record(Path("results/good")).model_copy(update={"provenance": prepared.provenance})
    done = provenance.start_checksums(prepared.unpinned_files)(record).provenance
    return done.query.sha256, done.reference.sha256


def test_a_file_is_hashed_once_and_only_if_it_is_not_pinned(hashed):
    for _ in range(2):
        assert checksums(prepare("joint.h5ad", **COLUMNS)) == (sha256sum("joint.h5ad"),) * 2
    checksums(prepare(GOOD, policy="mapqc-policy.yaml"))
    assert [name for name in hashed if name.endswith(".h5ad")] == ["joint.h5ad", "good.h5ad"]


def test_a_file_that_is_too_large_or_was_replaced_has_no_checksum(hashed, monkeypatch):
    prepared = prepare("joint.h5ad", **COLUMNS)
    shutil.copy("reference.h5ad", "joint.h5ad")
    assert checksums(prepared) == (None, None)
    monkeypatch.setattr(provenance, "LARGEST_HASHED", 1000)
    assert checksums(prepare(GOOD, policy="mapqc-policy.yaml")) == (None, sha256sum("reference.h5ad"))
    assert "good.h5ad" not in hashed
