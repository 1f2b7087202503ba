import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import mapqc_gate
from mapqc_gate.calibration.policies import CEILING, FLOOR, control_limit
from mapqc_gate.cli import main
from mapqc_gate.io.documents import read_policy
from mapqc_gate.simulate import COLUMNS

KEYS = {"embedding": "X_emb", "sample": "sample", "dataset": "dataset"}
QUICK = {"plant_shifts": False, "policy": mapqc_gate.Policy(version=1, scoring={"n_neighborhoods": 100})}
FLAGS = [f"--{key}={value}" for key, value in KEYS.items()]
ODD_NAME = "study 4\nlimits: {control_share: 1} #"


@pytest.fixture(scope="module")
def atlas(small_scenario):
    joint = replace(small_scenario, reference_cells=5000, datasets=5, reference_samples=25, study_effect=0.5).build()
    return joint[joint.obs["role"] == "reference"].copy()


@pytest.mark.parametrize(
    ("shares", "limit"),
    [
        ([0.02, 0.03, 0.07], 0.13),
        ([0.02, 0.03, 0.07, 0.14], 0.13),
        ([0.02, 0.03, 0.07, 0.9, 1], 0.13),
        ([0, 0, 0], FLOOR),
        ([0.12, 0.14, 0.15], 0.15),
        ([0.16, 0.18, 0.19], None),
        ([0.02, 0.05], None),
        ([0.02, 0.05, 0.9], None),
        ([0.02, 0.05, 0.07, 0.5, 0.6, 0.7], None),
    ],
)
def test_the_limit(shares, limit):
    assert control_limit(shares) == limit


@given(st.lists(st.floats(0, CEILING), min_size=3), st.floats(0, 1))
def test_one_dataset_cannot_set_the_limit(shares, extra):
    limit = control_limit([*shares, extra])
    assert FLOOR <= limit <= control_limit([*shares, max(shares)])
    if extra > CEILING:
        assert limit == control_limit(shares)


def test_a_held_out_dataset_gets_the_share_that_check_gives_it(atlas):
    calibration = mapqc_gate.calibrate(atlas, **KEYS, cell_type="cell_type", **QUICK, seed=3)
    assert [each.name for each in calibration.datasets] == [f"study {number}" for number in range(5)]

    joint = atlas.copy()
    joint.obs["role"] = np.where(joint.obs["dataset"] == "study 1", "query", "reference")
    result = mapqc_gate.check(joint, **COLUMNS, policy=QUICK["policy"], seed=3)
    assert calibration.datasets[1].distant_share == pytest.approx(result.control.distant_share, abs=0.002)
    assert calibration.datasets[1].cells == len(result.cells)
    with pytest.raises(ValueError, match="can pin only a file"):
        calibration.save("mapqc-policy.yaml")


def test_a_badly_integrated_dataset_is_named_and_does_not_loosen_the_limit(atlas, tmp_path):
    damaged = atlas.copy()
    damaged.obsm["X_emb"][damaged.obs["dataset"] == "study 4"] += 1.5
    damaged.obs["dataset"] = damaged.obs["dataset"].cat.rename_categories({"study 4": ODD_NAME})
    damaged.write_h5ad(tmp_path / "atlas.h5ad")
    calibration = mapqc_gate.calibrate(tmp_path / "atlas.h5ad", **KEYS, **QUICK)

    assert ODD_NAME in calibration.outliers
    assert calibration.datasets[4].distant_share > 0.5
    assert calibration.calibrated
    assert calibration.limit == control_limit([each.distant_share for each in calibration.datasets[:4]]) <= CEILING
    calibration.save(tmp_path / "mapqc-policy.yaml")
    assert read_policy(tmp_path / "mapqc-policy.yaml").limits.control_share == calibration.limit
    with pytest.raises(FileExistsError):
        calibration.save(tmp_path / "mapqc-policy.yaml")


def test_a_dataset_too_small_to_score_does_not_count(atlas):
    rows = (atlas.obs["dataset"] != "study 4") | (atlas.obs.groupby("sample", observed=True).cumcount() < 4)
    calibration = mapqc_gate.calibrate(atlas[rows].copy(), **KEYS, **QUICK)
    tiny = calibration.datasets[4]
    assert (tiny.status, tiny.cells, tiny.distant_share) == ("not measured", 20, None)
    assert "the 4 datasets" in calibration.summary


def test_two_datasets_cannot_be_held_out_and_the_limit_stays(atlas, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    atlas[atlas.obs["dataset"].isin(["study 0", "study 1"])].copy().write_h5ad("atlas.h5ad")
    assert main(["calibrate", "atlas.h5ad", *FLAGS]) == 3
    assert capsys.readouterr().out.count("Too little would remain") == 2
    policy = read_policy("mapqc-policy.yaml")
    assert (policy.limits.control_share, policy.reference.data) == (0.15, "atlas.h5ad")


def test_the_policy_keeps_its_other_settings_and_works_from_another_folder(demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo_folder, tmp_path / "demo"))
    settings = {
        "consortium": {"name": "Zellen: #1", "templates": "look"},
        "allowed_hosts": ["data.example.org"],
        "scoring": {"seed": 5, "n_neighborhoods": 200},
        "limits": {"control_share": 0.9, "case_excess": 0.3},
        "case_test": "advisory",
        "require": {"cells_per_sample": 10},
        "rules": "own.py",
        "waivers": [{"submission": "007", "check": "coverage", "reason": "no"}],
    }
    path = Path("mapqc-policy.yaml")
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings))
    Path("look").mkdir()
    Path("own.py").write_text("def test_has_name(mapqc_result):\n    assert mapqc_result.name\n")
    before = read_policy(path)

    assert main(["calibrate", "--policy", str(path), "--out", "new/policy.yaml", "--seed", "1"]) == 0
    after = read_policy("new/policy.yaml")
    assert after.limits.control_share <= CEILING
    expected = before.model_dump()
    expected["limits"]["control_share"] = after.limits.control_share
    expected["reference"]["data"], expected["consortium"]["templates"] = "../reference.h5ad", "../look"
    expected["rules"] = "../own.py"
    assert after.model_dump() == expected
    assert main(["check", "submissions/lab-b.mapqc.yaml", "--policy", "new/policy.yaml"]) == 1

    assert main(["calibrate", "reference.h5ad", "--force"]) == 0
    assert read_policy(path).waivers == before.waivers


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["atlas.h5ad"], "--force"),
        (["atlas.h5ad", "--out", "atlas.h5ad", "--force"], "--out names the policy"),
        ([".", "--force"], "can pin only a file"),
        (["--force"], "No reference is given"),
        (["atlas.h5ad", "--force"], "'atlas.h5ad' is"),
    ],
)
def test_a_refusal_changes_nothing(arguments, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("atlas.h5ad", "mapqc-policy.yaml"):
        Path(name).write_text("version: 1")
    assert main(["calibrate", *arguments]) == 2
    assert said in "".join(capsys.readouterr())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["version: 1"] * 2
