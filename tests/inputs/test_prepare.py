import gc
import shlex
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from input_cases import (
    APART,
    JOINT,
    as_table,
    assert_clean,
    codes,
    document,
    is_query,
    mapping,
    rebuilt,
    sides,
    source,
    text,
    written,
)

from mapqc_gate import Policy, check
from mapqc_gate.flags import FLAGS, Flags
from mapqc_gate.inputs.prepare import ReferenceCache, load_reference, prepare, prepare_scores, submission_name
from mapqc_gate.inputs.samples import SAMPLE_FIELDS, annotate
from mapqc_gate.io.cells import Labels
from mapqc_gate.io.files import sha256_of
from mapqc_gate.scoring import index_of


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The reference has other names for everything than the query."""
    monkeypatch.chdir(tmp_path)
    query, reference = sides()
    reference.obs = reference.obs.add_prefix("atlas_")
    reference.obsm["X_atlas"] = reference.obsm.pop("X_emb")
    atlas = written(reference, tmp_path / "atlas.h5ad")
    theirs = {key: f"atlas_{name}" for key, name in APART.items()} | {"embedding": "X_atlas", "control": ["healthy"]}
    document(tmp_path / "mapqc-policy.yaml", reference=source("atlas.h5ad", theirs, sha256=sha256_of(atlas)))
    written(query, tmp_path / "data" / "lab.h5ad")
    document(tmp_path / "submissions" / "lab.mapqc.yaml", **source("../data/lab.h5ad"))
    return tmp_path / "submissions" / "lab.mapqc.yaml", tmp_path / "mapqc-policy.yaml"


def test_every_cell_keeps_its_own_labels():
    adata = mapping()[np.random.default_rng(0).permutation(2300)].copy()
    prepared = prepare(adata, **JOINT)
    for cells, rows in ((prepared.mapping.query, is_query(adata)), (prepared.mapping.reference, ~is_query(adata))):
        by_cell, obs = cells.samples.iloc[cells.sample], adata.obs[rows]
        for ours, theirs in {
            "name": "sample",
            "dataset": "dataset",
            "donor": "donor",
            "condition": "condition",
        }.items():
            assert list(by_cell[ours]) == list(obs[theirs])
        assert list(by_cell["control"]) == list(obs["condition"] == "healthy")
        assert list(cells.cell_type) == list(obs["cell_type"])
        np.testing.assert_array_equal(cells.embedding, adata.obsm["X_emb"][rows])
    assert list(prepared.mapping.names) == list(adata.obs_names[prepared.expression.rows])
    assert list(prepared.expression.rows) == list(np.flatnonzero(is_query(adata)))


@given(st.lists(st.tuples(*[st.integers(-1, 2)] * 4), min_size=1, max_size=40))
def test_annotations_are_the_distinct_rows(rows):
    labels = {
        field: Labels(np.int8(column), "abc")
        for field, column in zip(SAMPLE_FIELDS, zip(*rows, strict=True), strict=True)
    }
    annotations = annotate(labels, slice(0, len(rows)))
    assert len(annotations.distinct) == len(set(rows))
    for row, code in zip(rows, annotations.codes, strict=True):
        assert annotations.distinct[code] == (*([*"abc", None][value] for value in row), rows.count(row))


def test_the_input_is_not_changed():
    adata = mapping()
    adata.obsm["X_emb"] += 1000
    obs, embedding = adata.obs.copy(), adata.obsm["X_emb"].copy()
    assert prepare(adata, **JOINT).mapping is not None
    pd.testing.assert_frame_equal(adata.obs, obs)
    np.testing.assert_array_equal(adata.obsm["X_emb"], embedding)


@pytest.mark.parametrize("offset", [1e3, 1e7, 1e11])
def test_one_offset_is_taken_from_both_sides(offset):
    adata = mapping()
    plain = adata.obsm["X_emb"]
    adata.obsm["X_emb"] = plain.astype(float) + offset * np.arange(6)
    adata.obsm["X_emb"][0] = 1  # a stray cell must not hide the offset
    found = prepare(adata, **JOINT).mapping
    moved = np.concatenate([found.reference.embedding, found.query.embedding])[1:] - plain[1:]
    assert np.ptp(moved, axis=0).max() < 2e-4
    backwards = prepare(adata[::-1].copy(), **JOINT).mapping
    np.testing.assert_array_equal(backwards.query.embedding[::-1], found.query.embedding)


def test_all_problems_come_at_once():
    adata = mapping()
    adata.obsm["X_emb"][-1] = np.nan
    adata.obs.loc[adata.obs_names[1500], "dataset"] = None
    prepared = prepare(adata, **JOINT | {"control": "normal", "cell_type": "celltype"})
    expected = ["column-missing", "controls-missing", "coordinates-damaged", "labels-missing", "reference-too-small"]
    assert codes(prepared) == expected
    assert {found.check for found in prepared.findings} == {"data", "reference", "controls-present"}
    assert "Did you mean 'cell_type'" in text(prepared, "column-missing")


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"role": None}, "reference-missing"),
        ({"query_label": None}, "query-not-found"),
        ({"query_label": "q"}, "query-not-found"),
        ({"sample": None}, "column-unnamed"),
        ({"condition": None}, "column-unnamed"),
        ({"role": "type"}, "column-missing"),
        ({"embedding": "X"}, "embedding-missing"),
        ({"embedding_before": "X_pca"}, "embedding-missing"),
    ],
)
def test_one_mistake_gives_one_error(changes, code):
    assert codes(prepare(mapping(), **JOINT | changes)) == [code]


def test_roles_are_never_assumed():
    adata = mapping()
    adata.obs.loc[adata.obs["sample"] == "sample 0", "role"] = "extension"
    assert codes(prepare(adata, **JOINT), "warning") == ["reference-roles"]
    for label in ("other query", "Query_2", "qeury"):
        adata.obs.loc[adata.obs["sample"] == "sample 0", "role"] = label
        assert codes(prepare(adata, **JOINT)) == ["role-unclear"]
    adata.obs.loc[adata.obs["sample"] == "sample 0", "role"] = None
    assert codes(prepare(adata, **JOINT)) == ["labels-missing"]


def test_doubtful_input_gets_warnings():
    adata = mapping()
    adata.obs.loc[adata.obs_names[-5:], "donor"] = "a second donor"
    largest = adata.obs["sample"][1500:].value_counts().idxmax()
    adata.obsm["X_emb"][np.argmax(adata.obs["sample"] == largest)] = adata.obsm["X_emb"][0]
    prepared = prepare(adata, **JOINT | {"control": ["healthy", "helthy"]})
    assert codes(prepared, "warning") == ["cells-coincide", "control-label-unused", "sample-pooled"]
    assert prepared.mapping.query.samples.set_index("name")["donor"]["sample 16"] == "donor 16"


def test_recurring_ids_get_their_dataset():
    adata = mapping()
    renamed = adata.obs["sample"] == "sample 10"
    adata.obs.loc[renamed, ["dataset", "sample", "donor"]] = ["other", "sample 9", "donor 9"]
    samples = prepare(adata, **JOINT).mapping.query.samples
    assert {"sample 9 (new study)", "sample 9 (other)", "sample 11"} < set(samples["name"])
    assert samples["donor"].is_unique
    assert list(prepare(adata, **JOINT | {"donor": None}).mapping.query.samples["donor"]) == [None] * 8


def test_unknown_cell_types_are_missing():
    adata = mapping()
    adata.obs.loc[adata.obs_names[-4:], "cell_type"] = ["Unknown", "nan", "", None]
    types = prepare(adata, **JOINT).mapping.query.cell_type
    assert list(types.categories) == ["type 0", "type 1", "type 2"]
    assert types.isna().sum() == 4
    adata.obs.loc[is_query(adata), "cell_type"] = "Unknown"
    assert prepare(adata, **JOINT).mapping.query.cell_type is None


def test_flags_may_name_an_optional_column_that_one_side_lacks():
    query, reference = sides()
    del query.obs["cell_type"], reference.obs["donor"]
    found = prepare(query, reference=reference, **APART).mapping
    assert found.query.cell_type is None
    assert found.reference.cell_type is not None
    del reference.obs["cell_type"]
    assert codes(prepare(query, reference=reference, **APART)) == ["column-missing"]


def test_a_umap_counts_only_if_it_holds_both_sides():
    adata = mapping()
    adata.obsm["X_umap"] = adata.obsm["X_emb"][:, :2].copy()
    np.testing.assert_array_equal(prepare(adata, **JOINT).mapping.query.umap, adata.obsm["X_umap"][1500:])
    adata.obsm["X_umap"][1500:] = np.nan
    assert prepare(adata, **JOINT).mapping.reference.umap is None


def test_the_earlier_embedding_needs_only_the_querys_rows():
    adata = mapping()
    adata.obsm["X_pca"] = np.where(is_query(adata)[:, None], adata.obsm["X_emb"][:, :4], np.nan)
    before = prepare(adata, embedding_before="X_pca", **JOINT).mapping.before
    np.testing.assert_array_equal(before, adata.obsm["X_emb"][1500:, :4])


def test_the_content_checksum_follows_coordinates_and_labels():
    def checksum(change=lambda adata: None, **flags):
        adata = mapping()
        change(adata)
        return prepare(adata, **JOINT | flags).provenance.query.content_sha256

    def nudge(adata):
        adata.obsm["X_emb"][-1, -1] = np.nextafter(adata.obsm["X_emb"][-1, -1], np.float32(99))

    def swap_samples(adata):
        adata.obsm["X_emb"][[1500, -1]] = adata.obsm["X_emb"][[-1, 1500]]

    others = [checksum(control=["healthy", "disease"]), checksum(cell_type=None)]
    assert len({checksum(), checksum(nudge), checksum(swap_samples), *others}) == 5


def test_each_side_has_its_own_names(repository):
    manifest, policy = repository
    prepared = prepare(manifest, policy=policy)
    assert_clean(prepared)
    assert prepared.findings == ()
    assert prepared.provenance.reference.sha256 == sha256_of(policy.with_name("atlas.h5ad"))
    assert prepared.provenance.policy_sha256 == sha256_of(policy)
    assert prepared.provenance.command == "mapqc-gate check submissions/lab.mapqc.yaml --policy mapqc-policy.yaml"
    assert str(policy.parent) not in prepared.provenance.model_dump_json()
    assert_clean(prepare("data/lab.h5ad", policy=policy, **APART))


def test_a_changed_reference_is_refused(repository):
    manifest, policy = repository
    assert prepare(manifest, policy=policy).mapping is not None
    with policy.with_name("atlas.h5ad").open("ab") as file:
        file.write(b"\0")
    (found,) = prepare(manifest, policy=policy).findings
    assert (found.code, found.check, found.key) == ("checksum-mismatch", "reference", None)


def test_a_reference_file_is_loaded_once(repository):
    manifest, policy = repository
    other = document(
        manifest.with_name("b.mapqc.yaml"), **source("../data/lab.h5ad", control=["disease"], case=["healthy"])
    )
    cache = ReferenceCache()
    first = prepare(manifest, policy=policy, cache=cache).mapping.reference
    assert prepare(other, policy=policy, seed=3, cache=cache).mapping.reference is first
    stricter = policy.with_name("stricter.yaml")
    stricter.write_text(policy.read_text() + "scoring: {min_cells: 12}\n")
    assert prepare(manifest, policy=stricter, cache=cache).mapping.reference is not first


def test_no_reference_outlives_a_check(repository, monkeypatch):
    manifest, policy = repository
    loaded = []

    def noting(reference, threads):
        index = index_of(reference, threads)
        loaded.extend(map(weakref.ref, (reference, reference.embedding, index)))
        return index

    monkeypatch.setattr("mapqc_gate.scoring.index_of", noting)
    gc.disable()  # a cycle would hold the memory until some later collection
    try:
        result = check(manifest, policy=policy)
        assert {each() is None for each in loaded} == {True}
    finally:
        gc.enable()
    assert result.cells["mapqc_score"].notna().any()


def test_a_rewritten_reference_is_loaded_again(tmp_path):
    (query, reference), cache = sides(), ReferenceCache()
    for name in ("atlas.h5ad", "atlas.zarr"):
        for cells in (1500, 1400):
            path = written(reference[:cells], tmp_path / name)
            assert len(prepare(query, reference=path, cache=cache, **APART).mapping.reference) == cells


def test_the_keywords_are_those_of_the_table_of_flags():
    assert set(Flags.__annotations__) == set(FLAGS)


def test_the_reference_alone_reports_what_it_lacks():
    assert codes(load_reference()) == ["reference-missing"]
    assert codes(load_reference(sides()[1], **APART | {"donor": "patient"})) == ["column-missing"]
    assert len(load_reference(mapping(), **JOINT).cells) == 1500


def test_flags_override_and_are_recorded(repository):
    manifest, policy = repository
    prepared = prepare(manifest, policy=policy, reference="atlas.h5ad", seed=4, control=["healthy", "-it's"])
    assert prepared.provenance.overrides == ("--seed", "--control", "--reference")
    assert prepared.policy.scoring.seed == 4
    assert prepared.provenance.reference.sha256 is None
    words = shlex.split(prepared.provenance.command)
    assert words[-5:] == ["--control", "healthy", "--control=-it's", "--seed", "4"]
    assert prepare(manifest, policy=policy, sample="sample").provenance.overrides == ()


def test_a_finding_points_at_the_manifests_line(repository):
    manifest, policy = repository
    manifest.write_text(manifest.read_text().replace("sample: sample", "sample: smple"))
    (found,) = prepare(manifest, policy=policy).findings
    assert found.key == "columns.sample"
    assert manifest.read_text().splitlines()[found.line - 1] == "  sample: smple"
    (found,) = prepare(manifest, policy=policy, sample="other").findings
    assert (found.key, found.line) == (None, None)


def test_a_policy_without_a_reference_is_noted(tmp_path):
    prepared = prepare(mapping(), policy=document(tmp_path / "mapqc-policy.yaml"), **JOINT)
    assert codes(prepared, "warning") == ["reference-unpinned"]


def test_a_manifest_never_brings_its_own_baseline_to_a_policy(tmp_path):
    written(mapping(), tmp_path / "joint.h5ad")
    manifest = document(tmp_path / "lab.mapqc.yaml", **source("joint.h5ad", JOINT))
    assert codes(prepare(manifest)) == []
    assert codes(prepare(manifest, policy=document(tmp_path / "mapqc-policy.yaml"))) == ["reference-missing"]


def test_a_policy_objects_paths_start_from_the_root(tmp_path):
    query, reference = sides()
    pinned = source("atlas.h5ad", sha256=sha256_of(written(reference, tmp_path / "atlas.h5ad")))
    assert_clean(prepare(query, policy=Policy(version=1, reference=pinned), root=tmp_path, **APART))


@pytest.mark.parametrize(
    "call", [{"smaple": "a"}, {"sample": 3}, {"control": [None]}, {"seed": "1"}, {"policy": 3}, {"reference": 3}]
)
def test_only_a_wrong_call_raises(call):
    with pytest.raises(TypeError, match=next(iter(call))):
        prepare(mapping(), **JOINT | call)


@pytest.mark.parametrize(
    ("path", "name"), [("a/lab.v2.mapqc.yaml", "lab.v2"), ("lab.zarr.zip", "lab"), ("lab.CSV.gz", "lab"), ("x", "x")]
)
def test_names(path, name):
    assert submission_name(path) == name


def test_names_that_are_not_unicode_still_give_a_result():
    prepared = prepare("caf\udce9.h5ad", policy="\udce9.yaml", **JOINT | {"control": "\udce9", "sample": "\udce9"})
    assert "caf" in prepared.provenance.model_dump_json()
    assert submission_name("...mapqc.yaml") != ".."


def test_scoring_needs_no_condition_and_copies_nothing():
    adata = mapping()
    adata.obs.loc[adata.obs["sample"] == "sample 0", "condition"] = "COPD"
    flags = {key: JOINT[key] for key in ("embedding", "role", "query_label", "sample")}
    found = prepare_scores(adata, {"exclude_same_dataset": False}, **flags).mapping
    assert len(found.reference) == 1500
    assert np.shares_memory(found.query.embedding, adata.obsm["X_emb"])
    assert len(prepare_scores(adata, {}, **JOINT).mapping.reference) < 1500
    with pytest.raises(ValueError, match=r"(?s)\[embedding-missing\].*No dataset column.*\[column-unnamed\]"):
        prepare_scores(adata, {}, **flags | {"embedding": "X_latent"})


def test_a_table_is_read_without_the_slow_imports(tmp_path):
    path = tmp_path / "a.csv"
    as_table(mapping()).to_csv(path)
    code = (
        f"import sys; from mapqc_gate.inputs.prepare import prepare; assert prepare({str(path)!r}, **{JOINT}).mapping\n"
        "print(sorted({'anndata', 'scipy', 'yaml', 'zarr'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_float64_file_is_never_held_whole(tmp_path):
    obs = mapping().obs.astype("category").iloc[np.tile(np.arange(2300), 20)].reset_index(drop=True).rename(index=str)
    embedding = np.random.default_rng(0).normal(1e6, 1, (len(obs), 400))
    path = written(rebuilt(obs, embedding), tmp_path / "a.h5ad")
    tracemalloc.start()
    prepared = prepare(path, **JOINT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert prepared.mapping is not None
    assert peak < embedding.nbytes
