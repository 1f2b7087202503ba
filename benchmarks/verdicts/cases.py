"""Simulated mappings whose right verdict follows from the simulator's settings alone."""

from dataclasses import dataclass, replace

import numpy as np

import mapqc_gate
from mapqc_gate.simulate import COLUMNS, Scenario

KINDS = {
    "state kept": "pass",
    "state in part of a type": "pass",
    "no cases": "pass",
    "one small type unmixed": "pass",
    "batch effect": "under-integrated",
    "batch effect in the common types": "under-integrated",
    "query far away": "under-integrated",
    "state erased": "over-integrated",
    "one odd donor": "over-integrated",
    "query scattered": "over-integrated",
}
STATE_CELLS = 40  # a clear state has this many cells in an average case sample


@dataclass(frozen=True)
class Case:
    kind: str
    scenario: Scenario
    labels: str
    """Who has cell types: `both`, `reference` or `nobody`."""

    def data(self):
        adata = self.scenario.build()
        if self.labels == "reference":
            adata.obs.loc[adata.obs["role"] == "query", "cell_type"] = None
        return adata

    def check(self, adata=None, seed=0):
        columns = COLUMNS | ({"cell_type": None} if self.labels == "nobody" else {})
        return mapqc_gate.check(self.data() if adata is None else adata, **columns, seed=seed, threads=1)


def background(seed, largest=150_000):
    """A good mapping onto a random atlas, with no disease state yet."""
    rng = np.random.default_rng([seed, 1])

    def spread(low, high):
        return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))

    datasets, controls, cases = spread(3, 30), spread(2, 20), spread(2, 20)
    samples, study = datasets * spread(3, 8), rng.uniform(0.5, 1.5)
    scenario = Scenario(
        seed=seed,
        reference_cells=max(spread(8_000, largest), 200 * samples),
        query_cells=(controls + cases) * spread(500, 2_500),
        dimensions=spread(8, 50),
        cell_types=spread(5, 20),
        datasets=datasets,
        reference_samples=samples,
        control_samples=controls,
        case_samples=cases,
        study_effect=study,
        donor_effect=rng.uniform(0.4, 1.2),
        batch_effect=study * rng.uniform(0, 0.8),
        case_effect=0,
    )
    return scenario, str(rng.choice(["both", "both", "reference", "nobody"]))


def normal_distance(scenario):
    """How far a reference sample lies from the truth. Effects are stated as multiples of it."""
    return float(np.hypot(scenario.study_effect, scenario.donor_effect))


def with_state(scenario, strength, fraction, rng):
    """A state in one of the types, however rare, that gives it enough cells."""
    cells = scenario.abundance * fraction * scenario.query_cells / (scenario.control_samples + scenario.case_samples)
    case_type = int(rng.choice(np.flatnonzero(cells >= min(STATE_CELLS, cells[0]))))
    return replace(scenario, case_effect=strength, case_fraction=fraction, case_type=case_type)


def clear_case(seed, largest=150_000):
    kind = list(KINDS)[seed % len(KINDS)]
    scenario, labels = background(seed, largest)
    rng = np.random.default_rng([seed, 2])
    # A clear effect is four to eight times the reference's own variation, and as many times a cell's noise.
    strong = max(normal_distance(scenario), 1) * rng.uniform(4, 8)
    diseased = with_state(scenario, strong, 1, rng)
    types = scenario.cell_types
    changes = {
        "state kept": lambda: diseased,
        "state in part of a type": lambda: with_state(scenario, strong, rng.uniform(0.4, 0.8), rng),
        "no cases": lambda: replace(scenario, case_samples=0),
        "one small type unmixed": lambda: replace(
            with_state(replace(scenario, cell_types=max(types, 12)), strong, 1, rng),
            batch_effect=strong,
            batch_types=(max(types, 12) - 1,),
            case_type=0,
        ),
        "batch effect": lambda: replace(diseased, batch_effect=strong),
        "batch effect in the common types": lambda: replace(diseased, batch_effect=strong, batch_types=(0, 1, 2)),
        "query far away": lambda: replace(diseased, batch_effect=10 * strong),
        "state erased": lambda: scenario,
        "one odd donor": lambda: replace(diseased, affected_samples=1),
        "query scattered": lambda: replace(scenario, scattered=True),
    }
    return Case(kind, changes[kind](), labels)
