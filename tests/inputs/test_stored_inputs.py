"""Files as version 1 wrote them must open in every later release. Never rewrite the fixtures."""

from pathlib import Path

import anndata
import numpy as np
from input_cases import codes

from mapqc_gate.inputs.prepare import prepare

STORED = Path(__file__).parents[1] / "stored" / "v1" / "inputs"


def test_a_version_1_manifest_policy_and_packed_files_open():
    prepared = prepare(STORED / "lab.mapqc.yaml", policy=STORED / "mapqc-policy.yaml")
    assert codes(prepared) == codes(prepared, "warning") == []
    assert (prepared.name, prepared.title) == ("lab", "A simulated query")
    assert (prepared.policy.scoring.metric, prepared.policy.limits.case_excess) == ("mean", 0.3)
    mapping = prepared.mapping
    assert (len(mapping.reference), mapping.before.shape) == (150, (80, 3))
    assert list(mapping.query.samples["donor"]) == ["donor 6", "donor 7", "donor 8", "donor 9"]
    np.testing.assert_array_equal(mapping.query.embedding, anndata.read_h5ad(STORED / "joint.h5ad").obsm["X_emb"][150:])


def test_a_stored_waiver_still_matches_its_query():
    prepared = prepare(STORED / "lab.mapqc.yaml", policy=STORED / "mapqc-policy.yaml")
    assert prepared.provenance.query.content_sha256 == prepared.policy.waivers[0].sha256
