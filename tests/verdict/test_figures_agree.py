"""Every count and share in result.json is computed again, naively, from the stored cell table."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mapqc_gate
from mapqc_gate.demo import LUNG_COLUMNS
from mapqc_gate.simulate import COLUMNS


@pytest.fixture(scope="module", params=["lung", "one type unmixed", "one odd donor", "under-integrated"])
def stored(request, tmp_path_factory, small_scenario):
    if request.param == "lung":
        lung = request.getfixturevalue("lung")
        result = mapqc_gate.check(lung, **LUNG_COLUMNS | {"donor": "donor_id", "covariate": "ann_level_3"})
    else:
        types = {"one type unmixed": (7,), "one odd donor": (), "under-integrated": None}[request.param]
        adata = replace(small_scenario, cell_types=8, batch_effect=9, batch_types=types).build()
        if request.param == "one odd donor":
            first_control = adata.obs.loc[adata.obs["role"] == "query", "sample"].iloc[0]
            adata.obsm["X_emb"][(adata.obs["sample"] == first_control).to_numpy(), 0] += 5
        adata.obs["half"] = np.where(np.arange(adata.n_obs) % 2, "odd", "even")
        result = mapqc_gate.check(adata, **COLUMNS, covariate="half")
    folder = tmp_path_factory.mktemp("result")
    result.save(folder)
    return json.loads((folder / "result.json").read_text()), pd.read_csv(folder / "cells.csv.gz")


def judged(cells):
    return cells[cells["state"] != "unjudged"]


def share(cells):
    states = judged(cells)["state"]
    return pytest.approx((states != "close").mean()) if len(states) >= 10 else None


def above_cutoff(cells):
    return pytest.approx((cells["mapqc_score"].dropna() > 2).mean(), abs=1e-3)


def assert_sides(figures, cells, set_aside=()):
    controls, cases = cells[cells["control"]], cells[~cells["control"]]
    left_in = controls[~controls["sample"].isin(set_aside)]
    assert (figures["control_cells"], figures["case_cells"]) == (len(controls), len(cases))
    assert (figures["control_share"], figures["case_share"]) == (share(left_in), share(cases))


def test_the_control_test(stored):
    record, cells = stored
    control, controls = record["control"], cells[cells["control"]]
    by_donor = {name: share(own) for name, own in controls.groupby("donor")}
    assert {donor["name"]: donor["distant_share"] for donor in control["donors"]} == by_donor
    assert control["distant_share"] == pytest.approx(np.median([each.expected for each in by_donor.values()]))
    assert control["stranded_share"] == pytest.approx((judged(controls)["state"] == "stranded").mean())
    assert control["above_cutoff"] == above_cutoff(controls)
    checks = {check["name"]: check for check in record["checks"]}
    assert checks["control-test"]["value"] == control["distant_share"]
    assert f"{len(judged(controls)):,} of {len(controls):,}" in checks["coverage"]["message"]


def test_case_labels_and_design(stored):
    record, cells = stored
    for label in record["case"]["labels"]:
        own = cells[cells["condition"] == label["label"]]
        assert (label["samples"], label["donors"]) == (own["sample"].nunique(), own["donor"].nunique())
        assert label["above_cutoff"] == above_cutoff(own)
    design = {row["label"]: row["cells"] for row in record["design"] if row["side"] == "query"}
    assert design == cells["condition"].value_counts().to_dict()


def test_cell_types(stored):
    record, cells = stored
    assert {group["name"] for group in record["groups"]} == set(cells["cell_type"])
    for group in record["groups"]:
        own = cells[cells["cell_type"] == group["name"]]
        assert_sides(group, own, [sample["name"] for sample in record["samples"] if sample["set_aside"]])
        assert (group["usable_cells"], group["case_specific_cells"]) == tuple(own[["usable", "case_specific"]].sum())
        assert own["usable"].any() == (record["verdict"] == "pass" and group["status"] in ("usable", "case-specific"))
        assert own["case_specific"].any() == (record["verdict"] == "pass" and group["status"] == "case-specific")


def test_samples_datasets_and_covariates(stored):
    record, cells = stored
    for sample in record["samples"]:
        own = cells[cells["sample"] == sample["name"]]
        counts = len(own), own["mapqc_score"].count(), len(judged(own)), (own["state"] == "stranded").sum()
        assert tuple(sample[key] for key in ("cells", "scored_cells", "judged_cells", "stranded_cells")) == counts
        assert sample["distant_share"] == share(own)
        by_type = {name: share(part) for name, part in own.groupby("cell_type")}
        assert sample["by_group"] == {name: value for name, value in by_type.items() if value is not None}
    [dataset], [covariate] = record["datasets"], record["covariates"]
    assert (dataset["cells"], dataset["case_share"]) == (len(cells), share(cells[~cells["control"]]))
    assert dataset["control_share"] == record["control"]["distant_share"]
    for value in covariate["values"]:
        assert_sides(value, cells[cells[f"covariate_{covariate['name']}"].fillna("(no value)") == value["value"]])
