"""The consortium's own rules. The policy names this file, which makes each function a check on every submission."""


def test_datasets_have_controls(mapqc_result):
    """Every dataset has controls"""
    lacking = [dataset.name for dataset in mapqc_result.datasets if not dataset.control_samples]
    assert not lacking, f"Add controls to {', '.join(lacking)}."


def test_most_cell_types_mix(mapqc_result):
    """Most cell types mix"""
    apart = [group.name for group in mapqc_result.groups if group.status == "set-aside"]
    assert 2 * len(apart) <= len(mapqc_result.groups), f"These do not mix with the atlas: {', '.join(apart)}."
