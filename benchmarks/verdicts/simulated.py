"""Clear cases on the lifelike simulator, whose right verdicts follow from its settings alone.

A case is clear if it has 4 or more donors a condition and 9 or more in the reference; if a good query's study effect
is at most 0.8 of a reference study's; and if an effect is 4 to 6 times as long as a reference donor's distance from
the truth, and as a cell's noise. A disease has 40 cells in an average case sample, or lies in the most common type.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from benchmarks.speed.bench import header, row
from benchmarks.verdicts import damage
from benchmarks.verdicts.runs import (
    INCONCLUSIVE,
    OVER,
    PASS,
    REJECTED,
    UNDER,
    check,
    count,
    each,
    either,
    goal,
    outcome,
    rate,
)
from mapqc_gate.simulate import Scenario


class Kind(NamedTuple):
    right: tuple[str, ...]
    right_without: tuple[str, ...] = ()  # without the earlier embedding; empty where only that makes the case clear
    claim: bool | None = None  # whether a disease must be claimed, or must not be


KINDS = {
    "state kept": Kind((PASS,), (PASS,), claim=True),
    "state in part of a type": Kind((PASS,), (PASS,), claim=True),
    "state kept, paired donors": Kind((PASS,), (PASS,), claim=True),
    "state halved, still apart": Kind((PASS,), claim=True),
    "no cases": Kind((PASS,)),
    "nothing to keep": Kind((PASS,), claim=False),
    "one odd donor": Kind((PASS,), (OVER, INCONCLUSIVE), claim=False),
    "one small type unmixed": Kind((PASS,), (PASS,), claim=True),
    "batch effect": Kind((UNDER,), (UNDER,)),
    "batch effect in the common types": Kind((UNDER,), (UNDER,)),
    "query far away": Kind((UNDER,), (UNDER,)),
    "state erased": Kind((OVER,), (OVER, INCONCLUSIVE), claim=False),
    "state erased, paired donors": Kind((OVER,), (OVER, INCONCLUSIVE), claim=False),
    "state partly erased": Kind((OVER,)),
    "query scattered": Kind((OVER,), (OVER, INCONCLUSIVE)),
    "types swapped": Kind(REJECTED, REJECTED),
    "types merged": Kind((OVER,), (OVER,)),
    "types collapsed": Kind((OVER,), (OVER,)),
}
DAMAGE = {
    "types swapped": damage.types_swapped,
    "types merged": damage.types_merged,
    "types collapsed": damage.types_collapsed,
}
STATE_CELLS = 40
WITHOUT_BEFORE = 4  # every fourth mapping of a kind has no earlier embedding, where it is clear without


@dataclass(frozen=True)
class Case:
    kind: str
    scenario: Scenario
    labels: str
    """Who has cell types: `both`, `reference` or `nobody`."""

    @property
    def right(self):
        return KINDS[self.kind].right if self.scenario.before else KINDS[self.kind].right_without

    def data(self):
        adata = self.scenario.build()
        if self.kind in DAMAGE:
            DAMAGE[self.kind](adata, np.random.default_rng(self.scenario.seed))
        if self.labels == "reference":
            adata.obs.loc[adata.obs["role"] == "query", "cell_type"] = None
        if self.labels == "nobody":
            del adata.obs["cell_type"]
        return adata

    def check(self):
        return check(self.data(), seed=self.scenario.seed)


def background(seed, largest):
    """A good mapping onto a random atlas, with no disease state yet."""
    rng = np.random.default_rng([seed, 1])

    def spread(low, high):
        return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))

    datasets, controls, cases = spread(3, 15), spread(4, 12), spread(4, 12)
    samples, study = datasets * spread(3, 8), rng.uniform(0.5, 1.5)
    scenario = Scenario.lifelike(
        seed=seed,
        reference_cells=max(spread(8_000, largest), 200 * samples),
        query_cells=(controls + cases) * spread(500, 1_500),
        dimensions=spread(8, 50),
        cell_types=spread(5, 20),
        datasets=datasets,
        reference_samples=samples,
        control_samples=controls,
        case_samples=cases,
        study_effect=study,
        donor_effect=rng.uniform(0.4, 3.3),  # the range of the real pools
        batch_effect=study * rng.uniform(0, 0.8),
        case_effect=0,
    )
    return scenario, str(rng.choice(["both", "both", "reference", "nobody"]))


def with_state(scenario, strength, fraction, rng):
    """A state in one of the types, however rare, that gives it enough cells."""
    cells = scenario.abundance * fraction * scenario.query_cells / (scenario.control_samples + scenario.case_samples)
    case_type = int(rng.choice(np.flatnonzero(cells >= min(STATE_CELLS, cells[0]))))
    return replace(scenario, case_effect=strength, case_fraction=fraction, case_type=case_type)


def clear_case(seed, largest=60_000):
    turn, number = divmod(seed, len(KINDS))
    kind = list(KINDS)[number]
    scenario, labels = background(seed, largest)
    scenario = replace(scenario, before=turn % WITHOUT_BEFORE != WITHOUT_BEFORE - 1 or not KINDS[kind].right_without)
    rng = np.random.default_rng([seed, 2])
    strong = max(float(np.hypot(scenario.study_effect, scenario.donor_effect)), 1) * rng.uniform(4, 6)
    diseased = with_state(scenario, strong, 1, rng)
    erased = replace(diseased, case_effect=0, case_effect_before=strong)
    pairs = {"paired": True, "case_samples": scenario.control_samples}
    types = max(scenario.cell_types, 12)
    scenarios = {
        "state kept": diseased,
        "state in part of a type": with_state(scenario, strong, rng.uniform(0.4, 0.8), rng),
        "state kept, paired donors": with_state(replace(scenario, **pairs), strong, 1, rng),
        "state halved, still apart": replace(diseased, case_effect_before=2 * strong),
        "no cases": replace(scenario, case_samples=0),
        "nothing to keep": scenario,
        "one odd donor": replace(diseased, affected_samples=1),
        "one small type unmixed": replace(
            diseased, cell_types=types, case_type=0, batch_effect=strong, batch_types=(types - 1,)
        ),
        "batch effect": replace(diseased, batch_effect=strong),
        "batch effect in the common types": replace(diseased, batch_effect=strong, batch_types=(0, 1, 2)),
        "query far away": replace(diseased, batch_effect=10 * strong),
        "state erased": erased,
        "state erased, paired donors": replace(erased, **pairs),
        "state partly erased": replace(erased, case_effect=rng.uniform(0.5, 1)),  # most cases overlap the controls
        "query scattered": replace(diseased, scattered=True),
    }
    if kind in DAMAGE:
        return Case(kind, diseased, "both")
    return Case(kind, scenarios[kind], labels)


def judged(seed, largest=60_000):
    case = clear_case(seed, largest)
    seen, claim = outcome(case.check()), KINDS[case.kind].claim
    return seen | {
        "seed": seed,
        "kind": case.kind,
        "before": case.scenario.before,
        "right": seen["verdict"] in case.right and claim in (None, seen["claimed"]),
        "false_pass": seen["verdict"] == PASS and PASS not in case.right,
    }


def report(first_seed, runs=360):
    table = each(judged, [(seed,) for seed in range(first_seed, first_seed + runs)])
    header("Mapping", "Right verdicts", "Right", "Without `X_before`", "Right", "False passes")
    for name, kind in KINDS.items():
        part = table[table["kind"] == name]
        usual, without = part.loc[part["before"], "right"], part.loc[~part["before"], "right"]
        if len(part):
            rest = (either(kind.right_without), count(without)) if len(without) else ("", "")
            row(name, either(kind.right), count(usual), *rest, part["false_pass"].sum())
    print()
    for run in table[~table["right"]].itertuples():
        before, claim = "" if run.before else ", no `X_before`", "disease" if run.claimed else "no disease"
        print(f"- Seed {run.seed} ({run.kind}{before}): {run.verdict}, {claim} claimed")
    return all(
        [
            goal(f"no false pass: {count(table['false_pass'])}.", not table["false_pass"].any()),
            goal(f"at least 97% are right: {rate(table['right'])}.", table["right"].mean() >= 0.97),
        ]
    )
