"""`explain` as users call it, and second opinions as checks of a plain `check`."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mapqc_gate
from mapqc_gate import Policy, Result, cli
from mapqc_gate.explanation import opinions
from mapqc_gate.simulate import COLUMNS
from mapqc_gate.simulate_counts import with_counts

OPINIONS = ["batch_lisi", "donor_lisi", "kbet", "knn_correlation", "cluster_preservation"]
FLAGS = [f"--{key.replace('_', '-')}={value[0] if key == 'control' else value}" for key, value in COLUMNS.items()]


@pytest.fixture(scope="module")
def counted(good_mapping):
    return with_counts(good_mapping, soup=0.05, other_genes=100)


@pytest.fixture(scope="module")
def explained(counted):
    return mapqc_gate.explain(counted, **COLUMNS, donor="donor")


@pytest.fixture(scope="module")
def unlabelled(small_scenario):
    """Controls without labels, mapped well and scrambled: only the preservation metrics can tell which is which."""
    scenario = replace(small_scenario, case_samples=0, query_cells=1500)
    good, scrambled = scenario.build(), replace(scenario, scattered=True).build()
    before = good.obsm["X_emb"] + np.random.default_rng(0).normal(0, 0.3, good.obsm["X_emb"].shape)
    good.obsm["X_pca"] = scrambled.obsm["X_pca"] = before
    return good, scrambled


def limiting(limits):
    return Policy(version=1, second_opinions=limits)


def check_of(result, name):
    return next(check for check in result.checks if check.name == name)


def codes(result):
    return {finding.code: finding.severity for finding in result.findings}


def test_it_adds_to_the_result_of_check(counted, explained):
    plain = mapqc_gate.check(counted, **COLUMNS, donor="donor")
    assert plain.explanation is None
    assert (explained.verdict, explained.checks, explained.groups) == ("pass", plain.checks, plain.groups)
    pd.testing.assert_frame_equal(explained.cells.drop(columns=OPINIONS), plain.cells)
    for opinion, column in zip(explained.explanation.opinions, OPINIONS, strict=True):
        judged = explained.cells if column in OPINIONS[3:] else explained.cells.query("control")
        assert opinion.median == pytest.approx(judged[column].median())
        assert opinion.by_group == pytest.approx(judged.groupby("cell_type", observed=True)[column].median().to_dict())


def test_planted_genes_come_out(explained):
    (comparison,) = explained.explanation.comparisons
    marks = {gene.name: gene.marks for gene in comparison.genes[:12]}
    assert comparison.group == "type 2"
    assert marks == {f"DISEASE{i}": () for i in range(6)} | {f"TYPE0-{i}": ("ambient",) for i in range(6)}
    assert codes(explained)["artifact-suspected"] == "warning"


def test_a_set_aside_type_is_compared_too(good_mapping):
    adata = good_mapping.copy()
    obs = adata.obs
    samples = obs["sample"][obs["role"] == "query"].unique()[1:-1]
    obs["diseased"] = obs["sample"].isin(samples) & (obs["cell_type"] == "type 3")
    adata.obsm["X_emb"][obs["diseased"].to_numpy()] += 2
    result = mapqc_gate.explain(with_counts(adata, other_genes=100), **COLUMNS)
    (comparison,) = [each for each in result.explanation.comparisons if each.status == "set-aside"]
    assert [(gene.name[:-1], gene.in_controls) for gene in comparison.genes[:6]] == [("DISEASE", True)] * 6
    assert result.explanation.replicates == "samples"


def test_expression_from_another_file_in_another_order(good_mapping, counted, explained, tmp_path):
    query = counted[counted.obs["role"] == "query"]
    query[np.random.default_rng(0).permutation(query.n_obs)].copy().write_h5ad(tmp_path / "counts.h5ad")
    result = mapqc_gate.explain(good_mapping, **COLUMNS, donor="donor", expression=tmp_path / "counts.h5ad")
    ours, expected = (each.explanation.comparisons[0].genes for each in (result, explained))
    assert {gene.name: gene.t for gene in ours} == pytest.approx({gene.name: gene.t for gene in expected})
    np.testing.assert_allclose(result.cells[OPINIONS], explained.cells[OPINIONS], atol=1e-3)


@pytest.mark.parametrize(
    ("keywords", "code", "severity"),
    [
        ({}, "expression-absent", "info"),
        ({"embedding_before": "X_pca", "expression": "no-such-file.h5ad"}, "expression-unreadable", "warning"),
        ({"embedding_before": "X_pca", "layer": "counts"}, "expression-unreadable", "warning"),
    ],
)
def test_without_expression_the_verdict_stands_and_says_what_is_missing(unlabelled, keywords, code, severity):
    result = mapqc_gate.explain(unlabelled[0], **COLUMNS, **keywords)
    assert (result.verdict, codes(result)[code]) == ("pass", severity)
    assert result.explanation.genes_note.startswith("No genes were compared")
    computed = OPINIONS if keywords else OPINIONS[:3]
    assert [opinion.fix is None for opinion in result.explanation.opinions] == [name in computed for name in OPINIONS]
    assert list(result.cells.columns[-len(computed) :]) == computed


def test_invalid_input_and_wrong_calls(good_mapping):
    result = mapqc_gate.explain(good_mapping, **COLUMNS | {"sample": "absent"})
    assert (result.verdict, result.explanation) == ("invalid", None)
    with pytest.raises(TypeError, match="expression"):
        mapqc_gate.explain(good_mapping, **COLUMNS, expression=np.ones((3, 3)))


@pytest.mark.parametrize("limits", [{"knn-correlation": 0.4}, {"cluster-preservation": 3}])
@pytest.mark.parametrize("source", ["embedding", "counts"])
def test_preservation_catches_a_scrambled_query_without_cases_or_labels(unlabelled, limits, source):
    keywords = COLUMNS | {"cell_type": None, "embedding_before": "X_pca" if source == "embedding" else None}
    inputs = unlabelled if source == "embedding" else [with_counts(adata, other_genes=50) for adata in unlabelled]
    good, scrambled = (mapqc_gate.check(adata, **keywords, policy=limiting(limits)) for adata in inputs)
    assert (good.verdict, scrambled.verdict) == ("pass", "over-integrated")
    assert check_of(scrambled, "control-test").status == "passed"


@pytest.mark.parametrize("name", ["batch-lisi", "donor-lisi", "kbet"])
def test_a_mixing_limit_is_a_check(unlabelled, name):
    strict, lenient = (mapqc_gate.check(unlabelled[0], **COLUMNS, policy=limiting({name: x})) for x in (0.99, 0.05))
    assert (strict.verdict, lenient.verdict) == ("under-integrated", "pass")
    assert 0.05 < check_of(strict, name).value < 0.99


def test_a_limit_that_cannot_be_tested_never_passes(unlabelled):
    policy = limiting({"knn-correlation": 0.1})
    result = mapqc_gate.check(unlabelled[1], **COLUMNS | {"cell_type": None}, policy=policy)
    assert result.verdict == "inconclusive"
    assert "`embedding_before=`" in check_of(result, "knn-correlation").fix


def test_opinions_are_measured_once_and_only_when_asked_for(unlabelled, monkeypatch):
    calls, measure = [], opinions.measure
    monkeypatch.setattr(opinions, "measure", lambda *args: calls.append(list(args[1])) or measure(*args))
    policy = limiting({"kbet": 0.01})
    mapqc_gate.check(unlabelled[0], **COLUMNS)
    checked = mapqc_gate.check(unlabelled[0], **COLUMNS, policy=policy)
    assert mapqc_gate.explain(unlabelled[0], **COLUMNS, policy=policy).checks == checked.checks
    assert calls == [["kbet"], list(opinions.OPINIONS)]


def test_the_command_writes_a_folder_that_gives_itself_again(good_mapping, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    good_mapping.write_h5ad("mapped.h5ad")
    named = with_counts(good_mapping, other_genes=100)  # without soup, which the mapping would have erased
    named.var_names = named.var_names.str.replace("DISEASE0", "<script>[red]x")
    named.write_h5ad("my counts.h5ad")
    assert cli.main(["explain", "mapped.h5ad", *FLAGS, "--expression", "my counts.h5ad", "--out", "out"]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "out" / "report.html").read_text()
    assert "<script>[red]x" in printed and "Cluster preservation" in printed
    assert "&lt;script&gt;[red]x" in page and "<script>[red]x" not in page
    assert "Genes of type 2" in page and "Second opinions" in page

    loaded = Result.load("out")
    assert loaded.cells[OPINIONS].notna().all(axis=None)
    assert cli.main([*shlex.split(loaded.provenance.command)[1:], "--out", "again"]) == 0
    first, second = (json.loads((tmp_path / name / "result.json").read_text()) for name in ("out", "again"))
    assert first == second
