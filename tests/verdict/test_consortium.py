"""A consortium's own minimums and rules."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mapqc_gate
from mapqc_gate.consortium.checks import requirement_checks, rule_checks
from mapqc_gate.consortium.rules_file import RuleError, read_rules
from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.models.manifest import Columns
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import Record

COLUMNS = {
    **{"embedding": "X_emb", "role": "role", "query_label": "query", "control": "healthy"},
    **{name: name for name in ("sample", "dataset", "donor", "condition", "cell_type")},
}
RULE = "def test_it(mapqc_result):\n    "


def required(samples, cell_type=None, covariates=(), dataset=None, **require):
    """The one check of a query whose samples are given as donor, whether a control, and number of cells."""
    donors, control, cells = zip(*samples, strict=True)
    table = pd.DataFrame({"name": [f"s{n}" for n in range(len(samples))], "control": control})
    table["donor"] = pd.Series(donors, dtype=object)
    sample = np.repeat(np.arange(len(samples)), cells)
    query = Cells(np.zeros((len(sample), 2)), sample, table, cell_type, covariates=dict(covariates))
    mapping = MappedQuery(query, query, pd.Index(sample))
    [check] = requirement_checks(mapping, Columns(dataset=dataset), Policy(version=1, require=require))
    return check


def test_only_distinct_named_donors_with_cells_count():
    controls = [("a", True, 6), ("a", True, 6), ("b", True, 50), (None, True, 50), (None, True, 50), ("c", True, 9)]
    samples = [*controls, ("d", False, 50), ("c", False, 50), ("e", False, 50)]
    assert required(samples, control_donors=2).status == required(samples, case_donors=3).status == "passed"
    check = required(samples, control_donors=3)
    assert (check.status, check.value, check.limit) == ("failed", 2, 3)
    assert "2 samples without a donor" in check.message
    assert "1 donor with fewer than 10 cells" in check.message
    assert required(controls, case_donors=1).status == "failed"


def test_the_small_samples_are_named():
    samples = [("a", True, 20), ("b", False, 19)]
    assert required(samples, cells_per_sample=19).status == "passed"
    assert required(samples, cells_per_sample=20).fix == "Leave out the samples with fewer than 20 cells: 's1'."


def test_a_required_column_must_be_filled_in_for_every_sample():
    named, types = [("a", True, 3), ("b", True, 3)], pd.Categorical(["T", "T", None] * 2)
    assert required(named, types, columns=["donor", "cell_type"]).status == "passed"
    assert required(named, pd.Categorical(["T"] * 4 + [None] * 2), columns=["cell_type"]).status == "failed"
    assert required([("a", True, 3), (None, True, 3)], types, columns=["donor"]).status == "failed"
    assert required(named, types, columns=["donor", "assay"]).message.endswith(": 'assay'.")
    assert required(named, covariates={"assay": types}, columns=["assay"]).status == "passed"


@pytest.mark.parametrize("column", ["dataset", "donor", "cell_type"])
def test_a_covariate_does_not_stand_in_for_a_required_column_of_the_gates_own(column):
    samples, values = [(None, True, 3)], pd.Categorical(["x"] * 3)
    assert required(samples, covariates={column: values}, columns=[column]).status == "failed"
    assert required([("a", True, 3)], values, dataset="study", columns=[column]).status == "passed"


def test_no_cell_is_usable_where_only_a_minimum_is_unmet(good_mapping):
    met, unmet = (mapqc_gate.check(good_mapping, policy={"require": {"case_donors": n}}, **COLUMNS) for n in (1, 99))
    for result, verdict in ((met, "pass"), (unmet, "inconclusive")):
        counts = [sum(getattr(each, key) for each in result.groups) for key in ("usable_cells", "case_specific_cells")]
        counts += [*result.cells[["usable", "case_specific"]].sum(), result.tables.map["case_specific"].sum()]
        assert result.verdict == verdict
        assert [count > 0 for count in counts] == [verdict == "pass"] * 5


def test_validate_reports_the_unmet_minimums_that_are_not_waived(good_mapping):
    def unmet(**policy):
        policy["require"] = {"control_donors": np.int64(99), "case_donors": 1, "embedding_before": True}
        validation = mapqc_gate.validate(good_mapping, policy=policy, **COLUMNS)
        return validation, [each.message for each in validation.findings if each.code == "requirement-unmet"]

    validation, messages = unmet()
    assert validation.valid
    assert ["99 control donors" in messages[0], "before the mapping" in messages[1]] == [True] * len(messages)
    waiver = {"submission": "mapping", "check": "require-control-donors", "reason": "Rare tissue"}
    assert unmet(waivers=[waiver | {"sha256": validation.provenance.query.content_sha256}])[1] == messages[1:]


@pytest.mark.parametrize("run", [mapqc_gate.check, mapqc_gate.explain, mapqc_gate.validate])
def test_a_dict_has_the_errors_of_a_file(run, good_mapping, tmp_path):
    (file := tmp_path / "policy").write_text("{version: 1, require: {control_donor: 3}, limits: {coverage: 50}}")
    given = {"require": {"control_donor": 3}, "limits": {"coverage": 50}}
    from_file, from_dict = (run(good_mapping, policy=policy, **COLUMNS).findings for policy in (file, given))
    assert len(from_dict) == 2
    assert [(each.message.replace(", line 1", ""), each.fix) for each in from_file] == [
        (each.message, each.fix) for each in from_dict
    ]


@pytest.fixture
def rules(tmp_path):
    def read(text, **policy):
        (tmp_path / "own.py").write_text(text)
        return read_rules(Policy(version=1, rules="own.py", **policy), tmp_path)

    return read


def test_rules_are_checks_that_can_be_waived_and_change_nothing(good_mapping, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    (tmp_path / "helpers.py").write_text("def need(count):\n    assert count < 0, f'{count} cells are too many.'")
    (file := tmp_path / "own.py").write_text(
        """
import helpers

def test_meddles(mapqc_result):
    print("noise")
    mapqc_result.cells.drop(mapqc_result.cells.index, inplace=True)
    object.__setattr__(mapqc_result, "checks", ())

def test_few_cells(mapqc_result):
    '''At most a few cells.

    More words.
    '''
    helpers.need(len(mapqc_result.cells))

def test_has_title(mapqc_result):
    assert mapqc_result.title
"""
    )
    checksum = mapqc_gate.validate(good_mapping, **COLUMNS).provenance.query.content_sha256
    waiver = {"submission": "mapping", "check": "rule-has-title", "reason": "Agreed", "sha256": checksum}
    result = mapqc_gate.check(good_mapping, policy={"rules": file, "waivers": [waiver]}, **COLUMNS)
    assert [(check.name, check.label, check.status, check.message) for check in result.checks[-3:]] == [
        ("rule-meddles", "Meddles", "passed", "The consortium's rule is met."),
        ("rule-few-cells", "At most a few cells", "failed", f"{len(result.cells)} cells are too many."),
        ("rule-has-title", "Has title", "waived", "This does not hold: assert mapqc_result.title"),
    ]
    assert (result.verdict, len(result.cells)) == ("inconclusive", (good_mapping.obs["role"] == "query").sum())
    assert result.summary == "The consortium's rule 'At most a few cells' is not met (waived: rule-has-title)."
    assert "waiver-unused" not in [finding.code for finding in result.findings]
    assert Record.model_validate_json(result.model_dump_json()).checks == result.checks
    assert capfd.readouterr() == ("", "")
    listing = "".join(f"{hashlib.sha256(p.read_bytes()).hexdigest()}  {p.name}\n" for p in sorted(tmp_path.iterdir()))
    assert result.provenance.rules_sha256 == hashlib.sha256(listing.encode()).hexdigest()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULE + "assert 1 / 0", "test_it raised ZeroDivisionError in own.py, line 2"),
        (RULE + "raise SystemExit(0)", "raised SystemExit"),
        (RULE + "import os; os._exit(0)", "ended early"),
        (RULE + "assert 1; return False", "returned a bool"),
        (RULE + "assert 0; yield", "returned a generator"),
        ("import absent_package\n" + RULE + "assert 1", "loading the file raised ModuleNotFoundError"),
        ("assert 0\n" + RULE + "assert 1", "loading the file raised AssertionError"),
        ("test_other = lambda result: 0\n" + RULE + "assert 1", "test_other would never be run"),
    ],
)
def test_a_rule_that_breaks_gives_no_verdict(rules, text, message):
    with pytest.raises(RuleError, match=message):
        list(rule_checks(rules(text), None))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no rule"),
        ("def test_it(:", "line 1"),
        (RULE + "assert (0, 'Mend it.')", "line 2: assertion is always true"),
        (RULE + "len(mapqc_result.samples) > 3", "asserts nothing"),
        (RULE + "return False", "asserts nothing"),
        ("async " + RULE + "assert 0", "async"),
        ("@skip\n" + RULE + "assert 0", "decorator"),
        ("def test_it(mapqc_results): assert 0", "must take mapqc_result"),
        (RULE + "assert 0\n" + RULE + "assert 1", "defined twice"),
        (RULE + "assert 1\ndef check_it(mapqc_result): assert 0", "check_it would never be run"),
        (RULE + "assert 1\nclass TestIt:\n  def test_more(self, mapqc_result): assert 0", "test_more would never"),
    ],
)
def test_a_rule_that_could_not_fail_is_refused_unrun(rules, text, message):
    with pytest.raises(InvalidInput, match=message):
        rules(text)


def test_a_waiver_must_name_a_rule_that_exists(rules):
    waivers = [{"submission": "lab", "check": "rule-its", "reason": "Agreed"}]
    with pytest.raises(InvalidInput, match="Did you mean 'rule-it'"):
        rules(RULE + "assert 0", waivers=waivers)
    with pytest.raises(InvalidInput, match="no such rule"):
        read_rules(Policy(version=1, waivers=waivers), Path())


def test_a_missing_rules_file_is_invalid(good_mapping, tmp_path):
    policy = {"rules": tmp_path / "absent.py", "require": {"case_donors": 1}}
    result = mapqc_gate.check(good_mapping, policy=policy, **COLUMNS)
    assert (result.verdict, result.findings[0].code) == ("invalid", "rules-unusable")
    assert (result.checks[-1].name, result.checks[-1].status) == ("require-case-donors", "skipped")
    assert str(tmp_path) not in result.model_dump_json()
    assert not mapqc_gate.validate(good_mapping, policy=policy, **COLUMNS)
