"""Covariates: confounded cases, controls that differ from the reference, and the matched baseline."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mapqc_gate
from mapqc_gate.cli import main
from mapqc_gate.simulate import COLUMNS


def with_column(adata, name, value_of):
    """`value_of` takes a sample's first row of `obs` and its number among the samples of its role and condition."""
    samples = adata.obs.drop_duplicates("sample")
    number = samples.groupby(["role", "condition"], observed=True).cumcount()
    values = {row["sample"]: value_of(row, n) for (_, row), n in zip(samples.iterrows(), number, strict=True)}
    adata = adata.copy()
    adata.obs[name] = adata.obs["sample"].astype(object).map(values)
    return adata


def is_case(row):
    return row["condition"] != "healthy"


def check(adata, *covariates, **flags):
    return mapqc_gate.check(adata, **COLUMNS, covariate=list(covariates), **flags)


def codes(result):
    return {finding.code for finding in result.findings}


@pytest.mark.parametrize(
    "value_of",
    [
        lambda row, n: "Boston" if is_case(row) else "Leiden",
        lambda row, n: f"run {n % 2 + 2 * is_case(row)}",
        lambda row, n: 2 * (n % 2) + is_case(row),
        lambda row, n: 30 + n + 40 * is_case(row),
        lambda row, n: None if is_case(row) else "Leiden",
        lambda row, n: "unknown" if n == 0 else "Boston" if is_case(row) else "Leiden",
    ],
    ids=["two sites", "two runs each", "numbered runs", "ages", "unknown for cases", "unknown on both sides"],
)
def test_confounded_cases_do_not_pass(good_mapping, value_of):
    result = check(with_column(good_mapping, "site", value_of), "site")
    assert result.verdict == "inconclusive" and "cannot be told from site" in result.summary
    assert result.covariates[0].confounded == ("disease",)
    assert result.case.labels[0].status == "undecided" and not result.cells["case_specific"].any()


@pytest.mark.parametrize(
    "value_of",
    [
        lambda row, n: ["Boston", "Leiden"][n % 2],
        lambda row, n: "leiden " if is_case(row) else "Leiden",
        lambda row, n: row["sample"],
        lambda row, n: 30 + 10 * n + 3 * is_case(row),
        lambda row, n: "drug" if is_case(row) and n < 2 else "None",
    ],
    ids=["balanced", "two spellings", "a run each", "ages that overlap", "some cases treated"],
)
def test_cases_that_share_a_value_with_the_controls_pass(good_mapping, value_of):
    result = check(with_column(good_mapping, "site", value_of), "site")
    assert result.verdict == "pass" and not result.covariates[0].confounded
    assert "covariate-uneven" not in codes(result)


def test_a_few_stray_cells_do_not_lift_the_confounding(good_mapping):
    adata = with_column(good_mapping, "site", lambda row, n: "Boston" if is_case(row) else "Leiden")
    adata.obs.loc[adata.obs_names[adata.obs["site"] == "Boston"][:3], "site"] = "Leiden"
    assert check(adata, "site").verdict == "inconclusive"


def test_one_shared_sample_passes_with_a_warning(good_mapping):
    adata = with_column(good_mapping, "site", lambda row, n: "Boston" if is_case(row) and n else "Leiden")
    result = check(adata, "site")
    assert result.verdict == "pass" and "covariate-uneven" in codes(result)


def test_a_run_whose_controls_do_not_mix_is_not_hidden_by_the_median(small_scenario):
    adata = replace(small_scenario, control_samples=9, query_cells=6000).build()
    adata = with_column(adata, "run", lambda row, n: "late" if row["role"] == "query" and n % 3 == 0 else "early")
    adata.obsm["X_emb"][(adata.obs["run"] == "late").to_numpy(), 0] += 6
    assert check(adata).verdict == "pass"
    result = check(adata, "run")
    assert result.verdict == "under-integrated" and "run late" in result.summary


def with_nuclei(scenario, datasets, query_shift):
    """Nuclei lie apart from whole cells in the reference. The query is of nuclei."""
    adata = replace(scenario, datasets=10, reference_samples=40, reference_cells=12_000).build()
    in_query = (adata.obs["role"] == "query").to_numpy()
    nuclei = adata.obs["dataset"].isin(adata.obs.loc[~in_query, "dataset"].unique()[:datasets]).to_numpy()
    adata.obs["assay"] = np.where(nuclei | in_query, "nuclei", "cells")
    adata.obsm["X_emb"][nuclei, 0] += 4
    adata.obsm["X_emb"][in_query, 0] += query_shift
    return adata


def test_the_baseline_is_the_matching_reference_samples(small_scenario):
    adata = with_nuclei(small_scenario, datasets=3, query_shift=4)
    result, alone = check(adata, "assay"), check(adata[adata.obs["assay"] == "nuclei"].copy())
    assert result.verdict == "pass" and "baseline-matched" in codes(result)
    assert result.covariates[0].baseline_samples == 12 and result.covariates[0].controls_differ
    np.testing.assert_allclose(result.cells["mapqc_score"], alone.cells["mapqc_score"], atol=0.01)


def test_the_spread_of_another_assay_no_longer_hides_a_batch_effect(small_scenario):
    adata = with_nuclei(small_scenario, datasets=4, query_shift=4)
    whole_cells, in_query = (adata.obs["assay"] == "cells").to_numpy(), (adata.obs["role"] == "query").to_numpy()
    adata.obsm["X_emb"][whole_cells, 0] += 4
    adata.obsm["X_emb"][whole_cells, 1] += np.where(adata.obs["dataset"].cat.codes[whole_cells] % 2, 2, -2)
    adata.obsm["X_emb"][in_query, 1] += 2.2
    assert check(adata).verdict == "pass"
    assert check(adata, "assay").verdict == "under-integrated"


def test_one_matching_dataset_is_no_baseline(small_scenario):
    adata = with_nuclei(small_scenario, datasets=1, query_shift=4)
    result = check(adata, "assay")
    assert "covariate-differs" in codes(result) and result.covariates[0].baseline_samples is None
    assert result.control == check(adata).control


def test_matching_samples_that_lack_a_cell_type_are_no_baseline(small_scenario):
    adata = with_nuclei(small_scenario, datasets=3, query_shift=2)
    lacking = (adata.obs["role"] != "query") & (adata.obs["assay"] == "nuclei") & (adata.obs["cell_type"] == "type 1")
    assert check(adata[~lacking].copy(), "assay").covariates[0].baseline_samples is None


def test_a_sheet_a_table_a_manifest_and_a_packed_file_give_the_same(good_mapping, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = with_column(good_mapping, "site", lambda row, n: "Boston" if is_case(row) else "Leiden")
    expected = check(adata, "site").covariates
    adata.obs[["sample", "site"]].drop_duplicates().to_csv("samples.csv", index=False)
    good_mapping.write_h5ad("lab.h5ad")
    assert check("lab.h5ad", "site", sample_sheet="samples.csv").covariates == expected

    mapqc_gate.pack("lab.h5ad", "packed.h5ad", **COLUMNS, covariate="site", sample_sheet="samples.csv")
    assert check("packed.h5ad", "site").covariates == expected

    adata.obs.join(pd.DataFrame(adata.obsm["X_emb"], adata.obs_names).add_prefix("X_emb_")).to_csv("lab.csv")
    assert check("lab.csv", "site").covariates == expected

    flags = [f"--{key.replace('_', '-')}={value}" for key, value in (COLUMNS | {"control": "healthy"}).items()]
    assert main(["init", "packed.h5ad", *flags, "--covariate", "site"]) == 0
    assert mapqc_gate.check("packed.mapqc.yaml").covariates == expected


def test_a_sheet_that_contradicts_the_data_is_refused(good_mapping, tmp_path):
    adata = with_column(good_mapping, "site", lambda row, n: "Boston")
    adata.obs[["sample"]].drop_duplicates().assign(site="Leiden").to_csv(tmp_path / "samples.csv", index=False)
    assert "sheet-conflict" in codes(check(adata, "site", sample_sheet=tmp_path / "samples.csv"))


def test_a_missing_or_empty_covariate_is_invalid(good_mapping):
    adata = with_column(good_mapping, "site", lambda row, n: "Leiden" if row["role"] != "query" else None)
    assert "Did you mean" in check(adata, "sites").findings[0].fix
    assert "every query cell" in check(adata, "site").summary


def test_a_separate_reference_may_lack_the_covariate(good_mapping):
    in_query = good_mapping.obs["role"] == "query"
    query = with_column(good_mapping[in_query], "sex", lambda row, n: "FM"[n % 2])
    result = check(query, "sex", reference=good_mapping[~in_query].copy())
    assert result.verdict == "pass"
    assert [(each.value, each.reference_samples) for each in result.covariates[0].values] == [("F", None), ("M", None)]
