"""Advice names keywords in Python, and flags on the command line."""

import pickle

import pytest

import mapqc_gate
from mapqc_gate.api.keywords import with_keywords
from mapqc_gate.cli import main
from mapqc_gate.simulate import COLUMNS


@pytest.mark.parametrize(
    ("advice", "expected"),
    [
        ("Name it with --embedding-before.", "Name it with `embedding_before=`."),
        ("Name one with `columns.cell_type` (or --cell-type).", "Name one with `cell_type=`."),
        (
            "Give the query's counts with --expression FILE, or --layer.",
            "Give the query's counts with `expression=`, or `layer=`.",
        ),
        ("The columns are: 'a --sample', \"it's --role\".", None),
        ("Run `mapqc-gate pack --control a` on --samples or a--sample.", None),
    ],
)
def test_only_our_own_flags_are_reworded(advice, expected):
    assert with_keywords(advice) == with_keywords(expected or advice) == (expected or advice)


def test_python_gets_keywords_where_the_command_line_gets_flags(good_mapping, tmp_path, capsys):
    good_mapping.write_h5ad(path := tmp_path / "a.h5ad")
    assert main(["validate", str(path), "--quiet"]) == 2
    assert "--sample" in capsys.readouterr().err

    with pytest.raises(ValueError, match="`sample=`") as raised:
        mapqc_gate.score(path)
    result, ranking = mapqc_gate.check(path), mapqc_gate.compare(path, ["X_emb"])
    for said in (
        raised.value.findings,
        mapqc_gate.validate(path).findings,
        result.checks,
        ranking.results["X_emb"].findings,
    ):
        assert ("`sample=`" in str(said), " --" in str(said)) == (True, False)


def test_the_functions_can_be_sent_to_other_processes():
    assert pickle.loads(pickle.dumps(mapqc_gate.check)) is mapqc_gate.check


def test_the_warnings_of_plain_scores_name_keywords(good_mapping):
    adata = good_mapping.copy()
    adata.obs.loc[adata.obs["sample"] == adata.obs["sample"].iloc[0], "condition"] = "disease"
    findings = mapqc_gate.score(adata, **COLUMNS, n_neighborhoods=5).record.findings
    assert [finding.fix.endswith("`control=`.") for finding in findings if "left-out" in finding.code] == [True]
