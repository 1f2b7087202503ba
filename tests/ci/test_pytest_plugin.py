import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mapqc_gate.api.batch import Batch
from mapqc_gate.models.checks import CheckName
from mapqc_gate.pytest_plugin.submissions import Submissions

CHECKS = len(CheckName.in_result())


def waiver(consortium):
    return consortium.waivers("lab", "over-integrated", ["case-test"], "A mild disease")


@pytest.fixture
def run(pytester, consortium, monkeypatch, no_reports):
    """pytest in the consortium's repository. pytester would unload what a run imports, which numpy cannot survive."""
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda _: None)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.chdir(consortium.folder)
    options = ["--import-mode=importlib", "-p", "no:hypothesispytest", "-p", "no:cacheprovider"]
    yield lambda *arguments: pytester.runpytest_inprocess(*options, *arguments)
    # pytest would take them for the next test's files of the same name.
    for name, module in list(sys.modules.items()):
        if str(consortium.folder) in str(getattr(module, "__spec__", None)):
            del sys.modules[name]


@pytest.fixture
def judged(monkeypatch):
    names = []

    def judge(batch, job, *more, original=Batch.judge):
        names.append(Path(job.data).name)
        return original(batch, job, *more)

    monkeypatch.setattr(Batch, "judge", judge)
    return names


def test_each_check_is_a_test_and_each_submission_is_scored_once(run, consortium, judged):
    consortium.submit("good", "pass")
    consortium.submit("bad", "over-integrated")
    result = run("submissions", "-v", "--junitxml=junit.xml", "-o", "junit_family=xunit1", "--mapqc-out=out")
    result.assert_outcomes(passed=2 * CHECKS - 1, failed=1)
    assert judged == ["bad.mapqc.yaml", "good.mapqc.yaml"]
    result.stdout.fnmatch_lines(
        [
            "submissions/bad.mapqc.yaml::case-test FAILED*",
            "Case test failed: *",
            "  Fix: *",
            "*= mapqc-gate =*",
            "bad * over-integrated *%*",
            "good * pass *%*",
            "Policy: mapqc-policy.yaml",
        ]
    )
    result.stdout.no_fnmatch_line("*.py:*")

    record = json.loads((consortium.folder / "out/good/result.json").read_text())
    assert (consortium.folder / "out/index.html").is_file()
    cases = ElementTree.parse("junit.xml").findall(".//testcase[@name='control-test']")
    found = {entry.get("name"): entry.get("value") for entry in cases[1].iter("property")}
    assert float(found["mapqc_value"]) == record["control"]["distant_share"]
    assert float(found["mapqc_interval_high"]) == record["control"]["interval"][1]
    assert (found["mapqc_limit"], found["mapqc_verdict"]) == ("0.15", "pass")


@pytest.mark.parametrize(
    ("verdict", "selection"),
    [
        ("invalid", []),
        ("invalid", ["-k", "control-test"]),
        ("invalid", ["-k", "schema"]),
        ("invalid", ["-m", "mapqc_mapping"]),
        ("invalid", ["--deselect", "submissions/lab.mapqc.yaml::data"]),
        ("invalid", ["-m", "mapqc_rule"]),
        ("inconclusive", []),
        ("under-integrated", ["-k", "case-test"]),
    ],
    ids=str,
)
def test_what_was_not_tested_is_never_green(run, consortium, verdict, selection):
    consortium.submit("lab", verdict)
    consortium.write("test_rule.py", "def test_all(mapqc_result): assert all(s.cells for s in mapqc_result.samples)")
    result = run(*selection)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*LFS*" if verdict == "invalid" else "*  Fix: *"])


def test_invalid_input_fails_once_and_skips_the_rest(run, consortium):
    consortium.submit("lab", "pass")
    consortium.edit("submissions/lab.mapqc.yaml", "embedding:", "embeding:")
    result = run("-rs")
    result.assert_outcomes(failed=1, skipped=CHECKS - 1)
    result.stdout.fnmatch_lines(["*'embeding'*line 4*", "SKIPPED*lab.mapqc.yaml*input is invalid*"])


def test_a_check_that_does_not_apply_is_skipped(run, consortium):
    consortium.submit("lab", "over-integrated")
    consortium.edit("submissions/lab.mapqc.yaml", "[healthy]", "[healthy, disease]")
    result = run("-k", "case-test", "-rs")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["SKIPPED*no cases*"])


@pytest.mark.parametrize(("policy", "reason"), [(None, "waived: A mild disease"), ("case_test: advisory", "advisory")])
def test_waived_and_advisory_checks_xfail(run, consortium, policy, reason):
    consortium.submit("lab", "over-integrated")
    consortium.extend_policy(policy or waiver(consortium))
    result = run("-rx", "-o", "xfail_strict=true", "--strict-markers")
    result.assert_outcomes(passed=CHECKS - 1, xfailed=1)
    result.stdout.fnmatch_lines([f"XFAIL*case-test*{reason}*"])


def test_a_second_opinion_that_the_policy_limits_is_a_test(run, consortium):
    consortium.submit("lab", "pass")
    consortium.extend_policy("second_opinions: {batch-lisi: 5}")
    result = run()
    result.assert_outcomes(passed=CHECKS, failed=1)
    result.stdout.fnmatch_lines(["FAILED*::batch-lisi*"])


def test_two_manifests_of_one_name_share_no_waiver_or_folder(run, consortium):
    consortium.submit("lab", "over-integrated")
    consortium.submit("lab", "over-integrated", "later")
    consortium.extend_policy(waiver(consortium))
    alone = run("later/lab.mapqc.yaml")
    assert alone.ret == 1
    alone.stdout.fnmatch_lines(["*also that of submissions/lab.mapqc.yaml*"])
    run("--mapqc-out=out").assert_outcomes(failed=2, skipped=2 * CHECKS - 2)
    assert len(list(consortium.folder.glob("out/*/result.json"))) == 2


def test_each_atlas_of_a_repository_has_its_own_policy(run, consortium):
    policy = (consortium.folder / "mapqc-policy.yaml").read_text().replace("data: reference", "data: ../reference")
    (consortium.folder / "mapqc-policy.yaml").unlink()
    for organ, more in (("gut", ""), ("lung", waiver(consortium))):
        consortium.submit("lab", "over-integrated", f"{organ}/submissions")
        consortium.write(f"{organ}/mapqc-policy.yaml", policy + more)
    result = run("-k", "case-test")
    result.assert_outcomes(failed=1, xfailed=1, deselected=2 * CHECKS - 2)
    result.stdout.fnmatch_lines_random(
        ["lab *over-integrated*gut/mapqc-policy.yaml", "lab *pass*lung/mapqc-policy.yaml"]
    )


def test_a_submitters_own_policy_is_not_taken(run, consortium, monkeypatch):
    consortium.submit("lab", "over-integrated")
    consortium.write("submissions/mapqc-policy.yaml", f"version: 1\n{waiver(consortium)}")
    result = run()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.fnmatch_lines(["*Two policies could apply*--mapqc-policy*"])
    assert run("--mapqc-policy=mapqc-policy.yaml").ret == 1
    consortium.write("pytest.ini", "[pytest]\nmapqc_policy = mapqc-policy.yaml")
    monkeypatch.chdir("submissions")
    run().stdout.fnmatch_lines(["lab *over-integrated*"])


def test_a_missing_or_broken_policy_is_never_the_defaults(run, consortium):
    consortium.submit("lab", "pass")
    for path in ("missing.yaml", ""):
        assert run(f"--mapqc-policy={path}").ret == pytest.ExitCode.USAGE_ERROR
    consortium.extend_policy("limts: {}")
    result = run()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*'limts'*"])


def test_with_no_policy_the_defaults_apply(run, consortium, small_scenario):
    (consortium.folder / "mapqc-policy.yaml").unlink()
    replace(small_scenario, before=True).build().write_h5ad("lab-a.h5ad")
    consortium.write(
        "lab.mapqc.yaml", consortium.manifest.replace("columns:", "query_label: query\ncolumns:\n  role: role")
    )
    result = run()
    result.assert_outcomes(passed=CHECKS)
    result.stdout.fnmatch_lines(["Policy: none found*"])


def test_rules_run_over_each_result(run, consortium, example, judged):
    consortium.submit("a", "pass")
    consortium.submit("b", "pass")
    consortium.edit("submissions/b.mapqc.yaml", "  donor: donor\n", "")
    shutil.copytree(example / "rules", "rules")
    consortium.write("rules/test_own.py", "def test_donors(mapqc_result): assert mapqc_result.samples[0].donor")
    consortium.write("rules/test_all.py", "def test_all(mapqc_results): assert list(mapqc_results) == ['a', 'b']")
    consortium.write("submissions/conftest.py", "raise SystemExit")
    result = run("rules")
    result.assert_outcomes(passed=6, failed=1)
    result.stdout.fnmatch_lines(["FAILED*test_donors[[]b[]]*"])
    assert len(judged) == 2
    (consortium.folder / "submissions/conftest.py").unlink()
    run("submissions/a.mapqc.yaml", "rules/test_rules.py").assert_outcomes(passed=CHECKS + 2)


def test_a_crash_fails_every_check_and_leaves_no_old_result(run, consortium, monkeypatch):
    consortium.submit("lab", "pass")
    assert run("--mapqc-out=out").ret == 0
    monkeypatch.setattr(Batch, "judge", lambda *_, **__: 1 / 0)
    result = run("--mapqc-out=out")
    result.assert_outcomes(failed=CHECKS)
    result.stdout.fnmatch_lines(["*not a verdict*", "*ZeroDivisionError*"])
    assert not list(consortium.folder.glob("out/lab/*"))


# Each worker waits inside its first submission until another is being scored, so the run ends only if they spread.
SPY = """
import os, pathlib, time
from mapqc_gate.api.batch import Batch
from mapqc_gate.report import drawing

def judge(batch, job, *more, original=Batch.judge):
    with open("judged", "a") as file:
        print(os.path.basename(job.data), os.environ["PYTEST_XDIST_WORKER"], file=file)
    for _ in range(1200):
        if len(pathlib.Path("judged").read_text().splitlines()) > 1:
            return original(batch, job, *more)
        time.sleep(0.05)
    raise TimeoutError("no other worker scores anything")

def pytest_configure(config):
    if hasattr(config, "workerinput"):  # the controller is the process of the outer test, and must stay as it is
        Batch.judge = judge
        drawing.Drawing.add_result = lambda *_, **__: None
"""


def test_xdist_spreads_submissions_and_scores_each_once(run, consortium, example):
    for name, verdict in (("a", "pass"), ("b", "over-integrated"), ("c", "pass")):
        consortium.submit(name, verdict)
    shutil.copytree(example / "rules", "tests")
    consortium.write("tests/conftest.py", SPY)
    result = run("-n", "2", "--mapqc-out=out", "--junitxml=junit.xml", "submissions", "tests")
    result.assert_outcomes(passed=3 * CHECKS + 5, failed=1)
    names, workers = zip(*map(str.split, (consortium.folder / "judged").read_text().splitlines()), strict=True)
    assert sorted(names) == ["a.mapqc.yaml", "b.mapqc.yaml", "c.mapqc.yaml"]
    assert set(workers) == {"gw0", "gw1"}
    result.stdout.fnmatch_lines(["a * pass *", "b * over-integrated *", "c * pass *"])
    assert not ElementTree.parse("junit.xml").findall(".//testcase/properties")
    assert (consortium.folder / "out/index.html").is_file()


def test_an_unrelated_project_is_left_alone(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # other packages' plugins import numpy
    pytester.makefile(".yaml", settings="not: ours")
    pytester.makepyfile(
        """
        import sys

        def test_imports():
            assert "mapqc_gate.pytest_plugin" in sys.modules
            assert not {"numpy", "pandas", "pydantic", "rich", "yaml", "filelock"} & set(sys.modules)
        """
    )
    result = pytester.runpytest_subprocess("-p", "mapqc_gate.pytest_plugin", "-q")
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*mapqc*")


def test_junit_keeps_to_the_xunit2_schema(run, consortium):
    consortium.submit("lab", "invalid")
    run("--junitxml=junit.xml")
    cases = ElementTree.parse("junit.xml").findall(".//testcase")
    assert {child.tag for case in cases for child in case} == {"failure", "skipped"}


def test_named_covariates_have_a_test(run, consortium):
    consortium.submit("lab", "invalid")
    consortium.edit("submissions/lab.mapqc.yaml", "columns:", "columns:\n  covariates: [assay]")
    run("-k", "covariates or data").assert_outcomes(failed=1, skipped=1, deselected=CHECKS - 1)


def test_a_check_that_collection_did_not_foresee_still_fails(run, consortium, monkeypatch):
    consortium.submit("lab", "inconclusive")
    monkeypatch.setattr(Submissions, "checks", lambda *_: [CheckName.SCHEMA])
    run().assert_outcomes(failed=1)


def test_the_policys_minimums_and_rules_are_tests_and_their_waivers_hold(run, consortium):
    consortium.submit("lab", "pass")
    rules = "def test_waived(mapqc_result):\n    assert 0\ndef test_other(mapqc_result):\n    assert 0, 'Mend it.'"
    consortium.write("rules/test_own.py", rules)
    consortium.extend_policy(consortium.waivers("lab", "pass", ["rule-waived"], "Agreed"))
    consortium.extend_policy("require: {control_donors: 1}\nrules: rules/test_own.py")
    result = run("-v", "-m", "mapqc_rule")
    result.assert_outcomes(passed=1, xfailed=2, failed=2)
    result.stdout.fnmatch_lines_random(
        [
            "*lab.mapqc.yaml::require-control-donors PASSED*",
            "*lab.mapqc.yaml::rule-waived XFAIL*Agreed*",
            "*test_own.py::test_waived?lab? XFAIL*Agreed*",
            "Other failed: Mend it.",
            "lab * inconclusive (with 1 waiver)*",
        ]
    )
