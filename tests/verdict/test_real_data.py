"""A quick slice of `python -m benchmarks.verdicts`."""

import pandas as pd
import pytest

from benchmarks.verdicts import damage, deals, lung, mappings, wrong
from benchmarks.verdicts.runs import check, outcome


def function_name(value):
    return getattr(value, "__name__", None)


@pytest.mark.usefixtures("real_dir")
@pytest.mark.parametrize(
    "name",
    [
        "bcr-symphony",
        "adt-dealt",
        "ra-harmony-sham",
        "bcr-symphony-by-sample",
        "krieg-29on23-symphony",
        "adt-hao-symphony",
        "adt-triana-unintegrated-atlas",
    ],
)
def test_a_real_mapping_gets_a_right_verdict(name):
    seen = outcome(check(mappings.read(name)))
    assert mappings.is_right(name, seen), seen


@pytest.mark.usefixtures("real_dir")
def test_random_deals_of_real_donors_are_not_rejected_and_show_no_disease():
    seen = pd.DataFrame(outcome(check(deals.random_deal(seed)[1])) for seed in range(9))  # one from each pool
    assert seen["verdict"].isin(["pass", "inconclusive"]).all(), seen
    assert not seen["claimed"].any(), seen
    assert seen["controls_pass"].sum() >= 6, seen


@pytest.mark.usefixtures("lung_path")
@pytest.mark.parametrize("labels", ["leiden", None])
def test_the_lung_mapping_passes_whatever_its_labels(labels):
    assert lung.whole(0, labels, "donor")["verdict"] == "pass"


@pytest.mark.usefixtures("lung_path")
def test_the_lung_mapping_passes_thinned_to_a_fifth():
    assert lung.thinned(0, ["query"])["verdict"] == "pass"


@pytest.mark.usefixtures("lung_path")
@pytest.mark.parametrize("name", ["less IPF3", "only `All` samples"])
def test_the_lung_mapping_is_not_rejected_for_having_less_data(name):
    assert lung.reduced(0, name, dict(lung.reductions())[name])["verdict"] in ("pass", "inconclusive")


@pytest.mark.usefixtures("lung_path")
@pytest.mark.parametrize("harm", [damage.cases_recentered, lung.small_type_shifted], ids=function_name)
def test_damage_to_the_lung_mapping_is_found(harm):
    seen = lung.harmed(0, harm, before=False)
    assert seen["right"], seen


@pytest.mark.usefixtures("real_dir")
@pytest.mark.parametrize("harm", wrong.RIGHT, ids=function_name)
def test_a_wrong_mapping_gets_a_right_verdict(harm):
    seen = wrong.judged(0, "kotliarov", harm, before=True)
    assert seen["right"], seen


@pytest.mark.usefixtures("real_dir")
@pytest.mark.parametrize("seed", [36, 96])
def test_a_mapping_that_only_rotates_the_query_loses_nothing(seed):
    """Two donors a condition, whose chance differences are easily lost by measuring them in another way."""
    result = check(deals.random_deal(seed)[1], seed=seed)
    assert result.verdict == "pass"
    assert result.case.labels[0].kept == pytest.approx(1, abs=0.01)


@pytest.mark.usefixtures("real_dir")
def test_a_lucky_first_round_does_not_pass_controls_just_over_the_limit():
    """Their share is about 18%, and 11% on this seed's first 300 neighborhoods."""
    assert not outcome(check(mappings.read("adt-kotliarov-symphony"), seed=6_000_000))["controls_pass"]
