import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mapqc_gate
from mapqc_gate.calibration import trials
from mapqc_gate.calibration.composition import Atlas
from mapqc_gate.cli import main
from mapqc_gate.inputs.prepare import load_reference
from mapqc_gate.io.documents import read_policy
from mapqc_gate.models.audit import Audit
from mapqc_gate.simulate import COLUMNS

KEYS = {"sample": "sample", "dataset": "dataset", "cell_type": "cell_type"}
FLAGS = ["--embedding=X_emb", *(f"--{key.replace('_', '-')}={value}" for key, value in KEYS.items())]
POLICY = {"version": 1, "scoring": {"n_neighborhoods": 40}}
QUICK = {"policy": POLICY, "plant_shifts": False, "threads": 1}
HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def atlas(small_scenario):
    joint = replace(small_scenario, reference_cells=2400, unevenness=0.1, study_effect=0.5).build()
    return joint[joint.obs["role"] == "reference"].copy()


@pytest.fixture(scope="module")
def audited(atlas):
    """The atlas with a type that one dataset has moved, a type of one dataset, and a type of two donors."""
    flawed, obs = atlas.copy(), atlas.obs.astype({"cell_type": str})
    flawed.obsm["X_emb"][(obs["dataset"] == "study 1") & (obs["cell_type"] == "type 0"), 0] += 6
    obs.loc[(obs["dataset"] == "study 2") & (obs["cell_type"] == "type 1"), "cell_type"] = HOSTILE
    obs.loc[obs["sample"].isin(["sample 0", "sample 3"]) & (obs["cell_type"] == "type 2"), "cell_type"] = "of two"
    obs.loc[obs.index[::100], "cell_type"] = None
    flawed.obs = obs
    return flawed, mapqc_gate.calibrate(flawed, embedding="X_emb", **KEYS, policy=POLICY, threads=1)


@pytest.fixture
def quick_cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(trials, "SIZES", (0, 8))
    monkeypatch.setattr(trials, "TRIALS", 1)
    Path("quick.yaml").write_text(json.dumps(POLICY))
    return lambda *arguments: main(["calibrate", *map(str, arguments), *FLAGS, "--policy=quick.yaml", "--threads=1"])


def with_study_effects(atlas, size):
    return atlas.obsm["X_emb"] + size * np.eye(10, dtype=np.float32)[atlas.obs["dataset"].cat.codes]


def test_the_cells_are_counted_by_dataset_and_type(audited):
    flawed, calibration = audited
    counts = flawed.obs.fillna({"cell_type": "(no label)"}).value_counts(["dataset", "cell_type"])
    found = calibration.by_dataset_and_type.set_index(["dataset", "cell_type"])["cells"]
    assert found.to_dict() == counts[counts > 0].to_dict()


def test_a_type_that_one_dataset_has_moved_is_located(audited):
    _, calibration = audited
    table = calibration.by_dataset_and_type.set_index(["dataset", "cell_type"])
    moved, others = table["offset"].nlargest(2)
    assert moved == pytest.approx(6, abs=1)
    assert others < 2  # donors and studies differ by about 1
    assert table["offset"].idxmax() == ("study 1", "type 0")
    assert table.loc[("study 1", "type 0"), "distant_share"] > 0.8
    assert calibration.worst[0] == "study 1"
    assert "'type 0'" in calibration.by_dataset.loc["study 1", "note"]


def test_thin_types_are_named_with_the_reason(audited):
    thin = audited[1].by_cell_type["thin"].dropna()
    assert set(thin.index) == {HOSTILE, "of two"}
    assert "one dataset" in thin[HOSTILE]
    assert thin["of two"].startswith("2 donors")


def test_check_agrees_with_the_planted_shifts(audited):
    flawed, calibration = audited
    cells = load_reference(flawed, embedding="X_emb", **KEYS).cells
    chosen, shift = trials.draw_trials(Atlas.of(cells, calibration.audit.scoring, 1), calibration.worst)[0]
    along = pd.Series(flawed.obsm["X_emb"] @ shift / np.linalg.norm(shift), flawed.obs.index)
    groups = along.groupby([flawed.obs["sample"], flawed.obs["cell_type"]], observed=True)
    spread = np.sqrt(((along - groups.transform("mean")) ** 2).sum() / (groups.size() - 1).sum())
    assert np.linalg.norm(shift) == pytest.approx(spread, rel=1e-3)

    planted = calibration.by_shift.query("trial == 1").set_index("size")
    rejected_from = planted.index[planted["outcome"] == "under-integrated"][0]
    held_out = flawed.obs["sample"].isin(cells.samples["name"][chosen]).to_numpy()
    policy = POLICY | {"limits": {"control_share": calibration.limit}}
    for size, verdict in [(0, "pass"), (rejected_from, "under-integrated")]:
        joint = flawed.copy()
        joint.obs["role"] = np.where(held_out, "query", "reference")
        joint.obs["dataset"] = np.where(held_out, "new", joint.obs["dataset"])
        joint.obsm["X_emb"][held_out] += (size * shift).astype(np.float32)
        result = mapqc_gate.check(joint, **COLUMNS, policy=policy, threads=1)
        assert result.verdict == planted.loc[size, "outcome"] == verdict
        assert result.control.distant_share == pytest.approx(planted.loc[size, "distant_share"], abs=0.01)
    sensitivity = calibration.audit.integrations[0].sensitivity
    assert 0.5 < sensitivity.fails_from <= sensitivity.rejected_from <= 4
    assert 0.5 < calibration.by_cell_type.loc["type 3", "set_aside_from"] <= 4


@pytest.mark.parametrize(
    ("sizes", "enough"), [([1, 3, 2], 2), ([1, 3], 3), ([1, 1, np.inf], 1), ([1, np.inf, np.inf], None), ([], None)]
)
def test_a_size_must_be_enough_in_most_trials(sizes, enough):
    assert trials.in_most(sizes) == enough


def test_the_files_are_whole_and_labels_stay_text(audited, tmp_path):
    calibration = audited[1]
    calibration.save_report(tmp_path)
    calibration.save_report(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "audit.json"}
    stored, page = (tmp_path / "audit.json").read_text(), (tmp_path / "report.html").read_text()
    assert json.loads(stored, parse_constant=pytest.fail)["version"] == 1
    assert Audit.model_validate_json(stored) == calibration.audit
    assert HOSTILE not in page
    assert "&lt;script&gt;alert(1)" in page


@pytest.mark.parametrize("name", ["report.html", "audit.json", "result.json", "edited", "a result's page"])
def test_no_other_file_is_replaced(name, audited, quick_cli, demo_folder):
    folder = Path("audit")
    audited[1].save_report(folder)
    if name == "edited":
        (folder / "report.html").write_text((folder / "report.html").read_text().replace("Atlas", "Our atlas"))
    elif name == "a result's page":
        shutil.copy(next(demo_folder.rglob("report.html")), folder)
    else:
        (folder / name).write_text('{"version": 1}')
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert quick_cli(demo_folder / "reference.h5ad", "--report", folder, "--force") == 2
    with pytest.raises(ValueError, match="folder"):
        audited[1].save_report(folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert not Path("mapqc-policy.yaml").exists()


def test_a_check_does_not_replace_an_audit(audited, tmp_path):
    audited[1].save_report(tmp_path)
    with pytest.raises(FileExistsError):
        mapqc_gate.check(tmp_path / "absent.h5ad").save(tmp_path)


@pytest.mark.parametrize(
    ("flaw", "status", "said"),
    [
        ("study effects", "under-integrated", "much further apart"),
        ("two datasets", "under-integrated", "much further apart"),
        ("one donor each", "under-integrated", "SD from the same cell type"),
        ("two camps", "under-integrated", "SD from the same cell type"),
        ("noise", "over-integrated", "mixed up"),
    ],
)
def test_a_useless_atlas_is_refused(flaw, status, said, atlas, tmp_path):
    flawed = atlas.copy()
    flawed.obsm["X_emb"] = with_study_effects(atlas, 5)
    if flaw == "two datasets":
        flawed = flawed[flawed.obs["dataset"].isin(["study 0", "study 1"])].copy()
    elif flaw == "one donor each":
        flawed = flawed[flawed.obs["sample"].isin([f"sample {number}" for number in range(4)])].copy()
    elif flaw == "two camps":
        flawed.obsm["X_emb"] = atlas.obsm["X_emb"] + 20 * (atlas.obs["dataset"].cat.codes.to_numpy() % 2)[:, None]
    elif flaw == "noise":
        flawed.obsm["X_emb"] = np.random.default_rng(0).normal(size=(len(atlas), 10))
    calibration = mapqc_gate.calibrate(flawed, embedding="X_emb", **KEYS, **QUICK)
    assert (calibration.refused, calibration.policy, calibration.best) == (True, None, None)
    assert calibration.by_integration.loc["X_emb", "status"] == status
    with pytest.raises(ValueError, match=said):
        calibration.save(tmp_path / "policy.yaml")


def test_a_refusal_leaves_the_policy_and_writes_the_audit(atlas, quick_cli, capsys):
    raw = atlas.copy()
    raw.obsm["X_emb"] = with_study_effects(atlas, 5)
    raw.write_h5ad("raw.h5ad")
    Path("mapqc-policy.yaml").write_text("version: 1")
    assert quick_cli(Path("raw.h5ad").absolute(), "--report=audit", "--force", "--json") == 1
    assert Path("mapqc-policy.yaml").read_text() == "version: 1"
    stored = Path("audit/audit.json").read_text()
    assert json.loads(capsys.readouterr().out) == json.loads(stored)
    assert json.loads(stored)["outcome"] == "refused"
    page = Path("audit/report.html").read_text()
    assert "The atlas is not integrated" in page
    assert str(Path.cwd()) not in stored + page


@pytest.mark.parametrize("labels", ["cell_type", None])
def test_mixing_alone_does_not_make_an_integration_best(labels, atlas, monkeypatch):
    monkeypatch.setattr(trials, "hold_out", lambda *_: trials.DatasetTrial(""))  # slow, and no part of the ranking
    several, types = atlas.copy(), atlas.obs["cell_type"].to_numpy()
    good, rng = with_study_effects(atlas, 0.7), np.random.default_rng(0)
    merged = atlas.obsm["X_emb"].copy()
    merged[types == "type 1"] += merged[types == "type 0"].mean(axis=0) - merged[types == "type 1"].mean(axis=0)
    several.obsm = {
        "noise": rng.normal(size=(len(atlas), 6)),
        "shuffled": rng.permutation(good),
        "merged": merged,
        "raw": with_study_effects(atlas, 5),
        "fair": with_study_effects(atlas, 1.4),
        "good": good,
    }
    calibration = mapqc_gate.calibrate(several, embeddings=list(several.obsm), **KEYS | {"cell_type": labels}, **QUICK)
    table = calibration.by_integration
    assert calibration.best == "good"
    assert list(table.index[:3]) == ["good", "fair", "raw"]
    assert list(table["status"]) == ["integrated"] * 2 + ["under-integrated"] + ["over-integrated"] * 3
    assert (table["between_datasets"].iloc[3:] < table["between_datasets"].iloc[0]).all()


def test_files_with_other_cells_are_not_compared(atlas):
    with pytest.raises(ValueError, match="differ in their cells"):
        mapqc_gate.calibrate([atlas, atlas[::-1].copy()], embedding="X_emb", **KEYS, **QUICK)


def test_one_study_is_audited_beside_a_policy_that_stays(atlas, quick_cli):
    one = atlas.copy()
    one.obs["dataset"] = "ours"
    one.write_h5ad("one.h5ad")
    Path("mapqc-policy.yaml").write_text("version: 1")
    assert quick_cli("one.h5ad", "--report=audit") == 3
    assert Path("mapqc-policy.yaml").read_text() == "version: 1"
    (found,) = Audit.model_validate_json(Path("audit/audit.json").read_text()).integrations
    assert (found.status, found.sensitivity.rejected_from) == ("untested", 8)
    assert not any(each.thin for each in found.cell_types)


def test_a_dataset_that_is_most_of_the_atlas_is_not_to_be_left_out(atlas):
    lopsided = atlas.copy()
    lopsided.obs["dataset"] = atlas.obs["dataset"].astype(str).replace("study 1", "study 0")
    lopsided.obsm["X_emb"][lopsided.obs["dataset"] == "study 0", 0] += 1.6
    calibration = mapqc_gate.calibrate(lopsided, embedding="X_emb", **KEYS, **QUICK)
    assert calibration.worst == ("study 0",)
    assert [step[:14] for step in calibration.audit.advice] == ["Keep 'study 0'"]


def test_a_real_raw_atlas_is_refused(real_dir, quick_cli):
    assert quick_cli(real_dir / "adt-atlas-raw.h5ad", "--donor=donor") == 1
    assert not Path("mapqc-policy.yaml").exists()


def test_its_integrated_form_is_chosen_and_its_worst_datasets_are_named(real_dir, quick_cli, capsys):
    files = [real_dir / f"adt-atlas-{name}.h5ad" for name in ("raw", "harmony")]
    assert quick_cli(*files, "--donor=donor", "--report=audit") == 0
    policy = read_policy("mapqc-policy.yaml")
    assert Path(policy.reference.data).name == "adt-atlas-harmony.h5ad"
    assert policy.limits.control_share <= 0.15
    harmony, raw = Audit.model_validate_json(Path("audit/audit.json").read_text()).integrations
    assert (harmony.status, raw.status) == ("integrated", "under-integrated")
    # As queries of the other nine studies, these two stay visible to a vote of neighbors after correction.
    assert harmony.worst[0] == "triana_2021"
    assert "hao_2020" in harmony.worst
    assert "triana_2021" in capsys.readouterr().out
