import pytest

import mapqc_gate
from mapqc_gate.simulate import COLUMNS
from mapqc_gate.testing import assert_passes


def test_returns_the_result_of_a_pass(good_mapping):
    result = assert_passes(good_mapping, **COLUMNS)
    assert result.verdict == "pass"
    assert assert_passes(result) is result
    with pytest.raises(TypeError, match="policy"):
        assert_passes(result, policy="stricter.yaml")


@pytest.mark.parametrize("verdict", ["under-integrated", "over-integrated", "inconclusive", "invalid"])
def test_any_other_verdict_raises_with_its_fix(consortium, verdict):
    consortium.submit("lab", verdict)
    result = mapqc_gate.check(
        consortium.folder / "submissions/lab.mapqc.yaml", policy=consortium.folder / "mapqc-policy.yaml"
    )
    with pytest.raises(AssertionError, match=f"(?s)^Submission lab is {verdict}: .*\n  Fix: "):
        assert_passes(result)
