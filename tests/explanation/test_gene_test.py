"""The gene test against scanpy, and on counts with planted genes."""

import numpy as np
import pandas as pd
import pytest
from explain_oracles import ask, scanpy_t_test
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse, stats
from threadpoolctl import threadpool_info, threadpool_limits

from mapqc_gate.data.expression import MomentSums, principal_components
from mapqc_gate.explanation.genes import CellLabels, compare_genes, families, run_gene_tests, symbol_findings, welch
from mapqc_gate.io.expression import read_expression, read_tiles
from mapqc_gate.models.result import Group
from mapqc_gate.simulate_counts import with_counts

DISEASE = {f"DISEASE{i}" for i in range(6)}
SOUP = {f"TYPE0-{i}" for i in range(6)}


@pytest.fixture(scope="module")
def query(good_mapping):
    return good_mapping[good_mapping.obs["role"] == "query"].copy()


def expression_of(adata):
    return read_expression(adata, np.arange(adata.n_obs))


def compare(adata, distant=None, specific=False):
    """The comparison in `type 2`, taking the diseased cells as the distant ones."""
    obs = adata.obs
    state = np.where(obs["diseased"] if distant is None else distant, "distant", "close")
    cells = obs.assign(state=state, control=obs["condition"] == "healthy", case_specific=specific)
    group = Group(name="type 2", status="case-specific", control_cells=0, case_cells=0)
    return compare_genes(expression_of(adata), cells, obs["donor"].cat.codes.to_numpy(), [group])[0]


def suspect(comparison):
    return {row.measure for row in comparison.quality if row.suspect}


def test_agrees_with_scanpy(query, tmp_path):
    adata = with_counts(query, soup=0.05)
    obs, zeros = adata.obs, np.zeros(adata.n_obs, int)
    diseased = obs["diseased"].to_numpy()
    labels = CellLabels(obs["cell_type"].cat.codes.to_numpy(), zeros, zeros > 0, zeros, diseased, ~diseased)
    tests, _ = run_gene_tests(expression_of(adata), labels, [2], np.zeros((adata.n_vars, 0), bool))
    ours = tests[2]

    rows = (obs["cell_type"] == "type 2").to_numpy()
    table = ask(scanpy_t_test, tmp_path, adata.X[rows].toarray().astype(float), list(adata.var_names), diseased[rows])
    np.testing.assert_allclose(ours.t, table["scores"][adata.var_names], rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(ours.p_adjusted, table["pvals_adj"][adata.var_names], rtol=1e-5)

    kept = table.query("scores > 0 and pvals_adj < 0.05 and pct_nz_group >= 0.25 and pct_nz_reference <= 0.5")
    genes = compare(adata).genes
    assert [gene.name for gene in genes] == list(kept.index)
    np.testing.assert_allclose([gene.log2_fold_change for gene in genes], kept["logfoldchanges"], rtol=1e-5)


@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(2, 30))
def test_welch_agrees_with_scipy(seed, first, second):
    values = np.random.default_rng(seed).gamma(2, size=(first + second, 5))
    tally = MomentSums(np.repeat([0, 1], [first, second]), 2, 5)
    for tile in read_tiles(sparse.csc_array(values), np.arange(len(values))):
        tally.add(tile)
    expected = stats.ttest_ind(values[:first], values[first:], equal_var=False)
    np.testing.assert_allclose(welch(tally.moments[0], tally.moments[1]), expected, rtol=1e-6)


def test_a_gene_that_varies_in_neither_set_is_not_significant():
    sums = MomentSums(np.repeat([0, 1], 20), 2, 2)
    for tile in read_tiles(sparse.csr_array(np.repeat([[1.0, 0], [2.0, 0]], 20, axis=0)), np.arange(40)):
        sums.add(tile)
    np.testing.assert_array_equal(welch(sums.moments[0], sums.moments[1]), [[0, 0], [1, 1]])


@pytest.mark.parametrize("seed", range(3))
def test_disease_genes_are_found_and_soup_is_marked(query, seed):
    comparison = compare(with_counts(query, soup=0.05, seed=seed))
    top = {gene.name: gene for gene in comparison.genes[:12]}
    assert set(top) == DISEASE | SOUP
    assert all(not top[name].marks and top[name].donors == comparison.donors == 4 for name in DISEASE)
    assert all(top[name].marks == ("ambient",) and top[name].sample_wide for name in SOUP)
    assert {top[name].source for name in SOUP} == {"type 0"}
    assert not suspect(comparison)
    assert "possibly ambient genes" in comparison.reading


def test_soup_is_marked_when_its_source_is_not_in_the_query(query):
    adata = with_counts(query, soup=0.05)
    genes = compare(adata[adata.obs["cell_type"] != "type 0"].copy()).genes[:12]
    assert {gene.name for gene in genes if gene.marks} == SOUP
    assert not any(gene.source for gene in genes)


def test_a_clean_state_has_no_signs(query):
    assert compare(with_counts(query)).reading.endswith("No sign of an artifact was found.")


def test_damaged_cells_show_their_signs(query):
    comparison = compare(with_counts(query, damaged=True))
    assert suspect(comparison) == {"counts", "detected genes", "MALAT1", "mitochondrial", "stress"}
    assert {gene.name for gene in comparison.genes if "stress" in gene.marks} == {"FOS", "HSPA1A"}


def test_a_gene_of_one_donor_holds_in_one(query):
    odd = query.copy()
    odd.obs["diseased"] &= odd.obs["donor"] == odd.obs["donor"][odd.obs["diseased"]].mode()[0]
    comparison = compare(with_counts(odd), query.obs["diseased"])
    assert comparison.donors == 4
    assert {gene.donors for gene in comparison.genes if gene.name in DISEASE} == {1}


@pytest.mark.parametrize("shared", [True, False])
def test_whether_distant_controls_show_a_gene(query, shared):
    obs = query.obs
    distant = obs["diseased"] | ((obs["sample"] == obs["sample"].iloc[0]) & (obs["cell_type"] == "type 2"))
    changed = query.copy()
    changed.obs["diseased"] = distant if shared else obs["diseased"]
    assert [gene.in_controls for gene in compare(with_counts(changed), distant).genes[:6]] == [shared] * 6
    assert compare(with_counts(query)).genes[0].in_controls is None


@pytest.mark.parametrize(("share", "selection"), [(0, "case-specific"), (0.4, "case-specific"), (0.6, "distant")])
def test_case_specific_cells_are_compared_where_most_are_not_distant(query, share, selection):
    adata, diseased = with_counts(query), query.obs["diseased"]
    distant = diseased & (np.random.default_rng(0).random(query.n_obs) < share)
    comparison = compare(adata, distant, specific=diseased)
    expected = compare(adata, distant if selection == "distant" else diseased)
    assert comparison.selection == selection
    assert (comparison.distant_cells, comparison.close_cells) == (expected.distant_cells, expected.close_cells)
    assert [gene.t for gene in comparison.genes] == [gene.t for gene in expected.genes]
    assert ("distant" in f"{comparison.reading} {comparison.genes[0].levels}") == (selection == "distant")


def test_a_type_without_close_cells_is_not_compared(query):
    comparison = compare(with_counts(query), query.obs["cell_type"] == "type 2")
    assert (comparison.close_cells, comparison.genes) == (0, ())
    assert comparison.reading.startswith("Not compared")


def test_families_by_name(query):
    expected = {"mt-Nd1": "mitochondrial", "Rpl36al": "ribosomal", "RPS4Y1": "ribosomal", "Hbb-bs": "hemoglobin"}
    expected |= {"Malat1": "MALAT1", "JUNB": "stress"} | dict.fromkeys(["RPS6KA1", "MT2A", "HBEGF", "FOSL2"])
    members = families(np.array(list(expected)))
    assert [next((f for f in members if members[f][i]), None) for i in range(10)] == list(expected.values())

    adata = with_counts(query)
    adata.var_names = [f"ENSG{i:011}" for i in range(adata.n_vars)]
    assert [found.code for found in symbol_findings(expression_of(adata))] == ["gene-symbols-absent"]
    assert [row.measure for row in compare(adata).quality] == ["counts", "detected genes"]


def test_components_are_those_of_the_scaled_genes(query):
    adata = with_counts(query[:600], other_genes=70)
    counts = adata.X.toarray().astype(float)
    scaled = stats.zscore(np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True)), ddof=1)
    left, lengths, _ = np.linalg.svd(scaled, full_matrices=False)
    ours = principal_components(expression_of(adata))
    np.testing.assert_allclose(np.abs(ours), np.abs(left * lengths)[:, :50], atol=1e-2)


def test_components_are_fitted_on_one_thread_of_every_blas(query, monkeypatch):
    threads, eigh = [], linalg.eigh

    def watched(*args, **keywords):
        threads.extend(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return eigh(*args, **keywords)

    monkeypatch.setattr(linalg, "eigh", watched)
    with threadpool_limits(2, "blas"):
        principal_components(expression_of(with_counts(query[:100], other_genes=20)))
    assert set(threads) == {1}


def test_components_keep_the_variable_genes(query, monkeypatch):
    monkeypatch.setattr("mapqc_gate.data.expression.VARIABLE_GENES", 60)
    monkeypatch.setattr("mapqc_gate.data.expression.FITTED_CELLS", query.n_obs // 3)
    adata = with_counts(query)
    embedding = principal_components(expression_of(adata))[:, :4]
    centers = pd.DataFrame(embedding).groupby(adata.obs["cell_type"].to_numpy()).mean()
    nearest = np.linalg.norm(embedding[:, None] - centers.to_numpy(), axis=2).argmin(axis=1)
    assert (centers.index[nearest] == adata.obs["cell_type"]).mean() > 0.95
