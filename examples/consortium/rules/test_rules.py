"""The consortium's own rules. A test that takes `mapqc_result` runs once for each submission."""


def test_controls_come_from_three_donors(mapqc_result):
    donors = {(sample.dataset, sample.donor) for sample in mapqc_result.samples if sample.control and sample.donor}
    assert len(donors) >= 3, "Add control samples, or name the donor column in the manifest."


def test_submission_has_a_title(mapqc_result):
    assert mapqc_result.title, "Add a title to the manifest."
