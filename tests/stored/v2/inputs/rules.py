def test_has_a_title(mapqc_result):
    assert mapqc_result.title, "Add a title."
